use harness::proxy::{Fault, Proxy};
use harness::sinks::{Log, assert_fails};
use leister::ErrorKind;
use leister::sink::CommitId;
use leister::time::Timestamp;
use leister_rabbitmq::{RabbitMessage, RabbitSink};
use test_rabbitmq::{AMQPValue, Queue};

use crate::support::{RABBIT, patient, roll, short_stream, stream, texts};

fn sink(stream: &Queue) -> RabbitSink<u32> {
    RabbitSink::json(patient(RABBIT.stream_url()), &stream.name)
}

fn restart(log: &mut Log, stream: &Queue) -> anyhow::Result<RabbitSink<u32>> {
    let mut sink = sink(stream);
    log.recover(&mut sink).map(|()| sink)
}

/// It has published the row 1.
fn started() -> (Queue, Log, RabbitSink<u32>) {
    let (stream, mut log) = (stream(), Log::new());
    let mut sink = restart(&mut log, &stream).unwrap();
    log.write(&mut sink, vec![1]).unwrap();
    (stream, log, sink)
}

fn through(proxy: &Proxy, stream: &Queue) -> RabbitSink<u32> {
    RabbitSink::json(patient(format!("rabbitmq-stream://127.0.0.1:{}", proxy.port)), &stream.name)
}

#[test]
fn rows_show_after_their_commit_and_once_wherever_it_crashes() {
    let (stream, mut log, mut sink) = started();
    log.stage(&mut sink, vec![97, 98, 99]).unwrap();
    let mut sink = restart(&mut log, &stream).unwrap();
    log.commit(&mut sink, vec![2, 3]).unwrap();
    assert_eq!(stream.bodies(), ["1"]);
    restart(&mut log, &stream).unwrap();
    let mut sink = restart(&mut log, &stream).unwrap();
    log.write(&mut sink, vec![]).unwrap();
    log.write(&mut sink, vec![4]).unwrap();
    restart(&mut log, &stream).unwrap();
    assert_eq!(stream.bodies(), texts(1..=4));
}

#[test]
fn a_commit_that_was_cut_off_is_completed() {
    let (stream, mut log, proxy) = (stream(), Log::new(), Proxy::to(RABBIT.server.port));
    let mut sink = through(&proxy, &stream);
    log.recover(&mut sink).unwrap();
    // Some frames come before it.
    proxy.arm("15000", Fault::CutBefore);
    assert_fails(log.write(&mut sink, (0..20_000).collect()), ErrorKind::Unavailable, &[&stream.name]);
    assert_fails(log.stage(&mut sink, vec![7]), ErrorKind::Unavailable, &["not connected"]);
    log.recover(&mut sink).unwrap();
    assert_eq!(stream.bodies(), texts(0..20_000));
}

#[test]
fn a_frozen_older_run_adds_nothing_when_it_thaws() {
    let (stream, mut old_log, proxy) = (stream(), Log::new(), Proxy::to(RABBIT.server.port));
    let mut old = through(&proxy, &stream);
    old_log.recover(&mut old).unwrap();
    old_log.commit(&mut old, vec![1, 22222, 3]).unwrap();
    proxy.arm("22222", Fault::Freeze);
    std::thread::scope(|scope| {
        let frozen = scope.spawn(|| old_log.publish(&mut old));
        proxy.wait_until_struck();
        let mut log = Log { epoch: 5, ..old_log.clone() };
        let mut new = restart(&mut log, &stream).unwrap();
        log.write(&mut new, vec![4]).unwrap();
        proxy.thaw();
        frozen.join().unwrap().unwrap();
        log.write(&mut new, vec![5]).unwrap();
    });
    assert_eq!(stream.bodies(), texts([1, 22222, 3, 4, 5]));
}

#[test]
fn a_log_that_has_gone_back_is_refused_until_it_is_declared_restored() {
    let (stream, mut log, mut sink) = started();
    let mut backup = log.clone();
    log.write(&mut sink, vec![2]).unwrap();
    log.write(&mut sink, vec![3]).unwrap();
    assert_fails(restart(&mut backup, &stream), ErrorKind::Mismatch, &["batch 3", "committed 1"]);

    backup.restored = true;
    let mut sink = restart(&mut backup, &stream).unwrap();
    backup.write(&mut sink, vec![]).unwrap();
    let mut sink = restart(&mut backup, &stream).unwrap();
    backup.write(&mut sink, vec![2, 3, 4]).unwrap();
    restart(&mut backup, &stream).unwrap();
    assert_eq!(stream.bodies(), texts([1, 2, 3, 2, 3, 4]));
}

#[test]
fn another_log_needs_another_name_unless_the_first_has_published_nothing() {
    let stream = stream();
    restart(&mut Log { id: 6, ..Log::new() }, &stream).unwrap();
    let mut log = Log::new();
    let mut first = restart(&mut log, &stream).unwrap();
    log.write(&mut first, vec![1]).unwrap();
    let mut other = Log { id: u64::MAX, ..Log::new() };
    assert_fails(restart(&mut other, &stream), ErrorKind::Mismatch, &["another batch log", "producer_name"]);
    let mut second = sink(&stream).producer_name("second");
    other.recover(&mut second).unwrap();
    other.write(&mut second, vec![2]).unwrap();
    assert_eq!(stream.bodies(), texts([1, 2]));
}

