//! What other programs see, and what they can break.

use leister::store::{Changes, Record, Write};

use crate::support::*;

#[test]
fn cql_reads_the_values_and_no_write_makes_a_tombstone() {
    let keyspace = Keyspace::new();
    let map = fenced(&store(&keyspace), &counts());
    let mut changes = Changes::new();
    changes.push(br#""cat""#, Some(Record::new(812, b"5078").with_previous(Some(b"5071"))));
    changes.push(br#"["a",1]"#, Some(Record::new(812, br#"{"legs":4}"#)));
    changes.push(br#""gone""#, None);
    map.write(&Write::new(1, 0, 0, &[changes])).unwrap();
    let row = |key| {
        keyspace
            .cql(&format!("SELECT JSON value, previous FROM $.counts WHERE key = '{key}' ALLOW FILTERING"))
    };
    assert_eq!(row("cat"), [r#"{"value": "5078", "previous": "5071"}"#]);
    assert_eq!(row(r#"json:["a",1]"#), [r#"{"value": "{\"legs\":4}", "previous": ""}"#]);
    assert_eq!(row("gone"), [r#"{"value": "", "previous": ""}"#]);
    assert_eq!(keyspace.cql("SELECT key FROM $.counts WHERE txid > 0 ALLOW FILTERING").len(), 2);
    assert_eq!(
        keyspace
            .cql("SELECT JSON ttl(value) AS ttl FROM $.counts")
            .iter()
            .filter(|it| it.contains("null"))
            .count(),
        2
    );
}

#[test]
fn a_scan_gets_past_more_removed_keys_than_a_read_may_meet_tombstones() {
    let keyspace = Keyspace::new();
    let map = fenced(&store(&keyspace), &counts());
    let mut removals = Changes::new();
    (0..101_000).for_each(|key| removals.push(key.to_string().as_bytes(), None));
    map.write(&Write::new(1, 0, 0, &[[removals], puts(&[("7", "7")])].concat())).unwrap();
    assert_holds(&map, &[("7", "7")]);
}

#[test]
fn a_table_that_is_lost_or_foreign_is_refused() {
    let keyspace = Keyspace::new();
    let store = store(&keyspace);
    keyspace.cql("CREATE TABLE $.counts (word text PRIMARY KEY)");
    keyspace.cql("INSERT INTO $.counts (word) VALUES ('theirs')");
    assert_fails(store.open(&counts()), ErrorKind::Config, "must be Leister's own");
    store.delete(&counts()).unwrap();
    assert_eq!(keyspace.cql("SELECT word FROM $.counts"), ["theirs"]);

    keyspace.cql("DROP TABLE $.counts");
    let map = fenced(&store, &counts());
    put(&map, 0, &[("1", "1")]).unwrap();
    keyspace.cql("TRUNCATE $.counts");
    assert_fails(store.open(&counts()), ErrorKind::Mismatch, "emptied");
    put(&map, 1, &[("1", "1")]).unwrap();
    keyspace.cql("DROP TABLE $.counts");
    assert_fails(store.open(&counts()), ErrorKind::Mismatch, "dropped");
    assert_fails(get(&map, "1"), ErrorKind::Mismatch, "dropped");

    store.delete(&counts()).unwrap();
    put(&fenced(&store, &counts()), 0, &[("1", "1")]).unwrap();
    keyspace.cql("TRUNCATE $.leister_maps");
    assert_fails(store.open(&counts()), ErrorKind::Mismatch, "does not know of");
}
