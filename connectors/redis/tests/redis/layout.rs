//! What other programs see in Redis.

use leister::store::{Changes, MapSpec, Record, RedisLayout, Store, Write};
use leister::{ErrorKind, Guarantee};

use crate::support::*;

#[test]
fn values_are_storms_json_under_plain_keys() {
    let redis = Redis::start();
    let mut changes = Changes::new();
    changes.push(br#""cat""#, Some(Record::new(7, b"5").with_previous(Some(b"3")).with_due(Some(99))));
    changes.push(br#""say \"42\"""#, Some(Record::new(7, b"1")));
    changes.push(b"42", Some(Record::new(7, b"2")));
    let changes = [changes];
    let expected = [
        (Guarantee::Opaque, "[7,5,3]\n[7,1,null]\n[7,2,null]"),
        (Guarantee::Transactional, "[7,5]\n[7,1]\n[7,2]"),
        (Guarantee::NonTransactional, "5\n1\n2"),
    ];
    for (kind, values) in expected {
        let map = fenced(&redis.store(), &MapSpec::state(kind.to_string(), kind));
        map.write(&Write::new(1, 0, 0, &changes)).unwrap();
        assert_eq!(redis.cli(&["HMGET", &format!("leister:{kind}"), "cat", "say \"42\"", "json:42"]), values);
    }
}

#[test]
fn a_state_can_be_unprefixed_strings_as_storm_keeps_by_default() {
    let redis = Redis::start();
    let store = redis.store().string_keys("counts", "");
    let map = fenced(&store, &counts());
    put(&map, 0, &[(r#""cat""#, "5")]).unwrap();
    assert_eq!(redis.cli(&["GET", "cat"]), "[7,5,null]");
    assert_holds(&redis.store().open(&counts().read_only()).unwrap(), &[(r#""cat""#, "5")]);

    let own = r#""leister:counts:header""#;
    assert_fails(map.check(own.as_bytes(), b"1"), ErrorKind::Input, "own prefix");
    assert_fails(put(&map, 1, &[(own, "1")]), ErrorKind::Input, "own prefix");
    assert_fails(redis.store().open(&counts()), ErrorKind::Mismatch, "string_keys");
    assert_fails(store.string_keys("other", "o:").open(&counts()), ErrorKind::Config, "overlaps");
}

#[test]
fn null_needs_the_tagged_layout_which_reads_what_storms_wrote() {
    let redis = Redis::start();
    let storm = fenced(&redis.store(), &counts());
    put(&storm, 0, &[("1", "1")]).unwrap();
    assert_fails(storm.check(b"2", b"null"), ErrorKind::Input, "RedisLayout::Tagged");

    let tagged = redis.store().layout(RedisLayout::Tagged).open(&counts()).unwrap();
    tagged.check(b"2", b"null").unwrap();
    put(&tagged, 1, &[("2", "null")]).unwrap();
    assert_eq!(redis.cli(&["HGET", "leister:counts", "json:2"]), r#"{"txid":7,"value":null}"#);
    assert_holds(&tagged, &[("1", "1"), ("2", "null")]);
}

#[test]
fn a_damaged_entry_or_another_kind_is_an_error() {
    let redis = Redis::start();
    let map = fenced(&redis.store(), &counts());
    redis.cli(&["HSET", "leister:counts", "cat", "[7"]);
    assert_fails(get(&map, r#""cat""#), ErrorKind::Corrupt, "\"cat\"");
    let other_kind = MapSpec::state("counts", Guarantee::NonTransactional);
    assert_fails(redis.store().open(&other_kind), ErrorKind::Mismatch, "stored as opaque");
}
