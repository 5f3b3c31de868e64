use harness::eventually;
use harness::sinks::{Log, assert_fails};
use leister::ErrorKind;
use leister::sink::{KafkaMessage, KafkaSink};
use rdkafka::Message;
use rdkafka::message::Headers;
use rdkafka::producer::BaseProducer;

use crate::broker::BROKER;
use crate::cluster::{TIMEOUT, Topic, config, delete_group, send};

fn numbers(topic: &Topic) -> KafkaSink<u32> {
    KafkaSink::json(&BROKER.address, &topic.name)
}

fn restart(log: &mut Log, topic: &Topic) -> anyhow::Result<KafkaSink<u32>> {
    let mut sink = numbers(topic);
    log.recover(&mut sink).map(|()| sink)
}

/// A sink that has published the row 1.
fn started() -> (Topic, Log, KafkaSink<u32>) {
    let topic = Topic::new(1);
    let mut log = Log::new();
    let mut sink = restart(&mut log, &topic).unwrap();
    log.write(&mut sink, vec![1]).unwrap();
    (topic, log, sink)
}

fn id_of(topic: &Topic) -> String {
    format!("leister.test.out.{}", topic.name)
}

#[test]
fn a_message_keeps_every_part_through_the_outbox() {
    let topic = Topic::new(1);
    let mut log = Log::new();
    let sink = || KafkaSink::new(&BROKER.address, &topic.name).transactional_id(&topic.name);
    let full = KafkaMessage::new([0, 255])
        .key("k")
        .header("h", "x")
        .timestamp(leister::time::Timestamp::from_millis(1234));
    log.commit(&mut sink(), vec![full, KafkaMessage::tombstone("gone"), KafkaMessage::new("")]).unwrap();
    log.recover(&mut sink().resend_if_unsure()).unwrap();

    let messages = topic.read(0, 3);
    let parts: Vec<_> = messages.iter().map(|message| (message.key(), message.payload())).collect();
    assert_eq!(parts, [(Some(&b"k"[..]), Some(&[0, 255][..])), (Some(b"gone"), None), (None, Some(b""))]);
    let header = messages[0].headers().unwrap().get(0);
    assert_eq!(
        (header.key, header.value, messages[0].timestamp().to_millis()),
        ("h", Some(&b"x"[..]), Some(1234))
    );
}

#[test]
fn a_key_picks_the_partition_that_the_java_client_would() {
    let topic = Topic::new(7);
    let mut log = Log::new();
    let mut sink = KafkaSink::json(&BROKER.address, &topic.name).key(|word: &&str| *word);
    log.recover(&mut sink).unwrap();
    log.write(&mut sink, vec!["abc"]).unwrap();
    // Kafka's murmur2 of "abc" is 479470107.
    assert_eq!(topic.read(479_470_107 % 7, 1)[0].payload(), Some(&b"\"abc\""[..]));
}

#[test]
fn a_commit_shows_once_whether_or_not_it_was_published_before_the_crash() {
    let (topic, mut log, _) = started();
    let mut sink = restart(&mut log, &topic).unwrap();
    log.commit(&mut sink, vec![2, 3]).unwrap();
    topic.assert_holds(&["1"]);
    restart(&mut log, &topic).unwrap();
    let mut sink = restart(&mut log, &topic).unwrap();

    log.stage(&mut sink, vec![99]).unwrap();
    log.recover(&mut sink).unwrap();
    (0..1000).for_each(|_| log.write(&mut sink, vec![]).unwrap());
    log.recover(&mut sink).unwrap();
    log.write(&mut sink, vec![4]).unwrap();
    topic.assert_holds(&["1", "2", "3", "4"]);
}