#[test]
fn a_new_name_after_a_crash_repeats_nothing() {
    let (stream, mut log, _) = started();
    let mut renamed = sink(&stream).producer_name("renamed");
    log.recover(&mut renamed).unwrap();
    log.write(&mut renamed, vec![2]).unwrap();
    assert_eq!(stream.bodies(), texts([1, 2]));
}

#[test]
fn confirmed_rows_that_are_gone_stop_it_unless_they_may_be_skipped() {
    let (stream, mut log, mut running) = started();
    log.write(&mut running, vec![]).unwrap();
    stream.delete();
    assert_fails(log.write(&mut running, vec![2]), ErrorKind::Unavailable, &[&stream.name]);
    assert_fails(restart(&mut log, &stream), ErrorKind::Config, &["no such stream"]);
    let stream = RABBIT.stream(&stream.name);
    assert_fails(restart(&mut log, &stream), ErrorKind::Corrupt, &["up to batch 1", "skip_lost_rows"]);
    log.recover(&mut sink(&stream).skip_lost_rows()).unwrap();
    assert_eq!(stream.bodies(), ["2"]);
}

#[test]
fn it_remembers_its_rows_after_retention_has_dropped_them() {
    let (stream, mut log) = (short_stream(), Log::new());
    let mut sink = restart(&mut log, &stream).unwrap();
    log.write(&mut sink, vec![1]).unwrap();
    log.write(&mut sink, vec![2]).unwrap();
    roll(&stream, [8, 9]);
    restart(&mut log, &stream).unwrap();
    assert_fails(restart(&mut Log::new(), &stream), ErrorKind::Mismatch, &["batch 2"]);
}

#[test]
fn an_oversized_message_is_refused_before_the_commit() {
    let (stream, mut log) = (stream(), Log::new());
    let mut sink = RabbitSink::new(patient(RABBIT.stream_url()), &stream.name);
    log.recover(&mut sink).unwrap();
    let sized = |bytes| vec![RabbitMessage::new(vec![b'x'; bytes])];
    assert_fails(log.stage(&mut sink, sized(1_048_544)), ErrorKind::Input, &["1048551", "stream.frame_max"]);
    log.write(&mut sink, sized(1_048_543)).unwrap();
    assert_eq!(stream.bodies()[0].len(), 1_048_543);
}

#[test]
fn another_client_reads_the_properties_of_a_message() {
    let (stream, mut log) = (stream(), Log::new());
    let mut sink = RabbitSink::new(patient(RABBIT.stream_url()), &stream.name);
    log.recover(&mut sink).unwrap();
    let message =
        RabbitMessage::new("body").message_id("id").correlation_id("cause").content_type("text/plain");
    let message = message.timestamp(Timestamp::from_millis(7000)).header("region", "north");
    log.write(&mut sink, vec![message, RabbitMessage::new("").message_id("empty")]).unwrap();

    let [full, empty] = &stream.messages()[..] else { panic!() };
    let properties = &full.properties;
    let found = [properties.message_id(), properties.correlation_id(), properties.content_type()];
    assert_eq!(found.map(|it| it.as_ref().unwrap().as_str()), ["id", "cause", "text/plain"]);
    assert_eq!((&full.data[..], *properties.timestamp()), (&b"body"[..], Some(7)));
    assert_eq!(
        properties.headers().as_ref().unwrap().inner()["region"],
        AMQPValue::LongString("north".into())
    );
    assert_eq!((empty.data.len(), *empty.properties.timestamp()), (0, None));
}

#[test]
fn a_stored_outbox_is_published_once_under_the_name_and_ids_that_it_had() {
    const HEAD: &[u8] = b"\x01\0\x21leister.test.out.4000000000070000";
    const NO_EARLIER_ID: &[u8] = &[0; 8];
    const FIRST_ID: &[u8] = b"\0\0\0\0\x02\0\0\0";
    const NEXT_ID: &[u8] = b"\0\0\0\0\x03\0\0\0";
    // Its length, and a data section of one byte.
    const MESSAGE: &[u8] = b"\0\0\0\x09\0\x53\x75\xb0\0\0\0\x01";
    let stream = stream();
    let outbox = [HEAD, NO_EARLIER_ID, FIRST_ID, MESSAGE, b"1"].concat();
    let mut log = Log { epoch: 1, committed: CommitId::new(2, 1), outbox, ..Log::new() };
    restart(&mut log, &stream).unwrap();
    let mut sink = restart(&mut log, &stream).unwrap();
    log.write(&mut sink, vec![2]).unwrap();
    assert_eq!(log.outbox, [HEAD, FIRST_ID, NEXT_ID, MESSAGE, b"2"].concat());
    assert_eq!(stream.bodies(), ["1", "2"]);
}
