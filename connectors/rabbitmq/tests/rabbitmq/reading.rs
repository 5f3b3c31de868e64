use std::io::Write;
use std::time::SystemTime;

use harness::eventually;
use harness::sinks::assert_fails;
use leister::ErrorKind;
use leister::spout::{Next, Positions, Spout, StartAt};
use leister::testing::check_spout;
use leister::time::Timestamp;
use leister_formats::Format;
use leister_rabbitmq::{RabbitRecord, RabbitStreamSpout};
use test_rabbitmq::{AMQPValue, Bare, BasicProperties, FieldTable};

use crate::support::{Feeder, RABBIT, body, name, numbers, patient, spout, stream, texts};

#[test]
fn the_stream_spout_conforms() {
    let streams = [(); 3].map(|()| stream());
    streams[0].write(0..7);
    RABBIT.bare(&streams[0].name).store_offset("another", 3);
    streams[0].write(7..12);
    RABBIT
        .bare(&streams[1].name)
        .publish("", &Vec::from_iter(texts(12..30).iter().map(|it| Bare::message(it.as_bytes()))));
    let make = || RabbitStreamSpout::new(patient(RABBIT.stream_url()), streams.iter().map(|it| &it.name));
    check_spout(make, body, texts(0..30)).unwrap();
    check_spout(|| make().decode(Format::json()).bounded().transactional(), |number: u32| number, 0..30)
        .unwrap();
}

#[test]
fn a_record_has_what_its_publisher_gave_it_in_a_stream_and_in_a_queue() {
    let mut headers = FieldTable::default();
    headers.insert("flag".into(), AMQPValue::Boolean(true));
    headers.insert("nested".into(), AMQPValue::FieldTable(FieldTable::default()));
    headers.insert("number".into(), AMQPValue::LongInt(-300));
    headers.insert("text".into(), AMQPValue::LongString("é".into()));
    let properties = BasicProperties::default()
        .with_message_id("id".into())
        .with_correlation_id("cause".into())
        .with_content_type("text/plain".into())
        .with_timestamp(7)
        .with_headers(headers);
    let (stream, queue) = (stream(), RABBIT.declare(&name(), "classic", &[]));
    [&stream, &queue].iter().for_each(|it| it.write_with(&properties, ["a"]));

    let from_stream = Feeder::start(spout(&stream)).read(1).unwrap().remove(0);
    let from_queue = Feeder::start(crate::queues::spout(&queue)).read(1).unwrap().remove(0);
    for (record, name, offset) in [(from_stream, &*stream.name, Some(0)), (from_queue, &*queue.name, None)] {
        let RabbitRecord { message_id, correlation_id, content_type, routing_key, headers, .. } = &record;
        let properties =
            [message_id, correlation_id, content_type, routing_key].map(|it| it.as_deref().unwrap());
        assert_eq!(properties, ["id", "cause", "text/plain", name]);
        let headers: Vec<_> =
            headers.iter().map(|it| (&*it.name, str::from_utf8(&it.value).unwrap())).collect();
        assert_eq!(headers, [("flag", "true"), ("number", "-300"), ("text", "é")]);
        assert_eq!((&*record.source, record.offset, &*record.body), (name, offset, &b"a"[..]));
        assert_eq!(record.timestamp, Some(Timestamp::from_millis(7000)));
    }
}

#[test]
fn sub_batches_are_unpacked_and_what_cannot_be_read_is_rejected_at_its_offset() {
    let batch = |bodies: [&str; 2]| bodies.map(|body| Bare::message(body.as_bytes())).concat();
    let (plain, zipped) = (batch(["1", "2"]), batch(["3", "x"]));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), <_>::default());
    gzip.write_all(&zipped).unwrap();
    let entries = [
        Bare::sub_batch(0, 2, plain.len(), &plain),
        Bare::sub_batch(1, 2, zipped.len(), &gzip.finish().unwrap()),
        b"\0\0\0\x03raw".to_vec(),
        Bare::sub_batch(1, 2, 20, b"not gzip"),
        Bare::message(b"4"),
    ];
    let stream = stream();
    RABBIT.bare(&stream.name).publish("", &entries);

    let mut feeder = Feeder::start(spout(&stream).decode_records(Format::<u32>::json()).bounded());
    let read: Vec<_> =
        feeder.read_all().into_iter().map(|(record, number)| (record.offset.unwrap(), number)).collect();
    assert_eq!(read, [(0, 1), (1, 2), (2, 3), (7, 4)]);
    let rejected: Vec<_> = feeder.rejected.iter().map(|it| (it.line.unwrap(), &*it.tuple)).collect();
    assert_eq!(rejected, [(3, "x"), (4, "raw"), (5, ""), (6, "")]);
    assert!(feeder.rejected.iter().all(|it| it.source.as_ref() == Some(&stream.name)));
}

