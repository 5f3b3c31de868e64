use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use harness::eventually;
use harness::sinks::{child, child_argument};
use leister::metrics::Status;
use leister::prelude::*;
use leister::sink::KafkaSink;
use leister::spout::{KafkaRecord, KafkaSpout};
use leister::{Rejected, Running};
use rdkafka::{Message, Offset};

use crate::broker::BROKER;
use crate::cluster::Topic;

fn number(record: &KafkaRecord) -> anyhow::Result<u32> {
    Ok(str::from_utf8(record.value.as_deref().unwrap_or_default())?.parse()?)
}

/// Copies numbers from one topic to another and counts them. Anything else goes to a third topic.
fn start(spout: KafkaSpout, [brokers, good, bad]: [&str; 3], data: &Path) -> (Running, MapState<(), u64>) {
    let topology = Topology::new("copy");
    let (numbers, rejected) = topology.new_stream("in", spout).try_map(number);
    let count = numbers.clone().group_by(|_| ()).persistent_aggregate("count", Opaque::embedded(), Count);
    numbers.sink("good", KafkaSink::json(brokers, good));
    rejected.sink("bad", KafkaSink::json(brokers, bad));
    (topology.start(Config::new().data_dir(data).workers(2).batch_records(10)).unwrap(), count)
}

fn assert_holds_numbers_below(topic: &Topic, end: u32) {
    let expected: Vec<_> = (0..end).map(|number| number.to_string()).collect();
    topic.assert_holds(&expected.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn rows_and_dead_letters_show_once_and_in_order_through_kills() {
    if let Some(argument) = child_argument() {
        let [brokers, input, good, bad, data] = argument.splitn(5, ' ').collect::<Vec<_>>()[..] else {
            panic!()
        };
        let _running = start(KafkaSpout::new(brokers, [input]), [brokers, good, bad], Path::new(data));
        return std::thread::sleep(Duration::from_secs(300));
    }
    let [input, good, bad] = [1; 3].map(Topic::new);
    let data = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let argument =
        [&BROKER.address, &input.name, &good.name, &bad.name, data.path().to_str().unwrap()].join(" ");
    for round in 0..10 {
        input.write(0, (round * 199..(round + 1) * 199).map(|number| number.to_string()).chain(["x".into()]));
        let before = good.stable_end(0);
        let mut job = child(&argument).stdout(Stdio::null()).spawn().unwrap();
        eventually("rows come out", || {
            assert_eq!(job.try_wait().unwrap(), None);
            good.stable_end(0) > before + 100
        });
        std::thread::sleep(Duration::from_millis(random.u64(..60)));
        job.kill().unwrap();
        job.wait().unwrap();
    }

    let (running, count) =
        start(input.spout().bounded(), [&BROKER.address, &good.name, &bad.name], data.path());
    running.client().drained().wait().unwrap();
    assert_eq!(running.client().get(&count, ()).wait().unwrap().value, Some(1990));
    running.shutdown().unwrap();
    assert_holds_numbers_below(&good, 1990);
    let letters = bad
        .read(0, 10)
        .into_iter()
        .map(|message| serde_json::from_slice(message.payload().unwrap()).unwrap());
    let offsets: Vec<_> = letters.map(|letter: Rejected<KafkaRecord>| letter.tuple.offset).collect();
    assert_eq!(offsets, (199..2000).step_by(200).collect::<Vec<_>>());
    eventually("the group has no lag", || input.group_offset("leister.copy.in", 0) == Offset::Offset(2000));
}

#[test]
fn a_job_rides_out_a_broker_that_is_killed_in_mid_run() {
    let _alone = BROKER.reserve();
    let data = tempfile::tempdir().unwrap();
    let [input, good, bad] = [(); 3].map(|()| Topic::unmade());
    [&input, &good, &bad].into_iter().for_each(|topic| topic.create(1, &[]));
    input.write(0, 0..3000);
    let (running, count) = start(input.spout(), [&BROKER.address, &good.name, &bad.name], data.path());
    let counted = || running.client().get(&count, ()).wait().ok().and_then(|answer| answer.value);
    eventually("it is under way", || counted() >= Some(100));

    BROKER.outage(|| eventually("it shows as failing", || running.client().status() == Status::Failing));
    eventually("the broker leads its partitions", || running.client().status() == Status::Running);
    input.write(0, 3000..3100);
    eventually("all is counted", || counted() >= Some(3100));
    assert_eq!(counted(), Some(3100));
    running.shutdown().unwrap();
    assert_holds_numbers_below(&good, 3100);
}

#[test]
fn a_transactional_state_is_exact_when_a_batch_fails_after_it_was_written() {
    static FAILED: AtomicBool = AtomicBool::new(false);
    let input = Topic::new(3);
    let data = tempfile::tempdir().unwrap();
    let topology = Topology::new("sum");
    (0..3).for_each(|partition| input.write(partition, 1..=100));
    let numbers = topology
        .new_stream("in", input.spout().transactional().bounded())
        .map(|record| number(&record).unwrap());
    let counts =
        numbers.group_by(|number| *number).persistent_aggregate("counts", Transactional::embedded(), Count);
    let _ = counts.new_values_stream().try_each(|(_, count), _: &mut leister::Emitter<'_, ()>| {
        anyhow::ensure!(count < 2 || FAILED.swap(true, Ordering::Relaxed), "once");
        Ok(())
    });
    let config = Config::new().data_dir(data.path()).workers(2).batch_records(70).general_path(true);
    let running = topology.start(config).unwrap();
    running.client().drained().wait().unwrap();
    let mut found = running.client().scan(&counts).wait().unwrap().value;
    found.sort();
    assert_eq!(found, (1..=100).map(|number| (number, 3)).collect::<Vec<_>>());
    assert!(FAILED.load(Ordering::Relaxed));
}