#[test]
fn a_transaction_that_a_crash_left_open_is_aborted_and_sent_again() {
    use rdkafka::producer::Producer;
    let (topic, mut log, mut sink) = started();
    log.commit(&mut sink, vec![2, 3]).unwrap();
    let crashed: BaseProducer = config().set("transactional.id", id_of(&topic)).create().unwrap();
    crashed.init_transactions(TIMEOUT).unwrap();
    crashed.begin_transaction().unwrap();
    send(&crashed, [topic.record(0).payload("2")]);

    // Losing the producer is not losing the log, so this run may recover.
    assert_fails(log.publish(&mut sink), ErrorKind::Unavailable, &[&topic.name]);
    log.recover(&mut sink).unwrap();
    topic.assert_holds(&["1", "2", "3"]);
}

#[test]
fn an_older_run_is_fenced_and_does_not_disturb_the_newer() {
    let (topic, mut old_log, mut old) = started();
    old_log.commit(&mut old, vec![2]).unwrap();
    let mut log = Log { epoch: 5, ..old_log.clone() };
    let mut new = restart(&mut log, &topic).unwrap();
    assert_fails(old_log.publish(&mut old), ErrorKind::Fenced, &["newer run"]);
    assert_fails(old_log.recover(&mut old), ErrorKind::Fenced, &["newer run"]);
    log.write(&mut new, vec![3]).unwrap();
    topic.assert_holds(&["1", "2", "3"]);
}

#[test]
fn a_log_that_has_gone_back_or_is_another_is_refused() {
    let (topic, mut log, mut sink) = started();
    let mut backup = log.clone();
    log.write(&mut sink, vec![2]).unwrap();
    topic.assert_holds(&["1", "2"]);
    assert_fails(restart(&mut backup, &topic), ErrorKind::Mismatch, &["batch 2", "committed 1"]);
    let other = restart(&mut Log { id: 8, ..Log::new() }, &topic);
    assert_fails(other, ErrorKind::Mismatch, &["another batch log", &id_of(&topic)]);
}

#[test]
fn a_forgotten_mark_is_not_guessed_at() {
    let (topic, mut log, _) = started();
    topic.group_offset(&id_of(&topic), 0);
    delete_group(&id_of(&topic));
    assert_fails(restart(&mut log, &topic), ErrorKind::Mismatch, &["batch 1", "resend_if_unsure"]);
    log.recover(&mut numbers(&topic).resend_if_unsure()).unwrap();
    topic.assert_holds(&["1", "1"]);
}

#[test]
fn a_commit_larger_than_the_clients_queue_goes_in_one_transaction() {
    let topic = Topic::new(1);
    let mut log = Log::new();
    let mut sink = numbers(&topic).property("queue.buffering.max.messages", "100");
    log.recover(&mut sink).unwrap();
    log.write(&mut sink, (0..1000).collect()).unwrap();
    assert!(topic.read(0, 1000).iter().map(Message::offset).eq(0..1000));
}

#[test]
fn an_oversized_message_is_refused_before_the_commit() {
    let topic = Topic::new(1);
    let mut log = Log::new();
    let mut sink = KafkaSink::new(&BROKER.address, &topic.name);
    log.recover(&mut sink).unwrap();
    let sized = |bytes| vec![KafkaMessage::new(vec![0; bytes])];
    assert_fails(log.stage(&mut sink, sized(999_901)), ErrorKind::Input, &["1000000", "message.max.bytes"]);
    log.write(&mut sink, sized(999_900)).unwrap();
    assert_eq!(topic.read(0, 1).len(), 1);
}

#[test]
fn a_commit_that_takes_longer_than_a_transaction_may_last_is_sent_once() {
    let topic = Topic::new(1);
    let mut log = Log::new();
    let mut sink =
        KafkaSink::new(&BROKER.slow_address, &topic.name).property("transaction.timeout.ms", "4000");
    // Two megabytes take ten seconds or more.
    let values: Vec<_> = (0..2000).map(|number| format!("{number:1000}")).collect();
    eventually("the sink has started", || log.recover(&mut sink).is_ok());
    log.commit(&mut sink, values.iter().map(|value| KafkaMessage::new(&**value)).collect()).unwrap();
    if log.publish(&mut sink).is_err() {
        eventually("the commit is sent", || log.recover(&mut sink).is_ok());
    }
    topic.assert_holds(&values.iter().map(String::as_str).collect::<Vec<_>>());
}
