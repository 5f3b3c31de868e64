//! States as tables among the user's own.

use leister::store::{Changes, MapSpec, PostgresStore, Store, Write};
use leister::testing::check_store;
use leister::{ErrorKind, Guarantee};

use crate::support::*;

#[test]
fn plain_sql_joins_and_indexes_a_state() {
    let postgres = Postgres::start();
    let map = fenced(&postgres.store(), &counts());
    postgres.sql("CREATE INDEX by_total ON counts (((value->>'total')::numeric))");
    postgres.sql("CREATE INDEX by_part ON counts ((key::jsonb ->> 0))");
    let big = r#"{"total":170141183460469231731687303715884105727}"#;
    put(&map, 0, &[(r#""cat""#, r#"{"total":3}"#), (r#""é \"x\"\n""#, big)]).unwrap();

    postgres.sql("CREATE TABLE words AS VALUES ('cat', 1), (E'é \"x\"\\n', 2), ('dog', 3)");
    let join = "SELECT column2, value->>'total', txid FROM words JOIN counts ON key = to_json(column1)::text";
    assert_eq!(postgres.sql(&format!("{join} ORDER BY 1")), format!("1|3|7\n2|{}|7", i128::MAX));
    assert_eq!(
        postgres.sql(
            "SELECT min(key::json #>> '{}'), count(*) FROM pg_indexes, counts WHERE indexname = 'by_part'"
        ),
        "cat|2"
    );
    let plan = |filter| {
        postgres.sql(&format!("SET enable_seqscan = off; EXPLAIN SELECT * FROM counts WHERE {filter}"))
    };
    assert!(plan("(value->>'total')::numeric = 3").contains("by_total"));
    assert!(plan("key = to_json('cat'::text)::text").contains("counts_pkey"));
}

#[test]
fn a_role_that_may_not_create_tables_works_once_the_ddl_has_run() {
    let postgres = Postgres::start();
    postgres
        .sql("CREATE SCHEMA stats; CREATE ROLE app LOGIN PASSWORD 'pw'; GRANT USAGE ON SCHEMA stats TO app");
    let store = PostgresStore::new(postgres.url().replace("postgres@", "app:pw@")).unwrap().schema("stats");
    assert_fails(store.open(&counts()), ErrorKind::Config, "PostgresStore::ddl");

    postgres.sql(&store.ddl(&["counts"]).repeat(2));
    assert_fails(store.open(&counts()), ErrorKind::Config, "permission denied");
    postgres.sql("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA stats TO app");
    for _ in 0..2 {
        let map = fenced(&store, &counts());
        assert_holds(&map, &[]);
        put(&map, 0, &[("1", "1")]).unwrap();
        assert_holds(&map, &[("1", "1")]);
        store.delete(&counts()).unwrap();
    }
}

#[test]
fn a_table_of_the_users_own_is_never_touched() {
    let postgres = Postgres::start();
    postgres.sql(
        "CREATE TABLE counts (key text PRIMARY KEY, value json, txid bigint, previous json, due bigint)",
    );
    postgres.sql("INSERT INTO counts VALUES ('1', '5')");
    let store = postgres.store();
    assert_fails(store.open(&counts()), ErrorKind::Config, "is not Leister's");
    assert_fails(store.open(&counts().read_only()), ErrorKind::Config, "is not Leister's");
    store.delete(&counts()).unwrap();
    assert_eq!(postgres.sql("SELECT key, value FROM counts"), "1|5");
    assert_fails(store.open(&MapSpec::state("leister_log", Guarantee::Opaque)), ErrorKind::Config, "rename");
}

#[test]
fn a_table_that_lost_its_rows_does_not_pass_for_an_empty_state() {
    let postgres = Postgres::start();
    let store = postgres.store();
    let damage =
        [("TRUNCATE counts", "emptied"), ("DROP TABLE counts", "dropped"), ("TRUNCATE leister_maps", "know")];
    for (sql, words) in damage {
        put(&fenced(&store, &counts()), 0, &[("1", "1")]).unwrap();
        postgres.sql(sql);
        assert_fails(store.open(&counts()), ErrorKind::Mismatch, words);
        store.delete(&counts()).unwrap();
    }

    let map = fenced(&store, &counts());
    put(&map, 0, &[("1", "1")]).unwrap();
    let mut removal = Changes::new();
    removal.push(b"1", None);
    map.write(&Write::new(1, 1, 0, &[removal])).unwrap();
    assert_holds(&store.open(&counts()).unwrap(), &[]);
}

#[test]
fn the_longest_key_that_is_accepted_fits_the_index_and_the_log_takes_longer_ones() {
    let postgres = Postgres::start();
    let mut random = fastrand::Rng::with_seed(1);
    let mut key = |len: usize| format!("\"{}\"", (2..len).map(|_| random.alphanumeric()).collect::<String>());
    for (spec, key) in [(counts(), key(2600)), (MapSpec::log("job"), key(20_000))] {
        let map = fenced(&postgres.store(), &spec);
        map.check(key.as_bytes(), b"1").unwrap();
        put(&map, 0, &[(&key, "1")]).unwrap();
        assert_holds(&map, &[(&key, "1")]);
    }
    let map = postgres.store().open(&counts()).unwrap();
    assert_fails(map.check(key(2601).as_bytes(), b"1"), ErrorKind::Input, "limit of 2600");
}

#[test]
fn processes_that_start_together_all_open_the_tables() {
    let postgres = Postgres::start();
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| assert_holds(&postgres.store().schema("new").open(&counts()).unwrap(), &[]));
        }
    });
}

#[test]
fn the_databases_own_defaults_change_nothing() {
    let postgres =
        Postgres::with_options("-c default_transaction_isolation=serializable -c search_path=nowhere");
    check_store(|| PostgresStore::new(postgres.url())).unwrap();
    postgres.sql("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0");
    let latin = PostgresStore::new(format!("{}?dbname=latin", postgres.url())).unwrap();
    assert_fails(latin.open(&counts()), ErrorKind::Config, "LATIN1");
}

#[test]
fn a_nul_is_refused_only_where_the_table_cannot_take_it() {
    let postgres = Postgres::start();
    let nul = br#"["\\\u0000"]"#;
    let lookalike = br#"["\\u0000"]"#;
    let cases = [
        ("CREATE INDEX ON counts (lower(key))", [true, true]),
        ("CREATE INDEX ON counts ((key::jsonb ->> 0))", [false, true]),
        ("CREATE INDEX ON counts (txid, ((value ->> 'total')::numeric))", [true, false]),
        ("CREATE INDEX ON counts (txid) WHERE value::jsonb ? 'open'", [true, false]),
        ("ALTER TABLE counts ADD word text GENERATED ALWAYS AS (key::json #>> '{}') STORED", [false, true]),
        ("ALTER TABLE counts ADD CHECK (value ->> 'total' <> '')", [true, false]),
    ];
    for (sql, takes) in cases {
        postgres.store().open(&counts()).unwrap();
        postgres.sql(sql);
        let map = postgres.store().open(&counts()).unwrap();
        assert_eq!([map.check(nul, b"1").is_ok(), map.check(b"1", nul).is_ok()], takes, "{sql}");
        map.check(lookalike, lookalike).unwrap();
        postgres.store().delete(&counts()).unwrap();
    }
}
