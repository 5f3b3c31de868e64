//! Bulks that fail in part, for a while or for good.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use crate::front::front;
use crate::support::*;

fn letters(index: &str, field: &str) -> Vec<String> {
    server().documents(index).iter().map(|(_, it)| it[field].as_str().unwrap().to_owned()).collect()
}

#[test]
fn only_the_items_of_a_busy_shard_are_sent_again() {
    let sizes = Arc::new(parking_lot::Mutex::new(Vec::new()));
    let seen = sizes.clone();
    // It turns the first request away, and then takes the last half of each.
    let port = front(None, move |mut request| {
        if !request.is_bulk() {
            return request.forward();
        }
        let lines: Vec<_> = request.body.split_inclusive('\n').collect();
        let count = lines.len() / 2;
        seen.lock().push(count);
        if seen.lock().len() == 1 {
            return (429, "Too many requests".to_owned());
        }
        request.body = lines[count / 2 * 2..].concat();
        let taken: Value = serde_json::from_str(&request.forward().1).unwrap();
        let error = json!({ "type": "rejected_execution_exception", "reason": "the queue is full" });
        let busy = [429, 503]
            .into_iter()
            .cycle()
            .map(|status| json!({ "create": { "status": status, "error": error } }));
        let items: Vec<_> = busy.take(count / 2).chain(taken["items"].as_array().unwrap().clone()).collect();
        (200, json!({ "items": items }).to_string())
    });
    let (mut sink, mut log) = numbers(&url(port), "busy").dead_letter_index("busy-letters").started();
    log.write(&mut sink, Vec::from_iter(0..8)).unwrap();
    assert_eq!(*sizes.lock(), [8, 8, 4, 2, 1]);
    assert_eq!(numbers_in(server(), "busy"), Vec::from_iter(0..8));
    assert_eq!(server().documents("busy-letters"), []);
}

#[test]
fn a_server_that_stays_busy_is_an_outage() {
    let bulks = Arc::new(AtomicUsize::new(0));
    let seen = bulks.clone();
    let port = front(None, move |request| match request.is_bulk() {
        true => (429, format!("request {}", seen.fetch_add(1, SeqCst))),
        false => request.forward(),
    });
    let (mut sink, mut log) = numbers(&url(port), "overloaded").started();
    log.commit(&mut sink, vec![1]).unwrap();
    let mut hasty = numbers(&url(port), "overloaded").timeout(Duration::from_secs(1));
    // On a slow machine, another request may be the one to run out of time.
    harness::eventually("it gives the bulk up", || {
        assert_fails(hasty.recover(&mut log), ErrorKind::Unavailable, &[]).contains("status 429")
    });
    assert!(bulks.load(SeqCst) > 0);
    numbers(&server().url(), "overloaded").recover(&mut log).unwrap();
    assert_eq!(numbers_in(server(), "overloaded"), [1]);
}

#[test]
fn a_mapping_error_stops_every_start_until_the_row_is_set_aside() {
    put("mapped", json!({ "mappings": { "properties": { "n": { "type": "long" } } } }));
    let (mut sink, mut log) = numbers(&server().url(), "mapped").started();
    let written = log.write(&mut sink, vec![json!(1), json!("op_type of create"), json!(3)]);
    let words = ["1 of the rows of txid 1", "mapper_parsing_exception", "dead_letter_index"];
    assert_fails(written, ErrorKind::Input, &words);
    assert_fails(sink.recover(&mut log), ErrorKind::Input, &words);

    let proxy = Proxy::to(server().server.port);
    let mut sink = numbers(&url(proxy.port), "mapped").dead_letter_index("mapped-letters");
    proxy.arm("mapped-letters/_bulk", Fault::CutAfter);
    assert_fails(sink.recover(&mut log), ErrorKind::Unavailable, &["dead letter index"]);
    sink.recover(&mut log).unwrap();
    log.write(&mut sink, vec![4]).unwrap();
    assert_eq!(numbers_in(server(), "mapped"), [1, 3, 4]);
    assert_eq!(letters("mapped-letters", "record"), [r#"{"n":"op_type of create"}"#]);
    assert!(letters("mapped-letters", "cause")[0].contains("field [n]"));
}

#[test]
fn a_row_that_is_no_document_is_refused_before_the_commit() {
    let (mut sink, mut log) = counts(&server().url(), "shapes").started();
    assert_fails(log.stage(&mut sink, vec![(1, 2, 3)]), ErrorKind::Input, &["[1,2,3]", "`fields`"]);
    assert_fails(log.stage(&mut sink, vec![json!({ "wrod": 1 })]), ErrorKind::Input, &["lacks", "\"word\""]);
    let keyed_by_pairs = std::collections::BTreeMap::from([((1, 2), 3)]);
    assert_fails(log.stage(&mut sink, vec![keyed_by_pairs]), ErrorKind::Input, &["no JSON form"]);

    let mut sink = counts(&server().url(), "shapes").dead_letter_index("shapes-letters");
    sink.recover(&mut log).unwrap();
    log.write(&mut sink, vec![json!(["a", 1]), json!(7), json!({ "word": "b", "_id": "c" })]).unwrap();
    assert_eq!(counts_in("shapes"), "a=1");
    let records = letters("shapes-letters", "record");
    assert!(records.len() == 2 && records[0] == "7" && records[1].contains("_id"), "{records:?}");
}

#[test]
fn a_row_over_the_servers_limit_is_set_aside_whole() {
    let (mut sink, mut log) = numbers(&server().url(), "huge").dead_letter_index("huge-letters").started();
    let huge = json!({ "text": "é\"".repeat(test_opensearch::MAX_REQUEST / 3) });
    log.write(&mut sink, vec![json!(1), huge.clone(), json!(2)]).unwrap();
    assert_eq!(numbers_in(server(), "huge"), [1, 2]);
    assert!(letters("huge-letters", "record").concat() == format!("{huge}"));
    assert!(letters("huge-letters", "cause")[0].contains("http.max_content_length"));
}

#[test]
fn a_higher_version_of_another_writer_is_not_taken_for_success() {
    put(&format!("versioned/_doc/a?version={}&version_type=external", i64::MAX), json!({ "n": 0 }));
    let (mut sink, mut log) = counts(&server().url(), "versioned").started();
    assert_fails(log.write(&mut sink, vec![("a", 1)]), ErrorKind::Input, &["version conflict"]);
}

#[test]
fn a_pipeline_refuses_a_row_but_a_missing_pipeline_refuses_none() {
    put("piped", json!({ "settings": { "default_pipeline": "odd" } }));
    let (mut sink, mut log) = numbers(&server().url(), "piped").dead_letter_index("piped-letters").started();
    assert_fails(log.write(&mut sink, vec![1, 2]), ErrorKind::Config, &["pipeline with id [odd]"]);
    let fail = json!({ "fail": { "if": "ctx.n == 2", "message": "it is even" } });
    put("_ingest/pipeline/odd", json!({ "processors": [fail] }));
    sink.recover(&mut log).unwrap();
    assert_eq!(numbers_in(server(), "piped"), [1]);
    assert_eq!(letters("piped-letters", "record"), [r#"{"n":2}"#]);
}
