//! `--store`, `--standby` and `--cluster`, on throw-away servers.

use std::net::TcpListener;

use leister::prelude::*;
use leister::store::{PostgresStore, RedisStore};
use test_postgres::Postgres;
use test_redis::Redis;

use harness::programs::{Folder, Run, eventually};

#[test]
fn counts_resume_and_are_inspected_beside_the_job() {
    let redis = Redis::start();
    let postgres = Postgres::start();
    for url in [redis.url(), postgres.url()] {
        let folder = Folder::new();
        let leister = |args: &str| folder.leister(&format!("{args} --store {url}"));
        leister("inspect").refused("no batch log");
        folder.append("a.txt", "tea for tea\n");
        assert_eq!(leister("wordcount a.txt").ok(), "tea\t2\nfor\t1\n");
        leister("wordcount a.txt --normalize").refused("made without --normalize");

        let mut server = leister("wordcount a.txt --serve --http 127.0.0.1:0 --thrift off").start();
        server.url();
        for count in ["3\n", "4\n"] {
            folder.append("a.txt", "tea\n");
            eventually(count, || leister("inspect counts tea").ok());
        }
        assert_eq!(
            leister("inspect counts").ok(),
            "{\"key\":\"for\",\"value\":1}\n{\"key\":\"tea\",\"value\":4}\n"
        );
    }
}

#[test]
fn wide_integers_are_inspected_exactly() {
    let redis = Redis::start();
    let postgres = Postgres::start();
    let folder = Folder::new();
    let in_redis = Config::new().store(RedisStore::new(redis.url()).unwrap());
    let in_postgres = Config::new().store(PostgresStore::new(postgres.url()).unwrap());
    for (config, url) in [(in_redis, redis.url()), (in_postgres, postgres.url())] {
        let topology = Topology::new("bank");
        let rows = topology.new_stream("rows", FixedBatchSpout::new(1, [((1_u128 << 100, 2), u128::MAX)]));
        rows.group_by_key().persistent_aggregate("sums", Opaque::with_log(), Sum);
        topology.start(config).unwrap().wait().unwrap();
        let inspect = format!("inspect --store {url} --topology bank sums [{},2]", 1_u128 << 100);
        assert_eq!(folder.leister(&inspect).ok(), format!("{}\n", u128::MAX));
    }
}

#[test]
fn a_word_that_the_store_cannot_take_is_reported_and_skipped() {
    let postgres = Postgres::start();
    let folder = Folder::new();
    let text = format!("tea {}\n", "x".repeat(100_000));
    let outcome = folder.leister(&format!("wordcount --store {}", postgres.url())).feed(text.as_bytes());
    assert_eq!((outcome.code, &*outcome.stdout), (Some(1), "tea\t1\n"), "{outcome:?}");
    assert!(outcome.stderr.starts_with("key \"xxx"), "{outcome:?}");
}

#[test]
fn a_standby_takes_over_from_a_killed_run() {
    let redis = Redis::start();
    let folder = Folder::new();
    folder.append("a.txt", "tea\n");
    let job = format!("wordcount a.txt --store {} --serve --http 127.0.0.1:0 --thrift off", redis.url());
    let mut first = folder.leister(&job).start();
    first.url();
    let mut standby = folder.leister(&format!("{job} --standby=2")).start();
    let query = format!("query words tea --url {}", standby.url());
    drop(first);
    folder.append("a.txt", "tea\n");
    eventually("[[2]]\n", || folder.leister(&query).feed(b"").stdout);
}

fn two_free_addresses() -> String {
    let ports = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    ports.map(|port| port.local_addr().unwrap().to_string()).join(",")
}

#[test]
fn in_a_cluster_process_0_prints_and_all_exit() {
    let redis = Redis::start();
    let folder = Folder::new();
    (0..8).for_each(|number| folder.append(&format!("in/{number}"), format!("tea {number}\n")));
    let addresses = two_free_addresses();
    let job = format!("wordcount in --top 2 --store {} --cluster {addresses} --process", redis.url());
    folder.leister(&format!("{job} 0")).refused("LEISTER_CLUSTER_SECRET");

    let start = |index| {
        folder.leister(&format!("{job} {index}")).env("LEISTER_CLUSTER_SECRET", "only for this test").start()
    };
    let outcomes = [0, 1].map(start).map(|process| process.finish());
    let results = outcomes.each_ref().map(|outcome| (outcome.code, &*outcome.stdout));
    assert_eq!(results, [(Some(0), "tea\t8\n0\t1\n"), (Some(0), "")], "{outcomes:?}");
}

#[test]
fn in_a_cluster_the_others_can_serve_too() {
    let redis = Redis::start();
    let folder = Folder::new();
    folder.append("a.txt", "tea\n");
    let addresses = two_free_addresses();
    let serving = "--serve --http 127.0.0.1:0 --thrift off --http-everywhere";
    let job = format!("wordcount a.txt {serving} --store {} --cluster {addresses} --process", redis.url());
    let mut processes = [0, 1].map(|index| {
        folder.leister(&format!("{job} {index}")).env("LEISTER_CLUSTER_SECRET", "only for this test").start()
    });
    let [first, second] = processes.each_mut().map(|process| process.url());
    let query = |url: &str| folder.leister(&format!("query words tea --url {url}"));
    eventually("[[1]]\n", || query(&first).feed(b"").stdout);
    assert_eq!(query(&second).feed(b"").stdout, "[[1]]\n");
    let address = second.trim_start_matches("http://").parse().unwrap();
    assert_eq!(harness::http::get(address, "/healthz").status, 200);
}

#[test]
fn in_a_cluster_process_0_browses_the_keys_of_all() {
    let (redis, folder) = (Redis::start(), Folder::new());
    folder.append("a.txt", "a b c d e f g h i j k l\n");
    let serving = "--serve --http 127.0.0.1:0 --thrift off";
    let job = format!("wordcount a.txt {serving} --store {} --cluster {}", redis.url(), two_free_addresses());
    let mut processes = [0, 1].map(|index| {
        folder
            .leister(&format!("{job} --process {index}"))
            .env("LEISTER_CLUSTER_SECRET", "only for this test")
            .start()
    });
    let address = processes[0].url().trim_start_matches("http://").parse().unwrap();
    let page = || harness::http::get(address, "/dashboard/state.json?state=counts").body;
    eventually("12", || page().matches(r#""lines":["1"]"#).count().to_string());
}
