use leister::spout::{Positions, StartAt};

use crate::cluster::{Topic, config, send};
use crate::feeder::{Feeder, values};

#[test]
fn latest_is_saved_as_a_number_for_a_partition_that_stays_empty() {
    let topic = Topic::new(2);
    topic.write(0, ["old"]);
    let spout = || topic.spout().start_at(StartAt::Latest);
    let mut feeder = Feeder::start(spout());
    let first = feeder.cut(10, 1000).unwrap();
    feeder.commit(&first);
    assert_eq!([0, 1].map(|index| feeder.offset(&topic.name, index)), [Some(1), Some(0)]);

    let positions = feeder.stop();
    topic.write(1, ["new"]);
    assert_eq!(values(&Feeder::open(spout().bounded(), &positions).unwrap().read_to_end().unwrap()), ["new"]);
}

#[test]
fn a_retry_moves_neither_the_start_nor_the_end() {
    let topic = Topic::new(1);
    topic.write(0, ["old"]);
    let mut latest = Feeder::start(topic.spout().start_at(StartAt::Latest));
    let mut bounded = Feeder::start(topic.spout().bounded());
    topic.write(0, ["new"]);
    latest.recover().unwrap();
    bounded.recover().unwrap();
    assert_eq!(values(&latest.read(1)), ["new"]);
    assert_eq!(values(&bounded.read_to_end().unwrap()), ["old"]);
}

#[test]
fn a_time_picks_the_first_record_at_or_after_it() {
    let topic = Topic::new(2);
    let record = |partition, value, time| topic.record(partition).payload(value).timestamp(time);
    send(
        &config().create().unwrap(),
        [record(0, "a", 100), record(0, "b", 200), record(0, "c", 300), record(1, "d", 199)],
    );
    let mut feeder = Feeder::start(
        topic.spout().start_at(StartAt::Timestamp(leister::time::Timestamp::from_millis(200))).bounded(),
    );
    assert_eq!(values(&feeder.read_to_end().unwrap()), ["b", "c"]);
    assert_eq!(feeder.offset(&topic.name, 1), Some(1));
}

#[test]
fn an_added_partition_is_read_from_its_first_record() {
    let topic = Topic::new(1);
    let spout = || topic.spout().start_at(StartAt::Latest);
    let mut feeder = Feeder::start(spout());
    topic.grow_to(2);
    topic.write(1, ["while running"]);
    assert_eq!(values(&feeder.read(1)), ["while running"]);

    let positions = feeder.stop();
    topic.grow_to(3);
    topic.write(2, ["while stopped"]);
    let mut feeder = Feeder::open(spout().bounded(), &positions).unwrap();
    assert_eq!(values(&feeder.read_to_end().unwrap()), ["while stopped"]);
}

#[test]
fn a_position_without_a_leader_epoch_is_resumed_and_given_one() {
    let topic = Topic::new(1);
    let mut positions = Positions::new();
    let name = format!("{}-0", topic.name);
    topic.write(0, 0..3);
    positions.set(&name, &serde_json::json!({"offset": 3})).unwrap();
    let mut feeder = Feeder::open(topic.spout().bounded(), &positions).unwrap();
    assert_eq!(feeder.read_to_end().unwrap(), []);
    let saved: serde_json::Value = feeder.stop().get(&name).unwrap().unwrap();
    assert_eq!((saved["offset"].as_i64(), saved["leader_epoch"].as_i64()), (Some(3), Some(0)));

    topic.write(0, ["new"]);
    assert_eq!(values(&Feeder::open(topic.spout(), &positions).unwrap().read(1)), ["new"]);
}
