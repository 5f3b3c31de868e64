use harness::sinks::assert_fails;
use leister::ErrorKind;
use leister::spout::{KafkaRecord, KafkaSpout, Positions, StartAt};
use leister::testing::check_spout;

use crate::broker::BROKER;
use crate::cluster::Topic;
use crate::feeder::{Feeder, values};

fn conforms(options: fn(KafkaSpout) -> KafkaSpout) {
    let first = Topic::new(2);
    let second = Topic::new(2);
    first.write(0, 0..10);
    first.write(1, 10..14);
    second.write(1, 14..20);
    let make = || options(KafkaSpout::new(&BROKER.address, [&first.name, &second.name]));
    let value = |record: KafkaRecord| String::from_utf8(record.value.unwrap()).unwrap();
    check_spout(make, value, (0..20).map(|value| value.to_string())).unwrap();
}

#[test]
fn the_opaque_spout_conforms() {
    conforms(|spout| spout);
}

#[test]
fn the_transactional_spout_conforms() {
    conforms(KafkaSpout::transactional);
}

#[test]
fn the_bounded_spout_conforms() {
    conforms(|spout| spout.transactional().bounded());
}

#[test]
fn an_empty_batch_is_repeated_empty() {
    let topic = Topic::new(1);
    topic.write(0, 0..10);
    let spout = || topic.spout().transactional().start_at(StartAt::Latest);
    let original = Feeder::start(spout()).cut(10, 1000).unwrap();
    topic.write(0, ["later"]);

    let mut feeder = Feeder::start(spout());
    let again = feeder.repeat(&original.moves).unwrap();
    assert_eq!((&again.records, &again.moves), (&vec![], &original.moves));
    assert_eq!(values(&feeder.read(1)), ["later"]);
}

#[test]
fn a_batch_is_repeated_whole_when_that_takes_many_fetches() {
    let topic = Topic::new(1);
    (0..5).for_each(|part| topic.write(0, part * 100..(part + 1) * 100));
    let mut feeder = Feeder::start(topic.spout().transactional());
    let mut original = feeder.attempt(450, 1 << 20);
    while original.records.len() < 450 {
        feeder.recover().unwrap();
        original = feeder.attempt(450, 1 << 20);
    }

    let sipping = topic.spout().transactional().property("max.partition.fetch.bytes", "1");
    let mut feeder = Feeder::open(sipping, &feeder.stop()).unwrap();
    let again = feeder.repeat(&original.moves).unwrap();
    assert_eq!((&again.records, &again.moves), (&original.records, &original.moves));
    assert_eq!(values(&feeder.read(1)), ["450"]);
}

#[test]
fn a_batch_whose_records_are_gone_is_not_repeated_short() {
    let topic = Topic::new(1);
    topic.write(0, 0..5);
    let original = Feeder::start(topic.spout().transactional()).attempt(3, 1000);
    topic.delete_before(0, 1);
    let mut feeder = Feeder::open(topic.spout().transactional(), &Positions::new()).unwrap();
    assert_fails(feeder.repeat(&original.moves), ErrorKind::Input, &["cannot be repeated", "offsets 0 to"]);
}
