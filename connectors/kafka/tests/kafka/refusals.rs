//! Rows that a topic does not take.

use std::time::SystemTime;

use harness::sinks::{Log, assert_fails};
use leister::ErrorKind;
use leister::sink::{KafkaMessage, KafkaSink};
use leister::time::Timestamp;
use rdkafka::Message;
use rdkafka::message::{Headers, OwnedMessage};

use crate::acl::{Right, grant_only};
use crate::broker::{BROKER, PASSWORD};
use crate::cluster::Topic;

const SMALL: [(&str, &str); 1] = [("max.message.bytes", "1000")];

fn sink_to(topic: &Topic) -> KafkaSink {
    KafkaSink::new(&BROKER.address, &topic.name)
}

fn sink_with_acls(topic: &Topic) -> KafkaSink {
    let sink = KafkaSink::new(&BROKER.secure_address, &topic.name);
    BROKER.login("PLAIN", PASSWORD).into_iter().fold(sink, |sink, (name, value)| sink.property(name, value))
}

fn start(mut sink: KafkaSink) -> (Log, KafkaSink) {
    let mut log = Log::new();
    log.recover(&mut sink).unwrap();
    (log, sink)
}

fn sized(bytes: usize) -> KafkaMessage {
    KafkaMessage::new("x".repeat(bytes))
}

fn minutes_from_now(minutes: i64) -> Timestamp {
    Timestamp::from_millis(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 + minutes * 60_000)
}

fn header<'a>(message: &'a OwnedMessage, name: &str) -> &'a str {
    let header = message.headers().unwrap().iter().find(|header| header.key == name).unwrap();
    str::from_utf8(header.value.unwrap()).unwrap()
}

#[test]
fn many_small_messages_fit_a_topic_with_a_low_limit() {
    let topic = Topic::with(1, &[("max.message.bytes", "100000")]);
    let (mut log, mut sink) = start(sink_to(&topic));
    log.write(&mut sink, vec![sized(100); 5000]).unwrap();
    // No offset is missing, so nothing was aborted and there was one transaction.
    assert!(topic.read(0, 5000).iter().map(Message::offset).eq(0..5000));
}

