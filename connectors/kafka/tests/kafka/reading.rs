use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};

use harness::eventually;
use leister::spout::{Batch, KafkaRecord, KafkaSpout, Next, Open, PartitionStatus, Positions, Spout};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::{Message, Offset};

use crate::broker::BROKER;
use crate::cluster::{TIMEOUT, Topic, config, send};
use crate::feeder::{Feeder, values};

#[test]
fn a_record_keeps_every_part_and_null_is_not_empty() {
    let topic = Topic::new(2);
    let headers = [Some("x"), Some(""), None].into_iter();
    let headers = headers.fold(OwnedHeaders::new(), |all, value| all.insert(Header { key: "h", value }));
    let full = topic.record(1).key("k").payload("v").timestamp(1234).headers(headers);
    send(&config().create().unwrap(), [full, topic.record(1).key("gone"), topic.record(1).payload("")]);

    let mut feeder = Feeder::start(topic.spout().bounded());
    let records = feeder.read_to_end().unwrap();
    let [full, tombstone, empty] = &records[..] else { panic!("{records:?}") };
    let bytes = |text: &str| Some(text.as_bytes().to_vec());
    assert_eq!(
        (&*full.topic, full.partition, full.offset, full.timestamp.map(|time| time.as_millis())),
        (&*topic.name, 1, 0, Some(1234))
    );
    assert_eq!((&full.key, &full.value), (&bytes("k"), &bytes("v")));
    let headers: Vec<_> = full.headers.iter().map(|header| (&*header.name, header.value.clone())).collect();
    assert_eq!(headers, [("h", bytes("x")), ("h", bytes("")), ("h", None)]);
    assert_eq!((&tombstone.key, &tombstone.value), (&bytes("gone"), &None));
    assert_eq!((&empty.key, &empty.value), (&None, &bytes("")));
    assert_eq!(feeder.offset(&topic.name, 1), Some(3));

    let exchanged: Vec<KafkaRecord> =
        rmp_serde::from_slice(&rmp_serde::to_vec_named(&records).unwrap()).unwrap();
    assert_eq!(exchanged, records);
}

#[test]
#[allow(unsafe_code)]
fn a_header_name_that_is_not_utf8_does_not_panic() {
    let topic = Topic::new(1);
    let headers = OwnedHeaders::new();
    let native = std::ptr::from_ref(headers.as_borrowed()).cast_mut().cast();
    // SAFETY: borrowed headers are the native list, which copies the name.
    unsafe { rdkafka::bindings::rd_kafka_header_add(native, c"a\xff".as_ptr(), -1, std::ptr::null(), 0) };
    send(&config().create().unwrap(), [topic.record(0).headers(headers)]);
    assert_eq!(Feeder::start(topic.spout()).read(1)[0].headers[0].name, "a\u{fffd}");
}

#[test]
fn every_compression_is_read() {
    let topic = Topic::new(1);
    let value = "a".repeat(10_000);
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        send(&config().set("compression.type", codec).create().unwrap(), [topic.record(0).payload(&value)]);
    }
    assert_eq!(values(&Feeder::start(topic.spout().bounded()).read_to_end().unwrap()), [&value; 4]);
}

#[test]
fn the_position_moves_over_the_gaps_of_a_compacted_topic() {
    let settings =
        [("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0"), ("segment.ms", "1000")];
    let topic = Topic::with(1, &settings);
    let record = |key, time| topic.record(0).key(key).payload(key).timestamp(time);
    let producer = topic.transaction("");
    send(&producer, ["a", "b", "c", "c", "c", "c", "c", "c"].map(|key| record(key, 1000)));
    producer.commit_transaction(TIMEOUT).unwrap();
    eventually("the marker is written", || topic.stable_end(0) == 9);
    // Its time starts a new segment, so the first can be compacted.
    send(&config().create().unwrap(), [record("d", 1_000_000)]);
    eventually("it is compacted", || topic.read(0, 4).iter().map(Message::offset).eq([0, 1, 7, 9]));

    let mut feeder = Feeder::start(topic.spout().bounded());
    let offsets: Vec<_> = feeder.read_to_end().unwrap().iter().map(|record| record.offset).collect();
    assert_eq!((offsets, feeder.offset(&topic.name, 0)), (vec![0, 1, 7, 9], Some(10)));
}