#[test]
fn a_start_and_a_bound_hold_through_a_retry_and_the_start_is_saved() {
    let stream = stream();
    stream.write(0..3);
    let mut latest = Feeder::start(numbers(&stream).start_at(StartAt::Latest));
    let mut bounded = Feeder::start(numbers(&stream).bounded());
    assert!(latest.ask(10).unwrap().is_empty());
    let saved = latest.positions.clone();
    stream.write(3..5);

    latest.reopen(0, &Positions::new()).unwrap();
    assert_eq!(latest.read(2).unwrap(), [3, 4]);
    bounded.reopen(0, &Positions::new()).unwrap();
    assert_eq!(bounded.read_all(), [0, 1, 2]);
    let restarted = Feeder::open(numbers(&stream).start_at(StartAt::Latest).bounded(), &saved);
    assert_eq!(restarted.unwrap().read_all(), [3, 4]);
}

#[test]
fn it_starts_at_a_time() {
    let stream = stream();
    let from = |millis| numbers(&stream).start_at(StartAt::Timestamp(Timestamp::from_millis(millis)));
    assert!(Feeder::start(from(0).bounded()).read_all().is_empty());
    stream.write([1]);
    let stored = Feeder::start(spout(&stream)).read(1).unwrap()[0].timestamp.unwrap();
    eventually("time has passed", || {
        Timestamp::from(SystemTime::now()).as_millis() > stored.as_millis() + 100
    });
    let mut ahead = Feeder::start(from(i64::MAX));
    stream.write([2]);
    assert_eq!(Feeder::start(from(-5).bounded()).read_all(), [1, 2]);
    assert_eq!(Feeder::start(from(stored.as_millis() + 1).bounded()).read_all(), [2]);
    assert_eq!(ahead.read(1).unwrap(), [2]);
}

#[test]
fn history_is_read_again_up_to_the_committed_position() {
    let stream = stream();
    stream.write(0..10);
    let mut feeder = Feeder::start(numbers(&stream));
    feeder.read(4).unwrap();
    let (end, mut history) = (feeder.positions.clone(), Vec::new());
    feeder.reopen(0, &Positions::new()).unwrap();
    eventually("the history has ended", || {
        let mut batch = feeder.batch(3);
        let next = feeder.spout.reread_batch(&end, &mut batch).unwrap();
        history.extend(feeder.take(batch.into_cut()));
        next == Next::Done
    });
    assert_eq!(history, [0, 1, 2, 3]);
}

#[test]
fn lag_is_measured_while_the_spout_is_not_asked() {
    let stream = stream();
    stream.write(0..10);
    let spout = numbers(&stream);
    let mut gauge = spout.lag_gauge().unwrap();
    let mut feeder = Feeder::start(spout);
    feeder.read(4).unwrap();
    assert_eq!(feeder.backlog, Some(6));
    stream.write(10..15);
    eventually("the lag has grown", || gauge.backlog() == Some(11));
}

#[test]
fn a_backlog_is_not_taken_into_memory() {
    // With so many streams, each may read ahead by 2 MiB, and by twice that at worst.
    let streams = [(); 16].map(|()| stream());
    let message = Bare::message(&[b'x'; 500_000]);
    (0..40).for_each(|_| RABBIT.bare(&streams[0].name).publish("", std::slice::from_ref(&message)));
    let spout = RabbitStreamSpout::new(patient(RABBIT.stream_url()), streams.iter().map(|it| &it.name));
    let mut gauge = spout.lag_gauge().unwrap();
    let mut feeder = Feeder::start(spout);
    streams[0].write(["last"]);
    eventually("the broker has told of the last message", || gauge.backlog() == Some(41));

    // Once the stream is gone, the spout can only give what it holds.
    streams[0].delete();
    eventually("the spout has noticed", || gauge.backlog().is_none());
    let held = std::iter::from_fn(|| feeder.ask(1).ok()).flatten().count();
    assert!((1..10).contains(&held), "{held}");
    assert_fails(feeder.ask(1), ErrorKind::Unavailable, &[&streams[0].name]);
}

#[test]
fn messages_larger_than_the_read_ahead_or_a_frame_are_read() {
    let stream = stream();
    stream.write((0..7).map(|digit| digit.to_string().repeat(12 << 20)));
    let mut feeder = Feeder::start(spout(&stream).bounded());
    let read: Vec<_> =
        feeder.read_all().iter().map(|record| (record.body[0] - b'0', record.body.len())).collect();
    assert_eq!(read, Vec::from_iter((0..7).map(|digit| (digit, 12 << 20))));
    stream.delete();
}
