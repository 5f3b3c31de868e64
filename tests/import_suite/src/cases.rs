use std::time::Duration;

use harness::eventually;
use leister::prelude::*;
use leister::spout::{Spout, TableSpout};
use leister::testing::check_spout;
use leister::{ErrorKind, Guarantee};
use serde::Deserialize;

use crate::job::{Reading, kill_once, refusal, signal, victim};
use crate::{Session, Subject};

#[derive(Debug, Deserialize)]
struct Order {
    n: u64,
}

fn make_orders<S: Subject>(server: &S, count: u64) {
    server.sql(&format!("CREATE TABLE orders (id {} PRIMARY KEY, n int, made {})", S::SERIAL, S::STAMP));
    server.sql(&format!("INSERT INTO orders (n) SELECT n FROM {}", S::numbers(count)));
}

fn orders(server: &impl Subject) -> TableSpout<Order> {
    TableSpout::new(server.database(), "orders")
}

fn sorted(orders: Vec<Order>) -> Vec<u64> {
    let mut numbers: Vec<_> = orders.iter().map(|order| order.n).collect();
    numbers.sort_unstable();
    numbers
}

pub fn it_conforms<S: Subject>(start: impl Fn() -> S) {
    let server = start();
    make_orders(&server, 20);
    check_spout(|| orders(&server).connections(2), |order| order.n, 1..=20).unwrap();
    check_spout(|| orders(&server).connections(1).rising("id"), |order| order.n, 1..=20).unwrap();
}

/// Each reading stops in the middle of a range, or of the rows with one rising value.
pub fn odd_keys_are_read_once<S: Subject>(start: impl Fn() -> S) {
    let server = start();
    server.sql(&format!("CREATE TABLE words (word {}, big bigint, n int, PRIMARY KEY (word, big))", S::WORD));
    let word = "CASE n % 5 WHEN 0 THEN 'a' WHEN 1 THEN 'B' WHEN 2 THEN 'é''' WHEN 3 THEN '' ELSE 'z,\"' END";
    let rows = format!("{word}, 9007199254740993 + n, n FROM {}", S::numbers(30_000));
    server.sql(&format!("INSERT INTO words SELECT {rows}"));
    let words = || TableSpout::<Order>::new(server.database(), "words");
    let (mut reading, mut all) = (Reading::new(words()), Vec::new());
    for _ in 0..4 {
        all.extend(reading.take(6001));
        reading = reading.resume(words()).unwrap();
    }
    all.extend(reading.rest().unwrap());
    assert!(sorted(all).into_iter().eq(1..=30_000));

    make_orders(&server, 3);
    server.sql("UPDATE orders SET made = NULL WHERE n = 2");
    let by_time = || orders(&server).rising("made");
    let mut reading = Reading::new(by_time());
    assert_eq!(sorted(reading.rest().unwrap()), [1, 2, 3]);
    // More than one query gives.
    server.sql(&format!("INSERT INTO orders (n) SELECT n + 3 FROM {}", S::numbers(100_020)));
    let mut reading = reading.resume(by_time()).unwrap();
    let mut all = reading.take(7);
    let mut reading = reading.resume(by_time()).unwrap();
    all.extend(reading.rest().unwrap());
    assert!(sorted(all).into_iter().eq(4..=100_023));

    server.sql("UPDATE orders SET n = 0, made = CURRENT_TIMESTAMP WHERE n = 1");
    assert_eq!(sorted(reading.resume(by_time()).unwrap().rest().unwrap()), [0]);
}

pub fn kills_and_a_crash_lose_nothing<S: Subject>(start: impl Fn() -> S) {
    let run = |url: &str, folder: &str, batch_records| {
        let topology = Topology::new("job");
        let spout = TableSpout::<Order>::new(S::at(url), "orders").rising("id").follow();
        let orders = topology.new_stream("orders", spout.poll_interval(Duration::from_millis(20)));
        let own = folder.to_owned();
        let numbers = orders.map(move |Order { n }| {
            signal(&own, n);
            n
        });
        let sums = numbers.group_by(|n| n % 1000).persistent_aggregate("sums", Opaque::embedded(), Sum);
        let config = Config::new().data_dir(format!("{folder}/data")).workers(2).batch_records(batch_records);
        (topology.start(config.retry_backoff(Duration::from_millis(20))).unwrap(), sums)
    };
    if let Some([url, folder]) = victim() {
        return run(&url, &folder, 250).0.wait().unwrap();
    }
    let (mut server, folder) = (start(), tempfile::tempdir().unwrap());
    let (folder, mut random) = (folder.path().to_str().unwrap(), fastrand::Rng::with_seed(1));
    make_orders(&server, 20_000);
    let add = |server: &S| server.sql(&format!("INSERT INTO orders (n) SELECT n FROM {}", S::numbers(2000)));
    for _ in 0..harness::scaled(8) {
        add(&server);
        kill_once(&server.url(), folder, &mut random, || drop(add(&server)));
    }
    let (running, sums) = run(&server.url(), folder, 5000);
    server.crash();
    server.resume();
    add(&server);
    let expected: u64 = server.sql("SELECT SUM(n) FROM orders").parse().unwrap();
    let total =
        || running.client().scan(&sums).wait().map_or(0, |all| all.value.iter().map(|(_, sum)| sum).sum());
    eventually("all is counted", || total() >= expected);
    assert_eq!(total(), expected);
    running.shutdown().unwrap();
}

