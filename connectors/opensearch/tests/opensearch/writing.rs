//! How rows become documents.

use serde_json::value::RawValue;

use crate::support::*;

#[test]
fn equal_rows_of_two_sinks_are_all_appended() {
    let (mut first, mut log) = numbers(&server().url(), "appended").started();
    let (mut second, mut other) = (numbers(&server().url(), "appended"), Log { name: "other", ..Log::new() });
    second.recover(&mut other).unwrap();
    for rows in [vec![1, 1], vec![], vec![1, 2]] {
        log.write(&mut first, rows).unwrap();
    }
    other.write(&mut second, vec![1]).unwrap();
    log.commit(&mut first, vec![3]).unwrap();
    assert_eq!(numbers_in(server(), "appended"), [1, 1, 1, 1, 2]);
}

#[test]
fn the_last_row_of_a_key_counts_though_a_commit_takes_many_requests() {
    let (mut sink, mut log) = counts(&server().url(), "hot").bulk_bytes(200).started();
    let rows = (0..3000).map(|n| (if n % 100 == 0 { format!("rare{n}") } else { "hot".to_owned() }, n));
    log.write(&mut sink, rows.collect()).unwrap();
    assert!(counts_in("hot").starts_with("hot=2999 rare0=0 "));
    assert_eq!(server().documents("hot").len(), 31);
    // Nor does an edit by another program hold the next row up.
    for n in 0..3 {
        put("hot/_doc/hot", json!({ "n": n }));
    }
    log.write(&mut sink, vec![("hot", 7)]).unwrap();
    assert!(counts_in("hot").starts_with("hot=7 "));
}

#[test]
fn changes_are_netted_in_any_order() {
    let (mut sink, mut log) = counts(&server().url(), "netted").changes().started();
    log.write(&mut sink, ["a", "b", "c", "d"].map(|word| Insert((word, 1))).to_vec()).unwrap();
    let changes = vec![
        Retract(("a", 1)),
        Insert(("a", 2)),
        Insert(("b", 3)),
        Insert(("b", 2)),
        Retract(("b", 2)),
        Retract(("b", 1)),
        Retract(("c", 1)),
        Insert(("e", 1)),
        Retract(("e", 1)),
        Retract(("absent", 1)),
    ];
    log.write(&mut sink, changes).unwrap();
    assert_eq!(counts_in("netted"), "a=2 b=3 d=1");
    log.write(&mut sink, vec![Insert(("c", 5))]).unwrap();
    assert_eq!(counts_in("netted"), "a=2 b=3 c=5 d=1");

    let keyless = numbers(&server().url(), "netted").changes().recover(&mut log);
    assert_fails(keyless, ErrorKind::Config, &["OpenSearchSink::upsert"]);
}

#[test]
fn any_text_is_a_key() {
    let (mut sink, mut log) = counts(&server().url(), "keys-ü%").changes().started();
    let long = "é".repeat(400);
    let words =
        ["", "\"}}\n{\"delete\":{}}", "a/../b?c", "\0", &long, &format!("{long}x")].map(str::to_owned);
    let rows: Vec<_> = words.into_iter().map(Some).chain([None]).zip(0..).collect();
    log.write(&mut sink, rows.iter().map(Insert).collect()).unwrap();
    assert_eq!(numbers_in(server(), "keys-%C3%BC%25"), [0, 1, 2, 3, 4, 5, 6]);
    log.write(&mut sink, rows[..5].iter().map(Retract).collect()).unwrap();
    assert_eq!(numbers_in(server(), "keys-%C3%BC%25"), [5, 6]);
}

#[test]
fn a_map_is_the_document_even_if_it_spans_lines() {
    let (mut sink, mut log) =
        OpenSearchSink::upsert(server().url(), "maps", ["shop", "day"]).key_delimiter('$').started();
    let row = json!({ "day": 7, "shop": "a$b", "lines": [{ "sku": "x\ny" }] });
    let pretty = RawValue::from_string(format!("{row:#}")).unwrap();
    log.write(&mut sink, vec![pretty]).unwrap();
    assert_eq!(server().documents("maps"), [(r"a\$b$7".to_owned(), row)]);
}

#[test]
fn a_commit_over_the_servers_limit_is_split() {
    put("large", json!({ "mappings": { "dynamic": false } }));
    let (mut sink, mut log) =
        numbers(&server().url(), "large").bulk_bytes(100 << 20).bulks_in_flight(1).started();
    let padding = "x".repeat(test_opensearch::MAX_REQUEST / 10);
    log.write(&mut sink, (0..25).map(|n| json!({ "n": n, "padding": padding })).collect()).unwrap();
    assert_eq!(numbers_in(server(), "large"), Vec::from_iter(0..25));
}
