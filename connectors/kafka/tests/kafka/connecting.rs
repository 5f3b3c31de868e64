use std::net::TcpListener;

use harness::eventually;
use harness::sinks::{Log, assert_fails, child, child_argument};
use leister::ErrorKind;
use leister::sink::KafkaSink;
use leister::spout::{KafkaSpout, Positions};
use rdkafka::Offset;

use crate::broker::{BROKER, PASSWORD, USER};
use crate::cluster::Topic;
use crate::feeder::{Feeder, values};

fn secure_spout(topic: &Topic, properties: &[(&str, &str)]) -> KafkaSpout {
    let spout = KafkaSpout::new(&BROKER.secure_address, [&topic.name]);
    properties.iter().fold(spout, |spout, (name, value)| spout.property(*name, *value))
}

fn open(spout: KafkaSpout) -> anyhow::Result<Feeder> {
    Feeder::open(spout, &Positions::new())
}

/// An address of ours at which every connection is dropped.
fn dead_broker() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    address
}

#[test]
fn rows_go_out_and_come_back_over_tls_with_a_login() {
    for mechanism in ["PLAIN", "SCRAM-SHA-256"] {
        let topic = Topic::new(1);
        let properties = BROKER.login(mechanism, PASSWORD);
        let mut log = Log::new();
        let sink = KafkaSink::json(&BROKER.secure_address, &topic.name);
        let mut sink = properties.iter().fold(sink, |sink, (name, value)| sink.property(*name, *value));
        log.recover(&mut sink).unwrap();
        log.write(&mut sink, vec![1]).unwrap();
        assert_eq!(values(&Feeder::start(secure_spout(&topic, &properties)).read(1)), ["1"]);
    }
}

#[test]
fn a_wrong_password_and_an_unknown_certificate_are_named() {
    let topic = Topic::new(1);
    let refused = open(secure_spout(&topic, &BROKER.login("PLAIN", "wrong-horse")));
    assert!(!assert_fails(refused, ErrorKind::Config, &["Authentication", "sasl.*"]).contains("horse"));
    let untrusted = open(secure_spout(&topic, &BROKER.login("PLAIN", PASSWORD)[..4]));
    assert_fails(untrusted, ErrorKind::Config, &["certificate verify failed", "ssl.*"]);
}

#[test]
fn passwords_stay_out_of_errors_and_debug_output() {
    let address = dead_broker();
    let spout = || KafkaSpout::new(&address, ["a"]);
    let misplaced = [
        spout().property("sasl.pasword", PASSWORD),
        spout().property("sasl.jaas.config", PASSWORD),
        spout().property("ssl.key.pem", PASSWORD).property("security.protocol", "ssl"),
        KafkaSpout::new(format!("{USER}:{PASSWORD}@{address}"), ["a"]),
    ];
    for spout in misplaced {
        let shown = format!("{spout:?}") + &assert_fails(open(spout), ErrorKind::Config, &[]);
        assert!(!shown.contains(PASSWORD), "{shown}");
    }
    assert!(
        !format!("{:?}", KafkaSink::new(&address, "a").property("sasl.password", PASSWORD))
            .contains(PASSWORD)
    );
}

#[test]
fn wrong_settings_are_refused_with_the_remedy() {
    let _access = BROKER.share();
    let spout = |topics: &[&str]| KafkaSpout::new(&BROKER.address, topics.iter().copied());
    assert_fails(open(spout(&[])), ErrorKind::Config, &["1 to 256 topics"]);
    assert_fails(open(spout(&["a,b"])), ErrorKind::Config, &["\"a,b\"", "letters"]);
    assert_fails(open(spout(&["missing"])), ErrorKind::Config, &["`missing` does not exist"]);
    assert_fails(open(spout(&["a"]).property("group.id", "g")), ErrorKind::Config, &["KafkaSpout::group"]);
    assert_fails(open(KafkaSpout::new(" ", ["a"])), ErrorKind::Config, &["host:port"]);
    let result = Log::new().recover(&mut KafkaSink::new(&BROKER.address, "missing"));
    assert_fails(result, ErrorKind::Config, &["`missing` does not exist"]);
}

#[test]
fn a_reserved_property_is_refused_under_the_prefix_for_topics() {
    let topic = Topic::new(1);
    for (name, value) in [("topic.auto.offset.reset", "latest"), ("topic.enable.auto.commit", "true")] {
        assert_fails(open(topic.spout().property(name, value)), ErrorKind::Config, &[name, "set by Leister"]);
    }
    open(topic.spout().property("topic.metadata.refresh.interval.ms", "60000")).unwrap();
}

#[test]
fn the_consumer_group_protocol_is_accepted() {
    let topic = Topic::new(1);
    let mut log = Log::new();
    let mut sink = KafkaSink::json(&BROKER.address, &topic.name).property("group.protocol", "consumer");
    for row in [1, 2] {
        log.recover(&mut sink).unwrap();
        log.write(&mut sink, vec![row]).unwrap();
    }
    let mut feeder = Feeder::start(topic.spout().group(&topic.name).property("group.protocol", "consumer"));
    assert_eq!(values(&feeder.read(2)), ["1", "2"]);
    let offset = Offset::Offset(feeder.offset(&topic.name, 0).unwrap());
    eventually("the group has the offset", || topic.group_offset(&topic.name, 0) == offset);
}

#[test]
fn an_unreachable_broker_is_unavailable_and_nothing_is_printed() {
    if child_argument().is_some() {
        let address = dead_broker();
        let spout = || KafkaSpout::new(&address, ["a"]).property("linger.ms", "1");
        assert_fails(open(spout()), ErrorKind::Unavailable, &[&address]);
        assert_fails(
            Log::new().recover(&mut KafkaSink::new(&address, "a")),
            ErrorKind::Unavailable,
            &[&address],
        );
        let broken = spout().property("security.protocol", "ssl").property("ssl.key.pem", "none");
        assert_fails(open(broken), ErrorKind::Config, &["ssl.key.pem"]);
        std::process::exit(42);
    }
    let output = child("").output().unwrap();
    assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(42), ""));
}
