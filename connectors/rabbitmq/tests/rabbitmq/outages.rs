//! What disturbs a whole broker, so it has one of its own.

use std::fs::File;
use std::time::Duration;

use harness::eventually;
use harness::sinks::{Log, assert_fails};
use leister::ErrorKind;
use leister::metrics::Status;
use leister_formats::Format;
use leister_rabbitmq::{RabbitMq, RabbitQueueSpout, RabbitSink, RabbitStreamSpout};
use test_rabbitmq::Rabbit;

use crate::support::{Copier, Feeder, patient, texts};

#[test]
fn a_full_disk_a_crash_and_a_power_loss_of_the_broker() {
    let mut rabbit = Rabbit::start();
    blocks_publishers(&rabbit);

    let broker = patient(rabbit.stream_url());
    let [input, copy, queue_copy, _, cut] =
        ["in", "copy", "drain", "bad", "cut"].map(|name| rabbit.stream(name));
    let queue = rabbit.declare("queue", "classic", &[]);
    let data = [(); 2].map(|()| tempfile::tempdir().unwrap());
    rabbit.stream("other");

    // A power loss will take the second and third commit.
    let (mut log, mut sink) = (Log::new(), RabbitSink::json(broker.clone(), &cut.name));
    log.recover(&mut sink).unwrap();
    log.write(&mut sink, vec![1]).unwrap();
    let segment = rabbit.segments(&cut.name).remove(0);
    let synced = segment.metadata().unwrap().len();
    log.write(&mut sink, vec![2]).unwrap();
    let mut one_commit_later = log.clone();
    log.write(&mut sink, vec![3]).unwrap();
    let cut_spout =
        || RabbitStreamSpout::new(broker.clone(), [&cut.name]).decode(Format::<u32>::json()).bounded();
    let mut feeder = Feeder::start(cut_spout());
    assert_eq!(feeder.read_all(), [1, 2, 3]);

    [&input, &queue].iter().for_each(|it| it.write(0..2000));
    let from_stream = RabbitStreamSpout::new(broker.clone(), [&input.name]).decode(Format::json());
    let from_queue = RabbitQueueSpout::new(patient(rabbit.amqp_url()), &queue.name).decode(Format::json());
    let jobs = [
        Copier::start(from_stream, &broker, [&copy.name, "bad"], data[0].path()),
        Copier::start(from_queue, &broker, [&queue_copy.name, "other"], data[1].path()),
    ];
    eventually("they are under way", || jobs.iter().all(|job| job.counted() >= Some(100)));
    rabbit.crash();
    eventually("they show as failing", || {
        jobs.iter().all(|job| job.running.client().status() == Status::Failing)
    });
    File::options().write(true).open(segment).unwrap().set_len(synced).unwrap();
    rabbit.resume();

    eventually("they run again", || jobs.iter().all(|job| job.running.client().status() == Status::Running));
    let all = || RabbitStreamSpout::new(broker.clone(), ["in", "copy", "drain", "cut"]);
    eventually("the streams have leaders", || Feeder::open(all(), &<_>::default()).is_ok());
    [&input, &queue].iter().for_each(|it| it.write(2000..2100));
    eventually("the stream is counted", || jobs[0].counted() >= Some(2100));
    eventually("the queue is copied", || queue_copy.bodies().contains(&"2099".to_owned()));
    assert_eq!(jobs[0].counted(), Some(2100));
    jobs.into_iter().for_each(|job| job.running.shutdown().unwrap());
    assert_eq!(copy.bodies(), texts(0..2100));
    let copied = std::collections::BTreeSet::from_iter(queue_copy.bodies());
    assert_eq!(copied, texts(0..2100).into_iter().collect());

    assert_fails(log.recover(&mut sink), ErrorKind::Corrupt, &["lost rows", "up to batch 2"]);
    assert_fails(Feeder::open(cut_spout(), &feeder.positions), ErrorKind::Input, &["cut back"]);
    // The last commit's rows are still in the outbox.
    one_commit_later.recover(&mut sink).unwrap();
    one_commit_later.write(&mut sink, vec![4]).unwrap();
    assert_fails(Feeder::open(cut_spout(), &feeder.positions), ErrorKind::Input, &["cut back"]);
    assert_eq!(Feeder::open(cut_spout().skip_lost_offsets(), &feeder.positions).unwrap().read_all(), [2, 4]);
    assert_eq!(cut.bodies(), texts([1, 2, 4]));
}

fn blocks_publishers(rabbit: &Rabbit) {
    let (stream, mut log) = (rabbit.stream("blocked"), Log::new());
    let mut sink =
        RabbitSink::json(RabbitMq::new(rabbit.stream_url()).timeout(Duration::from_secs(2)), &stream.name);
    eventually("the sink has started", || log.recover(&mut sink).is_ok());
    rabbit.control(&["set_disk_free_limit", "1000000GB"]);
    let (mut rows, mut written) = (0, Ok(()));
    eventually("the sink is blocked", || {
        written = log.write(&mut sink, vec![rows]);
        rows += 1;
        written.is_err()
    });
    assert_fails(written, ErrorKind::Unavailable, &["disk space"]);
    assert_fails(log.recover(&mut sink), ErrorKind::Unavailable, &[]);
    rabbit.control(&["set_disk_free_limit", "1MB"]);
    eventually("the sink has recovered", || log.recover(&mut sink).is_ok());
    assert_eq!(stream.bodies(), texts(0..rows));
}
