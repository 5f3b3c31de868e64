//! Kafka as input and output, against librdkafka's mock broker. `tests/kafka` tries the connectors on a real one.

use std::time::Duration;

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::spout::KafkaSpout;
use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::support::{Folder, Run};

/// Sends each value with its timestamp.
fn send(brokers: &str, topic: &str, records: &[(i64, &[u8])]) {
    let producer: BaseProducer = ClientConfig::new().set("bootstrap.servers", brokers).create().unwrap();
    for &(timestamp, value) in records {
        producer.send(BaseRecord::<(), _>::to(topic).payload(value).timestamp(timestamp)).unwrap();
    }
    producer.flush(Duration::from_secs(120)).unwrap();
}

#[test]
fn wordcount_resumes_a_topic_and_names_a_bad_record() {
    let (cluster, folder) = (MockCluster::new(1).unwrap(), Folder::new());
    cluster.create_topic("text", 1, 1).unwrap();
    let brokers = cluster.bootstrap_servers();
    let job = format!("wordcount kafka://{brokers}/text --data-dir data");

    send(&brokers, "text", &[(1, b"tea for\ntea"), (2, b"caf\xe9")]);
    let outcome = folder.leister(&job).feed(b"");
    assert_eq!((outcome.code, &*outcome.stdout), (Some(1), "tea\t2\nfor\t1\n"), "{outcome:?}");
    assert!(outcome.stderr.contains("text-0:1: "), "{outcome:?}");

    send(&brokers, "text", &[(3, b"caf\xe9")]);
    assert_eq!(folder.leister(&format!("{job} --encoding windows-1252")).ok(), "tea\t2\ncafé\t1\nfor\t1\n");
}

#[test]
fn ride_matching_reads_two_topics_and_writes_a_third() {
    let cluster = MockCluster::new(1).unwrap();
    for topic in ["driver-locations", "events", "match-stream"] {
        cluster.create_topic(topic, 1, 1).unwrap();
    }
    let brokers = cluster.bootstrap_servers();
    let place = r#""blockId":1,"latitude":0,"longitude":0"#;
    let request = format!(r#"{{"type":"RIDE_REQUEST",{place},"clientId":9,"gender_preference":"N"}}"#);
    let driver =
        format!(r#"{{"type":"RIDE_COMPLETE",{place},"driverId":4,"gender":"F","rating":5,"salary":0}}"#);
    send(&brokers, "events", &[(1, driver.as_bytes()), (2, request.as_bytes())]);
    send(&brokers, "driver-locations", &[(1, b"{}")]);
    Folder::new().example("ride_matching", &format!("--kafka {brokers}")).refused("driver-locations-0:0: ");

    let (topology, written) = (Topology::new("check"), CollectSink::new());
    let records = topology.new_stream("matches", KafkaSpout::new(brokers, ["match-stream"]).bounded());
    records.filter_map(|record| String::from_utf8(record.value?).ok()).sink("written", written.clone());
    topology.start(Config::new()).unwrap().wait().unwrap();
    assert_eq!(written.rows(), [r#"{"clientId":9,"driverId":4,"priceFactor":1.0}"#]);
}