pub fn a_slow_transaction_is_not_skipped<S: Subject>(start: impl Fn() -> S) {
    let server = start();
    make_orders(&server, 1);
    let mut readings = ["id", "made"].map(|column| {
        let mut reading = Reading::new(orders(&server).rising(column).follow());
        assert_eq!(sorted(reading.take(1)), [1]);
        reading
    });
    let mut slow = Session::new(server.shell());
    slow.run("BEGIN; INSERT INTO orders (n) VALUES (2)");
    server.sql("INSERT INTO orders (n) VALUES (3)");
    for reading in &mut readings {
        eventually("it says what it waits for", || {
            assert_eq!(sorted(reading.batch(10).unwrap()), [0; 0]);
            reading.warnings.iter().any(|warning| warning.contains("transaction"))
        });
    }
    slow.run("COMMIT");
    for reading in &mut readings {
        assert_eq!(sorted(reading.take(2)), [2, 3]);
    }

    // With an assumption in place of the wait, it can skip, and says so.
    let assuming = || orders(&server).rising("id").assume_commits_within(Duration::ZERO);
    assert_eq!(assuming().guarantee(), Guarantee::NonTransactional);
    slow.run("BEGIN; INSERT INTO orders (n) VALUES (4)");
    server.sql("INSERT INTO orders (n) VALUES (5)");
    assert_eq!(sorted(Reading::new(assuming()).rest().unwrap()), [1, 2, 3, 5]);
}

/// The first has more than it may read ahead, so its query stays open.
pub fn a_spout_that_is_held_back_holds_up_no_other<S: Subject>(start: impl Fn() -> S) {
    let server = start();
    make_orders(&server, 2);
    server.sql("CREATE TABLE wide (id varchar(9) PRIMARY KEY, n text)");
    server.sql(&format!("INSERT INTO wide SELECT n, REPEAT('x', 60000) FROM {}", S::numbers(1000)));
    let mut held =
        Reading::new(TableSpout::<(String, String)>::new(server.database(), "wide").connections(1));
    held.take(1);
    assert_eq!(sorted(Reading::new(orders(&server).rising("id")).rest().unwrap()), [1, 2]);
    assert_eq!(held.rest().unwrap().len(), 999);
}

pub fn mistakes_are_refused<S: Subject>(start: impl Fn() -> S) {
    let server = start();
    make_orders(&server, 2);
    server.sql("CREATE TABLE heap (n int); CREATE TABLE notes (id int PRIMARY KEY, n varchar(9))");
    let table = |name| TableSpout::<Order>::new(server.database(), name);
    for (spout, words) in [
        (table("orders'; --"), "there is no table"),
        (table("heap"), "ADD PRIMARY KEY"),
        (table("orders").follow(), "`rising`"),
        (table("orders").rising("nope"), "no column `nope`, but id, n, made"),
        (table("notes").rising("n"), "must hold whole numbers"),
    ] {
        let error = refusal(spout);
        assert!(error.kind() == ErrorKind::Config && error.to_string().contains(words), "{error:?}");
    }

    let mut reading = Reading::new(table("orders").rising("id"));
    assert_eq!(reading.rest().unwrap().len(), 2);
    let error = reading.resume(table("orders").rising("made")).err().unwrap();
    assert!(
        error.kind() == ErrorKind::Mismatch && error.to_string().contains("rising column id"),
        "{error:?}"
    );

    server.sql("INSERT INTO notes VALUES (1, 'many'), (2, '7'), (3, NULL)");
    let mut reading = Reading::new(table("notes").connections(1));
    assert_eq!(sorted(reading.rest().unwrap()), [7]);
    let [text, null] = &reading.rejected[..] else { panic!("{:?}", reading.rejected) };
    assert_eq!(text.tuple, r#"{"id":"1","n":"many"}"#);
    assert!(text.cause.starts_with("the row (1) of") && text.cause.ends_with("`many` is not a whole number"));
    assert!(null.cause.contains("column `n`: it is NULL"), "{null}");
}
