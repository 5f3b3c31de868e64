//! Kafka as the input of the command, and as the input and output of an example.

use harness::programs::{Folder, Run};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::broker::BROKER;
use crate::cluster::{TIMEOUT, Topic, config};

/// Sends each value with its timestamp.
fn send(topic: &str, records: &[(i64, &[u8])]) {
    let producer: BaseProducer = config().create().unwrap();
    for &(timestamp, value) in records {
        producer.send(BaseRecord::<(), _>::to(topic).payload(value).timestamp(timestamp)).unwrap();
    }
    producer.flush(TIMEOUT).unwrap();
}

#[test]
fn wordcount_resumes_a_topic_and_names_a_bad_record() {
    let _topic = Topic::named("text", 1, &[]);
    let folder = Folder::new();
    let brokers = &BROKER.address;
    let job = format!("wordcount kafka://{brokers}/text --data-dir data");

    send("text", &[(1, b"tea for\ntea"), (2, b"caf\xe9")]);
    let outcome = folder.leister(&job).feed(b"");
    assert_eq!((outcome.code, &*outcome.stdout), (Some(1), "tea\t2\nfor\t1\n"), "{outcome:?}");
    assert!(outcome.stderr.contains("text-0:1: "), "{outcome:?}");

    send("text", &[(3, b"caf\xe9")]);
    assert_eq!(folder.leister(&format!("{job} --encoding windows-1252")).ok(), "tea\t2\ncafé\t1\nfor\t1\n");
}

#[test]
fn ride_matching_reads_two_topics_and_writes_a_third() {
    let topics = ["driver-locations", "events", "match-stream"].map(|name| Topic::named(name, 1, &[]));
    let brokers = &BROKER.address;
    let place = r#""blockId":1,"latitude":0,"longitude":0"#;
    let request = format!(r#"{{"type":"RIDE_REQUEST",{place},"clientId":9,"gender_preference":"N"}}"#);
    let driver =
        format!(r#"{{"type":"RIDE_COMPLETE",{place},"driverId":4,"gender":"F","rating":5,"salary":0}}"#);
    send("events", &[(1, driver.as_bytes()), (2, request.as_bytes())]);
    send("driver-locations", &[(1, b"{}")]);
    Folder::new().example("ride_matching", &format!("--kafka {brokers}")).refused("driver-locations-0:0: ");
    topics[2].assert_holds(&[r#"{"clientId":9,"driverId":4,"priceFactor":1.0}"#]);
}
