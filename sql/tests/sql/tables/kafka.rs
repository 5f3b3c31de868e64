//! Tables in Kafka, against a real broker. The schema registry is a stub.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::LazyLock;
use std::time::Duration;

use harness::{eventually, free_address};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use serde_json::json;

use super::job::{ALL_TYPES, Job, all_types, files};
use super::writing::copy;

#[allow(dead_code)]
#[path = "../../../../connectors/kafka/tests/kafka/node.rs"]
mod node;

static BROKER: LazyLock<node::Node> = LazyLock::new(|| {
    let [address, controller] = [(); 2].map(|()| free_address());
    let properties = format!(
        "process.roles=broker,controller
         controller.quorum.voters=1@{controller}
         listeners=PLAINTEXT://{address},CONTROLLER://{controller}
         offsets.topic.replication.factor=1
         transaction.state.log.replication.factor=1
         transaction.state.log.min.isr=1
         transaction.state.log.num.partitions=1"
    );
    let node = node::Node::new(1, &address, &properties);
    node.format_as_controller(&[]);
    node.start();
    node.wait_until_it_knows(1);
    node
});

/// Creates it, and gives the options that name it.
fn topic(name: &str) -> String {
    let admin: AdminClient<_> =
        ClientConfig::new().set("bootstrap.servers", &BROKER.address).create().unwrap();
    let topic = NewTopic::new(name, 2, TopicReplication::Fixed(1));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(admin.create_topics([&topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
    eventually("the topic has its partitions", || {
        let found = admin.inner().fetch_metadata(Some(name), Duration::from_secs(5));
        found.is_ok_and(|found| found.topics()[0].partitions().len() == 2)
    });
    format!("'topic' = '{name}', 'properties.bootstrap.servers' = '{}'", BROKER.address)
}

/// The broker answers a commit before it marks the partitions, and a bounded run ends at the last mark.
fn wait_until_stable(name: &str) {
    let consumers = ["read_committed", "read_uncommitted"].map(|isolation| {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &BROKER.address).set("isolation.level", isolation);
        config.create::<BaseConsumer>().unwrap()
    });
    for partition in 0..2 {
        eventually("no transaction is open", || {
            let [stable, all] = consumers
                .each_ref()
                .map(|it| it.fetch_watermarks(name, partition, Duration::from_secs(5)).ok());
            stable.is_some() && stable == all
        });
    }
}

/// Holds the last schema that it was given, under the id 1.
fn registry() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut schema = Vec::new();
        for mut peer in listener.incoming().flatten() {
            let mut input = BufReader::new(&peer);
            let head =
                Vec::from_iter((&mut input).lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
            assert!(head.iter().any(|line| line == "authorization: Basic am9iOmh1bnRlcjI="));
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
            let answer = match length.filter(|_| head[0].starts_with("POST")) {
                Some(length) => {
                    schema = vec![0; length.parse().unwrap()];
                    input.read_exact(&mut schema).unwrap();
                    br#"{"id": 1}"#
                }
                None => &schema[..],
            };
            write!(peer, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\nconnection: close\r\n\r\n", answer.len())
                .unwrap();
            peer.write_all(answer).unwrap();
        }
    });
    url
}

#[test]
fn every_type_reads_back_equal_from_every_format() {
    let avro = format!(
        "'avro-confluent', 'avro-confluent.url' = '{}', 'avro-confluent.basic-auth.user-info' = 'job:hunter2'",
        registry()
    );
    let formats = ["'json'", "'csv'"].into_iter().chain(cfg!(feature = "avro").then_some(&*avro));
    for (number, format) in formats.enumerate() {
        let (job, name) = (Job::new(), format!("types-{number}"));
        let options = format!("'connector' = 'kafka', {}, 'format' = {format}", topic(&name));
        job.write_rows("in", &all_types()).run(&copy(ALL_TYPES, &options), &[]);
        wait_until_stable(&name);
        job.read(
            ALL_TYPES,
            &format!("{options}, 'properties.group.id' = 'x', 'scan.startup.mode' = 'earliest-offset'"),
        )
        .is(&all_types());
        if number == 0 {
            job.read(ALL_TYPES, &format!("{options}, 'scan.startup.mode' = 'latest-offset'")).is(&[]);
            let rejected = job.read("id INT, word INT", &options).rejected;
            assert!(matches!(&rejected[..], [only] if only.starts_with("types-0")), "{rejected:?}");
        }
    }
}

#[test]
fn changes_become_upserts_and_tombstones() {
    let (job, topic) = (Job::new(), topic("rare"));
    let table = |key| {
        format!("(word VARCHAR, n BIGINT{key}) WITH ('connector' = 'kafka', {topic}, 'format' = 'json')")
    };
    let sql = |key| {
        format!(
            "CREATE TABLE t (word VARCHAR) WITH ({}); CREATE TABLE o {};
            INSERT INTO o SELECT word, COUNT(*) FROM t GROUP BY word HAVING COUNT(*) < 3",
            files("in", "raw"),
            table(key)
        )
    };
    let failure = job.failure(&sql(""));
    assert!(failure.contains("job.sql:2:") && failure.contains("give the table a PRIMARY KEY"), "{failure}");

    let key = ", PRIMARY KEY (word) NOT ENFORCED";
    job.write("in/1", "a\na\nb\nc\n").run(&sql(key), &["--data-dir", "data"]);
    job.write("in/2", "b\na\n").run(&sql(key), &["--data-dir", "data"]);
    wait_until_stable("rare");
    let rows = [("b", 2), ("c", 1), ("a", 2), ("b", 1)].map(|(word, n)| json!({"word": word, "n": n}));
    job.query(&format!("CREATE TABLE t {}", table("")), "word VARCHAR, n BIGINT", "SELECT * FROM t")
        .is(&rows);
    let latest =
        format!("CREATE TABLE t {}; SELECT * FROM t", table(key).replace("'kafka'", "'upsert-kafka'"));
    assert_eq!(job.run(&latest, &["--format", "json"]), super::job::sorted(rows[..2].to_vec()));
}
