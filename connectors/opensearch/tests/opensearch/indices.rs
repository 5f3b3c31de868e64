//! Indices that are blocked or not durable, aliases and data streams.

use crate::front::front;
use crate::support::*;

#[test]
fn a_closed_or_read_only_index_is_an_outage_and_refuses_no_row() {
    put("blocked", json!({}));
    let (mut sink, mut log) =
        numbers(&server().url(), "blocked").dead_letter_index("blocked-letters").started();
    send("POST", "blocked/_close");
    assert_fails(log.write(&mut sink, vec![0]), ErrorKind::Unavailable, &["closed"]);
    assert_fails(sink.recover(&mut log), ErrorKind::Unavailable, &["closed"]);
    send("POST", "blocked/_open");
    sink.recover(&mut log).unwrap();
    for (n, block) in (1..).zip(["index.blocks.write", "index.blocks.read_only"]) {
        put("blocked/_settings", json!({ block: true }));
        assert_fails(log.write(&mut sink, vec![n]), ErrorKind::Unavailable, &["blocked by"]);
        put("blocked/_settings", json!({ block: false }));
        sink.recover(&mut log).unwrap();
    }
    assert_eq!(numbers_in(server(), "blocked"), [0, 1, 2]);
    assert_eq!(server().documents("blocked-letters"), []);
}

#[test]
fn a_translog_that_is_not_synced_must_be_accepted() {
    put("unsynced", json!({ "settings": { "translog": { "durability": "async" } } }));
    let mut sink = numbers(&server().url(), "unsynced");
    assert_fails(sink.recover(&mut Log::new()), ErrorKind::Config, &["durability", "allow_async_translog"]);
    let (mut sink, mut log) = sink.allow_async_translog().started();
    log.write(&mut sink, vec![1]).unwrap();
    assert_eq!(numbers_in(server(), "unsynced"), [1]);
}

#[test]
fn a_time_series_index_of_elasticsearch_is_refused() {
    let settings = json!({ "metrics": { "settings": { "index.mode": "time_series" } } });
    let port = front(None, move |request| match request.path.starts_with("metrics/_settings") {
        true => (200, settings.to_string()),
        false => request.forward(),
    });
    assert_fails(
        numbers(&url(port), "metrics").recover(&mut Log::new()),
        ErrorKind::Config,
        &["time_series"],
    );
}

#[test]
fn a_replay_after_a_rollover_repeats_no_row() {
    put("_index_template/stream", json!({ "index_patterns": ["stream"], "data_stream": {} }));
    put("rolled-000001", json!({ "aliases": { "rolled": { "is_write_index": true } } }));
    let proxy = Proxy::to(server().server.port);
    for name in ["stream", "rolled"] {
        let (mut sink, mut log) = numbers(&url(proxy.port), name).bulk_bytes(1).bulks_in_flight(1).started();
        let rows = (0..4).map(|n| json!({ "n": n, "@timestamp": "2026-03-01T14:00:00Z" }));
        proxy.arm_after(&["_bulk", "_bulk"], Fault::CutAfter);
        assert_fails(log.write(&mut sink, rows.collect()), ErrorKind::Unavailable, &[]);
        send("POST", &format!("{name}/_rollover"));
        sink.recover(&mut log).unwrap();
        assert_eq!(numbers_in(server(), name), [0, 1, 2, 3]);
        assert_fails(
            counts(&server().url(), name).recover(&mut log),
            ErrorKind::Config,
            &["only be appended to"],
        );
    }
}

#[test]
fn an_alias_of_one_index_takes_upserts_and_an_alias_with_no_write_index_refuses_no_row() {
    put("aliased-1", json!({ "aliases": { "aliased": {} } }));
    let (mut sink, mut log) =
        counts(&server().url(), "aliased").dead_letter_index("aliased-letters").started();
    log.write(&mut sink, vec![("a", 1)]).unwrap();
    put("aliased-2", json!({ "aliases": { "aliased": {} } }));
    assert_fails(log.write(&mut sink, vec![("a", 2)]), ErrorKind::Config, &["no write index"]);
    send("DELETE", "aliased-2");
    sink.recover(&mut log).unwrap();
    assert_eq!(counts_in("aliased-1"), "a=2");
}

#[test]
fn wrong_options_are_refused() {
    let url = server().url();
    let cases = [
        (numbers(&url, "Upper"), "lower case"),
        (numbers(&url, "a,b"), "lower case"),
        (numbers(&url, "_all"), "must not start"),
        (numbers(&url, "same").dead_letter_index("same"), "must differ"),
        (counts(&url, "wrong").key_delimiter('N'), "delimiter"),
        (OpenSearchSink::upsert(&url, "wrong", [""; 0]), "at least one field"),
    ];
    for (mut sink, words) in cases {
        assert_fails(sink.recover(&mut Log::new()), ErrorKind::Config, &[words]);
    }
}
