use harness::eventually;
use harness::sinks::{Log, assert_fails};
use leister::ErrorKind;
use leister::sink::KafkaSink;
use leister::spout::Positions;
use rdkafka::producer::Producer;

use crate::broker::BROKER;
use crate::cluster::{TIMEOUT, Topic, send};
use crate::feeder::{Feeder, values};

#[test]
fn a_broker_that_goes_down_is_unavailable_until_it_is_back() {
    let _alone = BROKER.reserve();
    let topic = Topic::unmade();
    let mut log = Log::new();
    let quiet = Topic::unmade();
    topic.create(1, &[]);
    quiet.create(1, &[]);
    quiet.write(0, ["before"]);
    let mut sink = KafkaSink::json(&BROKER.address, &topic.name);
    log.recover(&mut sink).unwrap();
    log.write(&mut sink, vec![1]).unwrap();
    let mut feeder = Feeder::start(topic.spout());
    feeder.read(1);

    BROKER.outage(|| {
        assert_fails(feeder.read_to_end(), ErrorKind::Unavailable, &[&BROKER.address]);
        assert_fails(feeder.recover(), ErrorKind::Unavailable, &[&BROKER.address]);
        assert_fails(log.write(&mut sink, vec![2]), ErrorKind::Unavailable, &[&BROKER.address]);
        assert_fails(log.recover(&mut sink), ErrorKind::Unavailable, &[&BROKER.address]);
    });
    eventually("both have recovered", || feeder.recover().and_then(|()| log.recover(&mut sink)).is_ok());
    assert_eq!(values(&feeder.read(1)), ["2"]);
    topic.assert_holds(&["1", "2"]);

    // The restart began a new leader epoch. A reader that has passed only aborted records in it has lost nothing.
    let aborted = quiet.transaction("");
    send(&aborted, [quiet.record(0).payload("aborted")]);
    aborted.abort_transaction(TIMEOUT).unwrap();
    eventually("the marker is written", || quiet.stable_end(0) == 3);
    quiet.write(0, ["after"]);
    let mut positions = Positions::new();
    positions
        .set(&format!("{}-0", quiet.name), &serde_json::json!({"offset": 3, "leader_epoch": 0}))
        .unwrap();
    assert_eq!(values(&Feeder::open(quiet.spout(), &positions).unwrap().read(1)), ["after"]);
}
