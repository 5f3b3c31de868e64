//! Tombstones for changes, and filling a state from a topic's history.

use harness::sinks::Log;
use leister::Change::{Insert, Retract};
use leister::prelude::*;
use leister::sink::KafkaSink;
use leister::store::MemoryStore;
use rdkafka::Message;

use crate::broker::BROKER;
use crate::cluster::Topic;

#[test]
fn only_a_key_that_is_left_without_a_row_gets_a_tombstone() {
    let topic = Topic::new(1);
    let mut log = Log::new();
    let new_sink = || KafkaSink::json_changes(&BROKER.address, &topic.name, |row: &(&str, u8)| row.0);
    let mut sink = new_sink();
    log.recover(&mut sink).unwrap();
    log.write(&mut sink, vec![Insert(("c", 1)), Retract(("c", 1))]).unwrap();
    log.commit(&mut sink, vec![Insert(("a", 2)), Retract(("a", 1)), Retract(("b", 1))]).unwrap();
    log.recover(&mut new_sink()).unwrap();
    let mut sink = new_sink();
    log.recover(&mut sink).unwrap();
    log.write(&mut sink, vec![Retract(("a", 2))]).unwrap();

    let messages = topic.read(0, 3);
    let parts: Vec<_> = messages.iter().map(|message| (message.key().unwrap(), message.payload())).collect();
    assert_eq!(parts, [(&b"b"[..], None), (b"a", Some(&br#"["a",2]"#[..])), (b"a", None)]);
}

#[test]
fn a_new_state_is_filled_up_to_the_jobs_offsets() {
    let topic = Topic::new(3);
    let config = Config::new().store(MemoryStore::new()).workers(2).batch_records(7);
    let run = |names: &[&str]| {
        let topology = Topology::new("counts");
        let records = topology.fill_state("new").new_stream("in", topic.spout().bounded()).map(drop);
        let count = |name: &&str| records.clone().persistent_aggregate(name, Opaque::with_log(), Count);
        let states: Vec<_> = names.iter().map(count).collect();
        let running = topology.start(config.clone()).unwrap();
        running.client().drained().wait().unwrap();
        states.iter().map(|state| running.client().get(state, ()).wait().unwrap().value).collect::<Vec<_>>()
    };
    (0..2).for_each(|partition| topic.write(partition, 0..20));
    assert_eq!(run(&["old"]), [Some(40)]);
    (1..3).for_each(|partition| topic.write(partition, 0..5));
    assert_eq!(run(&["old", "new"]), [Some(50); 2]);
}
