//! When files show, and what it takes to write them.

use std::time::Duration;

use harness::eventually;
use harness::sinks::Log;
use leister_lake::ObjectSink;

use crate::attempt::Attempt;
use crate::memory::Client;
use crate::{assert_tidy, files, numbers};

#[test]
fn a_hot_partition_rolls_by_size_while_a_cold_one_waits_for_its_time() {
    let (client, mut log) = (Client::default(), Log::new());
    let place = client.place();
    let sink = ObjectSink::json_lines(client.place()).partition_by("hot", |&row: &u64| row >= 1000);
    let mut job = Attempt::start(sink.roll_at_bytes(500), &mut log).unwrap();
    for batch in 0..45 {
        job.write(&mut log, (1000 + 10 * batch..).take(10).chain([batch]).collect()).unwrap();
    }
    let mut wait_for = |job: &mut Attempt<u64>, rows| {
        eventually("the rows show", || {
            job.write(&mut log, Vec::new()).unwrap();
            numbers(&place).len() >= rows
        });
        Vec::from_iter(
            files(&place).iter().map(|(path, text)| (path.starts_with("hot=true/"), text.lines().count())),
        )
    };
    job.clock = job.clock + Duration::from_millis(59_999);
    assert_eq!(wait_for(&mut job, 400), [(true, 100); 4]);
    job.clock = job.clock + Duration::from_millis(1);
    assert_eq!(wait_for(&mut job, 495), [&[(false, 45)][..], &[(true, 100); 4], &[(true, 50)]].concat());
    assert_tidy(&place);
}

#[test]
fn thousands_of_partitions_take_one_object_and_one_read_for_each_batch() {
    let (client, mut log) = (Client::default(), Log::new());
    let sink = ObjectSink::json_lines(client.place()).partition_by("key", |row: &u64| row % 3000);
    let mut job = Attempt::start(sink, &mut log).unwrap();
    for batch in 0..10 {
        job.write(&mut log, (3000 * batch..).take(3000).collect()).unwrap();
    }
    assert_eq!(client.bucket.lock().objects.len(), 10 + 1);
    client.bucket.lock().reads = 0;
    job.clock = job.clock + Duration::from_secs(60);
    eventually("the files show", || {
        job.write(&mut log, Vec::new()).unwrap();
        client.bucket.lock().shown.len() == 3000
    });
    assert_eq!(client.bucket.lock().reads, 10);

    // These are left to the recovery, which has to read a long index.
    job.write(&mut log, (30_000..33_000).collect()).unwrap();
    Attempt::start(ObjectSink::<u64>::json_lines(client.place()), &mut log).unwrap();
    assert_eq!(numbers(&client.place()), Vec::from_iter(0..33_000));
}

#[test]
fn a_large_file_is_streamed_in_order() {
    let (client, mut log) = (Client::default(), Log::new());
    let format = leister::format::WriteFormat::json_lines();
    let sink = ObjectSink::new(client.place(), format).encode_with(|_, rows: &[&u8], _| {
        Ok(leister_formats::Encoded {
            header: b"head".to_vec(),
            rows: vec![*rows[0]; 1 << 20],
            widened: false,
        })
    });
    let mut job = Attempt::start(sink, &mut log).unwrap();
    (0..40).for_each(|byte| job.write(&mut log, vec![byte]).unwrap());
    job.stop(&mut log);
    let bucket = client.bucket.lock();
    let [(_, bytes, _)] = &bucket.shown[..] else { panic!("{} files", bucket.shown.len()) };
    assert_eq!((&bytes[..4], bytes.len()), (&b"head"[..], 4 + (40 << 20)));
    assert!(bytes[4..].chunks(1 << 20).zip(0..).all(|(piece, byte)| piece == vec![byte; 1 << 20]));
    assert_eq!(bucket.largest_read, 1 << 20);
}
