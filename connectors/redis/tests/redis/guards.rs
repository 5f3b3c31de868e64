//! Ways in which Redis could lose or repeat keys.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use leister::ErrorKind;
use leister::store::{Changes, Scan, Store, Write};

use crate::support::*;

#[test]
fn an_evicting_policy_is_refused_even_where_config_is_forbidden() {
    let redis = Redis::with_options("--maxmemory-policy allkeys-lru --rename-command CONFIG HIDDEN");
    assert_fails(redis.store().open(&counts()), ErrorKind::Config, "`maxmemory-policy` is allkeys-lru");

    redis.cli(&["HIDDEN", "SET", "maxmemory-policy", "volatile-lru"]);
    let map = fenced(&redis.store(), &counts());
    redis.cli(&["HIDDEN", "SET", "maxmemory-policy", "allkeys-lfu"]);
    assert_fails(put(&map, 0, &[("1", "1")]), ErrorKind::Config, "allkeys-lfu");
}

#[test]
fn a_write_that_runs_out_of_memory_changes_nothing_and_reads_go_on() {
    let redis = Redis::with_options("--maxmemory 4mb");
    let map = fenced(&redis.store(), &counts());
    put(&map, 0, &[("0", "0")]).unwrap();
    let keys: Vec<_> = (0..30_000).map(|key| key.to_string()).collect();
    let value = "1".repeat(200);
    let entries: Vec<_> = keys.iter().map(|key| (key.as_str(), value.as_str())).collect();
    assert_fails(put(&map, 1, &entries), ErrorKind::Unavailable, "maxmemory");

    redis.cli(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_holds(&redis.store().open(&counts().read_only()).unwrap(), &[("0", "0")]);
    redis.cli(&["CONFIG", "SET", "maxmemory", "0"]);
    put(&map, 1, &entries).unwrap();
}

#[test]
fn a_key_of_the_wrong_type_stops_a_write_before_any_of_it_applies() {
    let redis = Redis::start();
    let map = fenced(&redis.store(), &counts());
    for key in ["leister:counts", "leister:counts:due", "leister:counts:lanes", "leister:counts:lane:0"] {
        redis.cli(&["SET", key, "mine"]);
        assert_fails(put(&map, 0, &[("1", "1")]), ErrorKind::Mismatch, "another prefix");
        redis.cli(&["DEL", key]);
        assert_eq!(redis.cli(&["KEYS", "*"]), "leister:counts:header");
    }
}

#[test]
fn keys_of_another_program_are_neither_adopted_nor_deleted() {
    let redis = Redis::start();
    redis.cli(&["HSET", "leister:counts", "cat", "[1,2,null]"]);
    redis.cli(&["SET", "word:cat", "mine"]);
    for store in [redis.store(), redis.store().prefix("other:").string_keys("counts", "word:")] {
        assert_fails(store.open(&counts()), ErrorKind::Mismatch, "choose another");
        store.delete(&counts()).unwrap();
    }
    assert_eq!(redis.cli(&["DBSIZE"]), "2");
}

#[test]
fn a_lost_hash_does_not_pass_for_an_empty_state() {
    let redis = Redis::start();
    let map = fenced(&redis.store(), &counts());
    put(&map, 0, &[("1", "1")]).unwrap();
    let mut removal = Changes::new();
    removal.push(b"1", None);
    map.write(&Write::new(1, 0, 1, &[removal])).unwrap();
    put(&map, 2, &[("1", "1")]).unwrap();

    redis.cli(&["DEL", "leister:counts"]);
    assert_fails(put(&map, 3, &[("1", "1")]), ErrorKind::Mismatch, "deleted or evicted");
    assert_fails(redis.store().open(&counts()), ErrorKind::Mismatch, "deleted or evicted");
}

#[test]
fn a_scan_repeats_no_key_when_the_hash_shrinks_under_it() {
    let redis = Redis::with_options("");
    let map = fenced(&redis.store(), &counts());
    let keys: Vec<_> = (0..20_000).map(|key| key.to_string()).collect();
    put(&map, 0, &keys.iter().map(|key| (key.as_str(), "1")).collect::<Vec<_>>()).unwrap();

    let remove = |sequence, keys: &[&[u8]]| {
        let mut removals = Changes::new();
        keys.iter().for_each(|key| removals.push(key, None));
        map.write(&Write::new(1, 0, sequence, &[removals]))
    };
    let all: Vec<_> = keys.iter().map(String::as_bytes).collect();

    let mut visited = Vec::new();
    map.scan(&Scan::all(), &mut |key, _| {
        visited.push(key.to_vec());
        if visited.len() == 2000 {
            // Keep a few keys from just behind the cursor, so that their buckets merge with its own.
            let kept: Vec<_> = visited[1980..].iter().map(Vec::as_slice).collect();
            remove(1, &all.iter().copied().filter(|key| !kept.contains(key)).collect::<Vec<_>>())?;
            // A removal starts a resize, and reads carry it through.
            for (sequence, key) in (2..).zip(&kept[..4]) {
                remove(sequence, &[key])?;
                map.get(&all, &mut |_, _| Ok(()))?;
            }
        }
        Ok(ControlFlow::Continue(()))
    })
    .unwrap();
    assert_eq!(redis.cli(&["HLEN", "leister:counts"]), "16");
    assert_eq!(visited.len(), visited.iter().collect::<BTreeSet<_>>().len());
}

#[test]
fn a_unix_socket_takes_a_password_and_a_database() {
    let redis = Redis::with_options("--unixsocket redis.sock --requirepass pw");
    let url = format!("redis+unix://{}?db=3&pass=pw", redis.server.path("redis.sock").display());
    fenced(&leister::store::RedisStore::new(url).unwrap(), &counts());
    assert_eq!(redis.cli(&["-a", "pw", "-n", "3", "DBSIZE"]), "1");
}