fn in_transaction(topic: &Topic, id: &str, value: &str) -> BaseProducer {
    let producer = topic.transaction(id);
    send(&producer, [topic.record(0).payload(value)]);
    producer
}

#[test]
fn lag_reaches_zero_past_markers_and_aborted_records() {
    let topic = Topic::new(1);
    let mut live = Feeder::start(topic.spout().group(&topic.name));
    in_transaction(&topic, "a", "kept").commit_transaction(TIMEOUT).unwrap();
    in_transaction(&topic, "b", "aborted").abort_transaction(TIMEOUT).unwrap();
    eventually("the markers are written", || topic.stable_end(0) == 4);

    let mut records = Vec::new();
    eventually("the group has no lag", || {
        let taken = live.cut(10, 1000).unwrap();
        live.commit(&taken);
        records.extend(taken.records);
        topic.group_offset(&topic.name, 0) == Offset::Offset(4)
    });
    assert_eq!((values(&records), live.backlog), (vec!["kept"], Some(0)));

    let mut bounded = Feeder::start(topic.spout().bounded());
    assert_eq!(values(&bounded.read_to_end().unwrap()), ["kept"]);
    assert_eq!(bounded.offset(&topic.name, 0), Some(4));
}

#[test]
fn a_bounded_run_ends_at_an_open_transaction() {
    let topic = Topic::new(1);
    topic.write(0, ["before"]);
    let aborted = in_transaction(&topic, "a", "aborted");
    let open = in_transaction(&topic, "b", "open");
    aborted.abort_transaction(TIMEOUT).unwrap();
    eventually("the marker is written", || topic.stable_end(0) == 2);

    let mut feeder = Feeder::start(topic.spout().bounded());
    assert_eq!(values(&feeder.read_to_end().unwrap()), ["before"]);
    open.commit_transaction(TIMEOUT).unwrap();
    assert_eq!(values(&Feeder::open(topic.spout(), &feeder.stop()).unwrap().read(1)), ["open"]);
}

#[test]
fn the_group_gets_only_what_has_committed() {
    let topic = Topic::new(1);
    topic.write(0, 0..5);
    let mut feeder = Feeder::start(topic.spout());
    feeder.read(2);
    feeder.attempt(3, 1000);
    feeder.stop();
    eventually("the group has an offset", || topic.group_offset("leister.test.in", 0) == Offset::Offset(2));
}

#[test]
fn statuses_and_backlog_follow_the_reading() {
    let full = Topic::new(1);
    let empty = Topic::new(1);
    full.write(0, 10..20);
    let spout = || KafkaSpout::new(&BROKER.address, [&full.name, &empty.name]);
    let state = |feeder: &Feeder| {
        ([&full, &empty].map(|topic| feeder.statuses[&format!("{}-0", topic.name)]), feeder.backlog.unwrap())
    };
    let mut feeder = Feeder::start(spout());
    let taken = feeder.attempt(100, 5);
    assert_eq!((values(&taken.records), taken.next), (vec!["10", "11", "12"], Next::Now));
    assert_eq!(state(&feeder), ([PartitionStatus::Behind, PartitionStatus::CaughtUp], 7));
    feeder.read(7);
    assert!(feeder.cut(10, 1000).unwrap().moves.is_empty());
    assert_eq!(state(&feeder), ([PartitionStatus::CaughtUp; 2], 0));

    let mut feeder = Feeder::start(spout().bounded());
    feeder.read_to_end().unwrap();
    assert_eq!(state(&feeder), ([PartitionStatus::Ended; 2], 0));
}

#[test]
fn a_record_that_arrives_calls_the_waker() {
    struct Flag(AtomicBool);
    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let topic = Topic::new(1);
    let woken = Arc::new(Flag(false.into()));
    let mut spout = topic.spout();
    spout.open(&Open::new("test", "in", 0, &Positions::new(), &Waker::from(woken.clone()))).unwrap();
    for txid in 1..=2 {
        topic.write(0, [txid]);
        eventually("the waker leads to the record", || {
            let mut batch = Batch::new(txid, Default::default(), 10, 1000);
            if woken.0.swap(false, Ordering::Relaxed) {
                spout.next_batch(&mut batch).unwrap();
            }
            !batch.into_cut().pieces.is_empty()
        });
    }
}
