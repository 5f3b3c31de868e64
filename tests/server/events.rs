//! Server-sent events.

use std::collections::BTreeMap;

use harness::events::{Event, Events};
use leister::server::ServerConfig;
use leister::spout::Pusher;
use serde_json::{Value, json};

use super::*;

pub type Edit = (String, Option<String>);

/// The state `notes`, which each tuple sets or removes a key of, and the view `lengths`.
pub fn notes() -> (Topology, Pusher<Edit>) {
    let (topology, (spout, pusher)) = (Topology::new("notes"), PushSpout::<Edit>::bounded(64));
    let _notes = topology.new_stream("edits", spout).persistent_upsert("notes", Opaque::with_log());
    #[cfg(feature = "views")]
    let _ = _notes.view().map(|_, note| note.len()).materialize("lengths");
    (topology, pusher)
}

fn serve_notes(server: ServerConfig) -> (Serving, Pusher<Edit>) {
    let (topology, pusher) = notes();
    (serve(topology, |config| config.server(server.http(ANY_PORT))), pusher)
}

pub fn set(pusher: &Pusher<Edit>, key: &str, value: &str) -> u64 {
    pusher.send((key.into(), Some(value.into()))).wait().unwrap()
}

#[track_caller]
pub fn expect(events: &mut Events, kind: &str, txid: u64, entries: Value) -> Event {
    let event = events.next().unwrap();
    assert_eq!((&*event.kind, &event.data), (kind, &json!({ "txid": txid, "entries": entries })));
    event
}

#[test]
fn a_snapshot_comes_first_then_each_change_then_the_end() {
    let (serving, pusher) = serve_notes(ServerConfig::new().allow_events());
    let forged = "x\n\nevent: end\rdata: 1";
    let txid = set(&pusher, "a", forged);
    let mut events = Events::open(serving.addr, "/events/notes", "").unwrap();
    expect(&mut events, "snapshot", txid, json!([{ "key": "a", "value": forged }]));

    expect(&mut events, "changes", set(&pusher, "b", "2"), json!([{ "key": "b", "value": "2" }]));
    let txid = pusher.send(("a".into(), None)).wait().unwrap();
    expect(&mut events, "changes", txid, json!([{ "key": "a", "removed": true }]));

    serving.running.shutdown().unwrap();
    assert_eq!(events.map(|event| event.kind).collect::<Vec<_>>(), ["end"]);
}

#[test]
#[cfg(feature = "views")]
fn a_view_is_followed_too() {
    let (serving, pusher) = serve_notes(ServerConfig::new().allow_events());
    let mut events = Events::open(serving.addr, "/events/lengths", "").unwrap();
    assert_eq!(events.next().unwrap().data["entries"], json!([]));
    expect(&mut events, "changes", set(&pusher, "a", "tea"), json!([{ "key": "a", "value": 3 }]));
}

#[test]
fn a_client_resumes_after_its_last_event_or_else_gets_a_snapshot() {
    let (serving, pusher) = serve_notes(ServerConfig::new().allow_events());
    let entry = |value| json!([{ "key": "a", "value": value }]);
    let before = set(&pusher, "a", "0");
    let first = set(&pusher, "a", "1");
    let id =
        expect(&mut Events::open(serving.addr, "/events/notes", "").unwrap(), "snapshot", first, entry("1"))
            .id;
    let missed = [set(&pusher, "a", "2"), set(&pusher, "a", "3")];

    let resume =
        |id: &str| Events::open(serving.addr, "/events/notes?after=0", &format!("Last-Event-ID: {id}\r\n"));
    let by_txid = Events::open(serving.addr, &format!("/events/notes?after={first}"), "");
    for mut events in [resume(&id).unwrap(), by_txid.unwrap()] {
        expect(&mut events, "changes", missed[0], entry("2"));
        expect(&mut events, "changes", missed[1], entry("3"));
    }
    for lost in [before.to_string(), "999999".into(), format!("{first}-elsewhere")] {
        expect(&mut resume(&lost).unwrap(), "snapshot", missed[1], entry("3"));
    }
    assert_eq!(resume("tuesday").err().unwrap().0, 400);
}

#[test]
fn events_are_opt_in_guarded_and_limited() {
    let refusal = |serving: &Serving, path| Events::open(serving.addr, path, "").err().unwrap();
    let (closed, _pusher) = serve_notes(ServerConfig::new());
    assert_eq!([refusal(&closed, "/events/notes").0, refusal(&closed, "/inspect/notes").0], [403, 403]);
    let (guarded, _pusher) = serve_notes(ServerConfig::new().allow_events().allow_inspect().token("t"));
    assert_eq!([refusal(&guarded, "/events/notes").0, refusal(&guarded, "/inspect").0], [401, 401]);

    let (serving, pusher) =
        serve_notes(ServerConfig::new().allow_events().max_subscribers(1).max_snapshot_bytes(500));
    assert!(matches!(refusal(&serving, "/events/ntoes"), (404, why) if why.contains("notes")));
    let only = Events::open(serving.addr, "/events/notes", "").unwrap();
    assert!(matches!(refusal(&serving, "/events/notes"), (503, why) if why.contains("1 subscribers")));

    drop(only);
    eventually("its place is free, and the snapshot is too large", || {
        set(&pusher, "a", &fastrand::alphabetic().to_string().repeat(500));
        matches!(refusal(&serving, "/events/notes"), (400, why) if why.contains("max_snapshot_bytes"))
    });
}

#[test]
fn a_reader_that_stalls_holds_up_no_commit_and_catches_up_by_a_snapshot() {
    const ROUNDS: usize = 64;
    let (serving, pusher) = serve_notes(ServerConfig::new().allow_events().transfer_timeout(PATIENCE * 5));
    let mut stalled = Events::open(serving.addr, "/events/notes", "").unwrap();
    let mut keen = Events::open(serving.addr, "/events/notes", "").unwrap();
    assert_eq!([stalled.next().unwrap().kind, keen.next().unwrap().kind], ["snapshot"; 2]);
    let mut notes = BTreeMap::new();
    for round in 0..ROUNDS {
        let (key, value) = ((round % 2).to_string(), format!("{round}{}", "x".repeat(1 << 20)));
        let txid = set(&pusher, &key, &value);
        assert_eq!(keen.next().unwrap().data["txid"], txid);
        notes.insert(key, value);
    }
    let snapshot = stalled.find(|event| event.kind == "snapshot").unwrap();
    let entries = snapshot.data["entries"].as_array().unwrap().iter();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    assert!(notes == entries.map(|entry| (text(&entry["key"]), text(&entry["value"]))).collect());
}

#[test]
fn a_subscriber_that_joins_a_busy_job_misses_and_repeats_nothing() {
    let input = pets();
    let server = ServerConfig::new().http(ANY_PORT).allow_events();
    let serving = serve(word_count(&input), |config| config.server(server).batch_records(1));
    input.flow_until(u64::MAX);
    for _ in 0..3 {
        let events = Events::open(serving.addr, "/events/counts", "").unwrap().take(20);
        let dogs = events.map(|event| {
            let mut entries = event.data["entries"].as_array().unwrap().iter();
            entries.find(|entry| entry["key"] == "dog").map_or(0, |entry| entry["value"].as_u64().unwrap())
        });
        let dogs: Vec<_> = dogs.collect();
        assert!(dogs.iter().copied().eq(dogs[0]..dogs[0] + 20), "{dogs:?}");
    }
}
