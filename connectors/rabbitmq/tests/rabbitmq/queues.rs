use std::task::Waker;

use harness::eventually;
use harness::sinks::assert_fails;
use leister::ErrorKind;
use leister::prelude::*;
use leister::spout::{Next, Open, Positions, Spout};
use leister::testing::check_spout;
use leister_formats::Format;
use leister_rabbitmq::RabbitQueueSpout;
use test_rabbitmq::Queue;

use crate::support::{Feeder, RABBIT, body, name, patient, texts};

pub fn spout(queue: &Queue) -> RabbitQueueSpout {
    RabbitQueueSpout::new(patient(RABBIT.amqp_url()), &queue.name)
}

pub fn numbers(queue: &Queue) -> RabbitQueueSpout<u32> {
    spout(queue).decode(Format::json())
}

fn filled(kind: &str, count: u32) -> Queue {
    let queue = RABBIT.declare(&name(), kind, &[]);
    queue.write(0..count);
    queue
}

#[test]
fn the_queue_spout_conforms() {
    check_spout(|| spout(&filled("classic", 30)).prefetch(7), body, texts(0..30)).unwrap();
    check_spout(|| numbers(&filled("quorum", 30)).bounded(), |number| number, 0..30).unwrap();
}

#[test]
fn only_what_has_committed_is_acknowledged() {
    let queue = filled("classic", 10);
    let mut feeder = Feeder::start(numbers(&queue));
    feeder.read(3).unwrap();
    let committed = feeder.txid;
    feeder.read(4).unwrap();
    feeder.commit(committed);
    drop(feeder);
    eventually("the rest is back", || queue.counts() == (7, 0));
    let rest = Feeder::start(spout(&queue).bounded()).read_all();
    assert!(rest[0].redelivered);
    assert_eq!(Vec::from_iter(rest.into_iter().map(body)), texts(3..10));
}

#[test]
fn retries_neither_lose_messages_nor_use_up_a_delivery_limit() {
    let queue = RABBIT.declare(&name(), "quorum", &[("x-delivery-limit", 1)]);
    queue.write(0..5);
    let mut feeder = Feeder::start(numbers(&queue));
    for _ in 0..4 {
        assert_eq!(feeder.read(5).unwrap(), [0, 1, 2, 3, 4]);
        feeder.reopen(0, &Positions::new()).unwrap();
    }
}

#[test]
fn a_commit_that_was_missed_is_acknowledged_in_recovery() {
    let queue = filled("classic", 5);
    let mut feeder = Feeder::start(numbers(&queue));
    feeder.read(3).unwrap();
    feeder.reopen(feeder.txid, &Positions::new()).unwrap();
    assert_eq!(feeder.read(2).unwrap(), [3, 4]);
}

#[test]
fn it_holds_no_more_than_its_prefetch_and_the_rest_is_lag() {
    let queue = filled("classic", 20);
    let spout = numbers(&queue).prefetch(5);
    let mut gauge = spout.lag_gauge().unwrap();
    let mut feeder = Feeder::start(spout);
    feeder.read(5).unwrap();
    queue.write(20..22);
    eventually("the lag has grown", || gauge.backlog() == Some(17));
    assert!(feeder.ask(10).unwrap().is_empty());
    feeder.commit(feeder.txid);
    assert_eq!(feeder.read(5).unwrap(), [5, 6, 7, 8, 9]);
}

#[test]
fn a_bounded_spout_ends_at_what_was_there_or_when_another_consumer_has_the_rest() {
    let queue = filled("classic", 3);
    let mut feeder = Feeder::start(numbers(&queue).bounded());
    queue.write(3..6);
    assert_eq!(feeder.read_all(), [0, 1, 2]);

    let queue = filled("classic", 3);
    let mut slow = Feeder::start(numbers(&queue).bounded().prefetch(1));
    assert_eq!(slow.read(1).unwrap(), [0]);
    let mut other = Feeder::start(numbers(&queue));
    assert_eq!(other.read(2).unwrap(), [1, 2]);
    slow.commit(1);
    assert!(slow.read_all().is_empty());
}

#[test]
fn one_process_of_a_cluster_reads_it() {
    let (queue, none) = (filled("classic", 3), Positions::new());
    let mut feeders = [0, 1].map(|process| {
        let mut feeder = Feeder::start(numbers(&queue));
        let mut context = Open::new("test", "in", 0, &none, Waker::noop());
        (context.process, context.processes) = (process, 2);
        feeder.spout.open(&context).unwrap();
        feeder
    });
    assert_eq!(queue.counts().1, 1);
    let mut read = Vec::new();
    eventually("all is read", || {
        feeders.iter_mut().for_each(|feeder| read.extend(feeder.ask(10).unwrap()));
        read.len() >= 3
    });
    assert_eq!(read, [0, 1, 2]);
    assert!(feeders.iter().all(|feeder| feeder.next == Next::WhenWoken));
}

#[test]
fn a_deleted_queue_is_an_error() {
    let queue = filled("classic", 0);
    let mut feeder = Feeder::start(numbers(&queue));
    queue.delete();
    assert!(feeder.read(1).is_err());
    assert_fails(feeder.reopen(0, &Positions::new()), ErrorKind::Config, &[&queue.name, "no such queue"]);
}

#[test]
fn a_state_behind_a_queue_is_refused_unless_it_may_be_inexact() {
    let topology = Topology::new("count");
    let numbers = topology.new_stream("in", RabbitQueueSpout::new(RABBIT.amqp_url(), "unread"));
    let _count = numbers.group_by(|_| ()).persistent_aggregate("count", Opaque::memory(), Count);
    assert_fails(topology.start(Config::new()), ErrorKind::Topology, &["accept_inexact"]);
}
