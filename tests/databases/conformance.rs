//! What both stores promise alike.

use leister::store::{Fence, MapSpec, PostgresStore, RedisLayout, Store, Write};
use leister::testing::check_store;
use leister::{ErrorKind, Guarantee};

use crate::support::*;

#[test]
fn redis_conforms_in_every_layout() {
    let redis = Redis::start();
    let strings = redis.store().string_keys("conformance", "").prefix("own:");
    let patterned = redis.store().string_keys("conformance", "[é*]").string_keys("conformance-a", "a:");
    for store in [redis.store(), redis.store().layout(RedisLayout::Tagged).prefix(""), strings, patterned] {
        check_store(|| anyhow::Ok(store.clone())).unwrap();
        assert_eq!(redis.cli(&["DBSIZE"]), "0");
    }
}

#[test]
fn postgres_conforms_in_a_schema_with_an_awkward_name() {
    let postgres = Postgres::start();
    check_store(|| PostgresStore::new(postgres.url()).map(|store| store.schema("It's \"mine\"; --")))
        .unwrap();
}

#[test]
fn postgres_conforms_through_pgbouncer() {
    let postgres = Postgres::start();
    let bouncer = postgres.bouncer();
    check_store(|| PostgresStore::new(postgres_url(bouncer.port))).unwrap();
}

#[test]
fn keys_and_values_of_every_type_come_back_byte_for_byte() {
    let entries = [
        ("42", "1e300"),
        (r#""42""#, "-0.0"),
        (r#""json:42""#, r#"{"z":1,"a":1.50}"#),
        ("null", r#""\u0000""#),
        (r#""null""#, "[1,null]"),
        (r#""a\u0000\"b""#, r#"{"txid":1,"value":2}"#),
        (r#"["a",1]"#, "340282366920938463463374607431768211455"),
        (r#""[\"a\",1]""#, "[]"),
        (r#"{"z":1,"a":2}"#, "true"),
    ];
    let redis = Redis::start();
    let postgres = Postgres::start();
    for store in [&redis.store() as &dyn Store, &postgres.store()] {
        for kind in [Guarantee::NonTransactional, Guarantee::Transactional, Guarantee::Opaque] {
            let map = fenced(store, &MapSpec::state(kind.to_string(), kind));
            put(&map, 0, &entries).unwrap();
            assert_holds(&map, &entries);
        }
    }
}

#[test]
fn a_write_and_a_read_larger_than_one_command_are_whole() {
    let texts: Vec<_> = (0..40_000).map(|number| number.to_string()).collect();
    let entries: Vec<_> = texts.iter().map(|text| (text.as_str(), text.as_str())).collect();
    let keys: Vec<_> = texts.iter().map(String::as_bytes).collect();
    let redis = Redis::start();
    let postgres = Postgres::start();
    for store in [&redis.store() as &dyn Store, &postgres.store()] {
        let map = fenced(store, &counts());
        put(&map, 0, &entries).unwrap();
        let mut matches = 0;
        map.get(&keys, &mut |index, record| {
            matches += usize::from(record.value == keys[index]);
            Ok(())
        })
        .unwrap();
        assert_eq!(matches, keys.len());
    }
}

#[test]
fn a_reader_creates_nothing_and_cannot_write() {
    let redis = Redis::start();
    let postgres = Postgres::start();
    for store in [&redis.store() as &dyn Store, &postgres.store()] {
        let map = store.open(&counts().read_only()).unwrap();
        assert_holds(&map, &[]);
        assert_fails(map.raise_fence(Fence::new(1, 1)), ErrorKind::Config, "read-only");
        assert_fails(map.write(&Write::new(0, 0, 0, &[])), ErrorKind::Config, "read-only");
    }
    assert_eq!(redis.cli(&["DBSIZE"]), "0");
    assert_eq!(postgres.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"), "0");
}

#[test]
fn a_newer_format_is_refused() {
    let redis = Redis::start();
    let postgres = Postgres::start();
    let stores = [&redis.store() as &dyn Store, &postgres.store()];
    stores.iter().for_each(|store| drop(fenced(*store, &counts())));
    redis.cli(&["HSET", "leister:counts:header", "format", "2"]);
    postgres.sql("UPDATE leister_maps SET format = 2");
    for store in stores {
        assert_fails(store.open(&counts()), ErrorKind::Mismatch, "upgrade Leister");
        assert_fails(store.open(&counts().read_only()), ErrorKind::Mismatch, "upgrade Leister");
        assert_fails(store.delete(&counts()), ErrorKind::Mismatch, "upgrade Leister");
    }
}

#[test]
fn a_store_is_made_used_and_dropped_inside_an_async_runtime() {
    let redis = Redis::start();
    let postgres = Postgres::start();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        for store in [&redis.store() as &dyn Store, &postgres.store()] {
            let map = fenced(store, &counts());
            // More calls than a task's budget of polls.
            (0..200).for_each(|sequence| put(&map, sequence, &[("1", &sequence.to_string())]).unwrap());
            assert_holds(&map, &[("1", "199")]);
        }
    });
}
