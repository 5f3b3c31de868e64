use harness::sinks::assert_fails;
use leister::spout::Positions;
use leister::{Error, ErrorKind};

use crate::cluster::Topic;
use crate::feeder::{Feeder, values};

fn read_two(topic: &Topic) -> Feeder {
    let mut feeder = Feeder::start(topic.spout());
    assert_eq!(values(&feeder.read(2)), ["0", "1"]);
    feeder
}

#[test]
fn records_lost_to_retention_are_named_and_skipped_only_on_request() {
    let topic = Topic::new(1);
    topic.write(0, 0..7);
    let positions = read_two(&topic).stop();
    topic.delete_before(0, 2);
    assert!(Feeder::open(topic.spout(), &positions).is_ok());

    topic.delete_before(0, 5);
    let words = [&format!("`{}-0`", topic.name), "offsets 2 to 4", "skip_lost_offsets"];
    assert_fails(Feeder::open(topic.spout(), &positions), ErrorKind::Input, &words);
    let mut skipping = Feeder::open(topic.spout().skip_lost_offsets().bounded(), &positions).unwrap();
    assert_eq!(values(&skipping.read_to_end().unwrap()), ["5", "6"]);
}

#[test]
fn retention_that_overtakes_a_running_spout_stops_it() {
    let topic = Topic::new(1);
    (0..8).for_each(|value| topic.write(0, [value]));
    // It fetches one record ahead, and no more.
    let slow =
        || topic.spout().property("queued.min.messages", "1").property("max.partition.fetch.bytes", "1");
    let mut strict = Feeder::start(slow());
    let mut skipping = Feeder::start(slow().skip_lost_offsets().bounded());
    strict.read(1);
    skipping.read(1);
    topic.delete_before(0, 7);
    assert_fails(strict.read_to_end(), ErrorKind::Input, &["lost offsets", "to 6"]);
    assert_eq!(values(&skipping.read_to_end().unwrap()).last(), Some(&"7"));
}

#[test]
fn a_topic_that_was_created_again_is_noticed_though_it_has_grown_past_the_offset() {
    let topic = Topic::new(1);
    topic.write(0, 0..2);
    let mut running = read_two(&topic);
    let positions = running.positions.clone();
    topic.delete();
    assert_fails(Feeder::open(topic.spout(), &positions), ErrorKind::Input, &[&topic.name, "deleted"]);

    topic.create(1, &[]);
    topic.write(0, ["a", "b", "c"]);
    let words = [&topic.name, "created again"];
    let outcome = running.read_to_end().map_err(Error::from).or_else(|error| match error.kind() {
        // A topic that vanishes in the middle of a look seems to be down, and the engine would recover.
        ErrorKind::Unavailable => running.recover().map(|()| Vec::new()).map_err(Error::from),
        _ => Err(error),
    });
    assert_fails(outcome, ErrorKind::Input, &words);
    assert_fails(Feeder::open(topic.spout(), &positions), ErrorKind::Input, &words);
    let mut skipping = Feeder::open(topic.spout().skip_lost_offsets().bounded(), &positions).unwrap();
    assert_eq!(values(&skipping.read_to_end().unwrap()), ["a", "b", "c"]);
    assert!(Feeder::open(topic.spout(), &skipping.stop()).is_ok());
}

#[test]
fn an_offset_past_the_end_is_refused() {
    let topic = Topic::new(1);
    let mut positions = Positions::new();
    topic.write(0, 0..2);
    positions.set(&format!("{}-0", topic.name), &serde_json::json!({"offset": 9})).unwrap();
    assert_fails(Feeder::open(topic.spout(), &positions), ErrorKind::Input, &["offset 9", "back to 2"]);
}