#[test]
fn many_small_messages_fit_a_low_limit_that_may_not_be_read() {
    let topic = Topic::with(1, &[("max.message.bytes", "10000")]);
    grant_only(&topic, &[Right::READ, Right::WRITE]);
    let (mut log, mut sink) = start(sink_with_acls(&topic));
    let values: Vec<_> = (0..5000).map(|number| format!("{number:100}")).collect();
    log.write(&mut sink, values.iter().map(|value| KafkaMessage::new(&**value)).collect()).unwrap();
    topic.assert_holds(&values.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn a_message_over_the_topics_limit_is_refused_before_the_commit() {
    let topic = Topic::with(1, &SMALL);
    let (mut log, mut sink) = start(sink_to(&topic));
    let rows = |bytes| vec![sized(bytes).key("k").header("h", "v")];
    assert_fails(log.stage(&mut sink, rows(926)), ErrorKind::Input, &["1001 bytes", "max.message.bytes"]);
    log.write(&mut sink, rows(925)).unwrap();

    topic.configure(&[("max.message.bytes", "2000")]);
    log.write(&mut sink, rows(1500)).unwrap();
    assert_eq!(topic.read(0, 2).len(), 2);
}

#[test]
fn a_time_that_the_topic_refuses_is_refused_before_the_commit() {
    let topic = Topic::with(1, &[("message.timestamp.before.max.ms", "86400000")]);
    let (mut log, mut sink) = start(sink_to(&topic));
    let at = |minutes| vec![sized(1).timestamp(minutes_from_now(minutes))];
    assert_fails(log.stage(&mut sink, at(90)), ErrorKind::Input, &["message.timestamp.after.max.ms"]);
    assert_fails(log.stage(&mut sink, at(-1500)), ErrorKind::Input, &["message.timestamp.before.max.ms"]);
    log.write(&mut sink, [at(50), at(-1400)].concat()).unwrap();

    topic.configure(&[("message.timestamp.type", "LogAppendTime")]);
    log.write(&mut sink, at(90)).unwrap();
    topic.assert_holds(&["x"; 3]);
}

#[test]
fn a_message_without_a_key_for_a_compacted_topic_is_refused_before_the_commit() {
    let topic = Topic::with(1, &[("cleanup.policy", "delete,compact")]);
    let (mut log, mut sink) = start(sink_to(&topic));
    assert_fails(log.stage(&mut sink, vec![sized(1)]), ErrorKind::Input, &["no key", "compacted"]);
    log.write(&mut sink, vec![sized(1).key("")]).unwrap();
    topic.assert_holds(&["x"]);
}

#[test]
fn a_message_that_fits_once_it_is_compressed_is_sent() {
    let topic = Topic::with(1, &SMALL);
    let (mut log, mut sink) = start(sink_to(&topic).property("compression.type", "gzip"));
    log.write(&mut sink, vec![sized(5000)]).unwrap();
    topic.assert_holds(&[&"x".repeat(5000)]);
}

#[test]
fn a_topic_that_may_not_be_written_is_refused_at_start() {
    let topic = Topic::new(1);
    grant_only(&topic, &[Right::READ]);
    assert_fails(Log::new().recover(&mut sink_with_acls(&topic)), ErrorKind::Config, &[&topic.name, "Write"]);
}

#[test]
fn a_dead_letter_topic_that_would_lose_rows_is_refused_at_start() {
    let topic = Topic::new(1);
    let compacted = Topic::with(1, &[("cleanup.policy", "compact")]);
    for (name, why) in [(&*compacted.name, "compacted"), (&topic.name, "own"), ("absent", "does not exist")] {
        let outcome = Log::new().recover(&mut sink_to(&topic).dead_letter_topic(name));
        assert_fails(outcome, ErrorKind::Config, &[name, why]);
    }
}

#[test]
fn refused_rows_go_whole_to_the_dead_letter_topic_with_their_cause() {
    let topic = Topic::with(1, &SMALL);
    let dead = Topic::with(1, &[("max.message.bytes", "2000000")]);
    let (mut log, mut sink) = start(sink_to(&topic).dead_letter_topic(&dead.name));
    let ahead = minutes_from_now(90);
    let early = KafkaMessage::tombstone("k").header("h", "v").timestamp(ahead);
    log.write(&mut sink, vec![sized(1), sized(1_500_000), early, sized(2)]).unwrap();
    log.recover(&mut sink).unwrap();

    topic.assert_holds(&["x", "xx"]);
    let [large, early] = &dead.read(0, 2)[..] else { panic!("a dead letter is repeated") };
    assert_eq!((large.payload().unwrap().len(), header(large, "leister.topic")), (1_500_000, &*topic.name));
    assert!(header(large, "leister.cause").contains("max.message.bytes"));
    assert_eq!((early.key(), early.payload(), header(early, "h")), (Some(&b"k"[..]), None, "v"));
    assert_eq!(header(early, "leister.timestamp"), ahead.as_millis().to_string());
    assert_fails(log.stage(&mut sink, vec![sized(2_000_000)]), ErrorKind::Input, &[&topic.name, &dead.name]);

    dead.configure(&[("max.message.bytes", "3000000")]);
    log.write(&mut sink, vec![sized(2_000_000)]).unwrap();
    assert_eq!(dead.read(0, 3)[2].payload().unwrap().len(), 2_000_000);
}

#[test]
fn a_committed_row_that_the_topic_has_come_to_refuse_has_a_way_past() {
    let topic = Topic::new(1);
    let dead = Topic::new(1);
    let (mut log, mut sink) = start(sink_to(&topic));
    log.commit(&mut sink, vec![sized(1), sized(2000), sized(2)]).unwrap();
    topic.configure(&SMALL);
    let words = ["max.message.bytes", "dead_letter_topic"];
    assert_fails(log.publish(&mut sink), ErrorKind::Config, &words);
    assert_fails(log.recover(&mut sink), ErrorKind::Config, &words);

    let mut sink = sink_to(&topic).dead_letter_topic(&dead.name);
    log.recover(&mut sink).unwrap();
    log.recover(&mut sink).unwrap();
    log.commit(&mut sink, vec![sized(3).key("k"), sized(4)]).unwrap();
    topic.configure(&[("cleanup.policy", "compact")]);
    log.publish(&mut sink).unwrap();
    topic.assert_holds(&["x", "xx", "xxx"]);
    dead.assert_holds(&[&"x".repeat(2000), "xxxx"]);
}

#[test]
fn only_the_invalid_rows_of_a_refused_record_batch_are_set_aside() {
    let topic = Topic::with(1, &[("cleanup.policy", "compact")]);
    let dead = Topic::new(1);
    grant_only(&topic, &[Right::READ, Right::WRITE]);
    let (mut log, mut sink) = start(sink_with_acls(&topic).dead_letter_topic(&dead.name));
    let row = |value: &str| KafkaMessage::new(value);
    log.write(&mut sink, vec![row("a").key("a"), row("b"), row("c").key("c"), row("d"), row("e").key("e")])
        .unwrap();
    log.write(&mut sink, vec![row("f"), row("g")]).unwrap();
    topic.assert_holds(&["a", "c", "e"]);
    dead.assert_holds(&["b", "d", "f", "g"]);
}

#[test]
fn refused_rows_are_found_though_the_topics_settings_may_not_be_read() {
    let topic = Topic::with(1, &SMALL);
    let dead = Topic::new(1);
    grant_only(&topic, &[Right::READ, Right::WRITE]);
    let (mut log, mut sink) = start(sink_with_acls(&topic));
    let good: Vec<_> = (0..12).map(|number| format!("{number:100}")).collect();
    let mut rows: Vec<_> = good.iter().map(|value| KafkaMessage::new(&**value)).collect();
    rows.insert(10, sized(1).timestamp(minutes_from_now(90)));
    rows.insert(9, sized(2000));
    assert_fails(log.write(&mut sink, rows), ErrorKind::Config, &["too large", "dead_letter_topic"]);

    // The rows before the refused one are out, and the next run must go on after them.
    let good: Vec<_> = good.iter().map(String::as_str).collect();
    topic.assert_holds(&good[..9]);
    let mut sink = sink_with_acls(&topic).dead_letter_topic(&dead.name);
    log.recover(&mut sink).unwrap();
    log.recover(&mut sink).unwrap();
    topic.assert_holds(&good);
    dead.assert_holds(&[&"x".repeat(2000), "x"]);
}
