//! Followers and elections, in a cluster of three brokers. The first is also the controller, and stays up.

use std::sync::LazyLock;

use harness::eventually;
use harness::free_address;
use harness::sinks::{Log, assert_fails};
use leister::sink::KafkaSink;
use leister::spout::{KafkaSpout, Positions, StartAt};
use leister::{Error, ErrorKind};
use parking_lot::{Mutex, MutexGuard};

use crate::cluster::Topic;
use crate::feeder::{Feeder, values};
use crate::node::Node;

static NODES: LazyLock<Mutex<[Node; 3]>> = LazyLock::new(|| {
    let controller = free_address();
    Mutex::new([1, 2, 3].map(|id| node(id, &controller)))
});

fn node(id: i32, controller: &str) -> Node {
    let address = free_address();
    let role = match id {
        1 => format!(
            "process.roles=broker,controller\nlisteners=PLAINTEXT://{address},CONTROLLER://{controller}"
        ),
        _ => format!("process.roles=broker\nlisteners=PLAINTEXT://{address}"),
    };
    // A follower learns the leader's end only when its fetch returns, so a long fetch keeps it behind.
    let properties = format!(
        "{role}
         controller.quorum.voters=1@{controller}
         advertised.listeners=PLAINTEXT://{address}
         broker.rack=rack-{id}
         replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector
         replica.fetch.wait.max.ms=2000
         transaction.state.log.num.partitions=1
         unclean.leader.election.interval.ms=1000
        "
    );
    let node = Node::new(id, &address, &properties);
    match id {
        1 => node.format_as_controller(&[]),
        _ => node.format_as_broker(id),
    }
    node
}

/// The cluster, with every broker up, for one test at a time.
fn reserve() -> MutexGuard<'static, [Node; 3]> {
    let nodes = NODES.lock();
    for node in nodes.iter() {
        node.start();
        node.thaw();
    }
    nodes.iter().for_each(|node| node.wait_until_it_knows(3));
    nodes
}

fn numbered(prefix: &str, numbers: std::ops::Range<u32>) -> Vec<String> {
    numbers.map(|number| format!("{prefix}{number}")).collect()
}

/// Tries again while the cluster is unavailable, as the engine does.
fn retrying<T>(mut attempt: impl FnMut() -> anyhow::Result<T>) -> Result<T, Error> {
    let mut outcome = None;
    eventually("the cluster is available", || {
        let outcome = outcome.insert(attempt().map_err(Error::from));
        !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unavailable)
    });
    outcome.unwrap()
}

/// A bounded run: what it reads, and where it ends.
fn run(spout: impl Fn() -> KafkaSpout, from: &Positions) -> Result<(Vec<String>, Positions), Error> {
    retrying(|| {
        let mut feeder = Feeder::open(spout().bounded(), from)?;
        let records = feeder.read_to_end()?;
        Ok((values(&records).into_iter().map(String::from).collect(), feeder.stop()))
    })
}

#[test]
fn a_follower_that_is_behind_its_leader_loses_no_record() {
    let nodes = reserve();
    let topic = Topic::replicated(&nodes[0].address, &[1, 2, 3], &[]);
    let spout = || topic.spout().property("client.rack", "rack-3");
    let mut positions = Positions::new();
    for round in 0..3 {
        let written = numbered("", round * 10..round * 10 + 10);
        topic.write(0, &written);
        let mut endless = Feeder::open(spout(), &positions).unwrap();
        let (read, end) = run(spout, &positions).unwrap();
        assert_eq!(read, written);
        assert_eq!(values(&endless.read(10)), written);
        positions = end;
    }
}

#[test]
fn a_clean_election_loses_and_repeats_nothing() {
    let nodes = reserve();
    let topic = Topic::replicated(&nodes[0].address, &[2, 3, 1], &[]);
    let mut log = Log::new();
    let mut sink = KafkaSink::json(&nodes[0].address, &topic.name);
    retrying(|| log.recover(&mut sink)).unwrap();
    log.write(&mut sink, (0..10).collect()).unwrap();
    let mut running = Feeder::start(topic.spout());
    let mut read = running.read(10);
    let before = running.positions.clone();
    log.commit(&mut sink, (10..20).collect()).unwrap();

    nodes[1].kill();
    retrying(|| log.publish(&mut sink).or_else(|_| log.recover(&mut sink))).unwrap();
    eventually("the rest is read", || {
        match running.cut(100, 1 << 20) {
            Ok(taken) => {
                running.commit(&taken);
                read.extend(taken.records);
            }
            Err(error) => {
                assert_fails(Err::<(), _>(error), ErrorKind::Unavailable, &[]);
                retrying(|| running.recover()).unwrap();
            }
        }
        read.len() >= 20
    });
    assert_eq!(values(&read), numbered("", 0..20));
    assert_eq!(run(|| topic.spout(), &before).unwrap().0, numbered("", 10..20));
}

#[test]
fn an_unclean_election_is_noticed_though_the_partition_has_grown_past_the_offset() {
    let nodes = reserve();
    let [controller, leader, follower] = &*nodes;
    let topic =
        Topic::replicated(&controller.address, &[2, 3], &[("unclean.leader.election.enable", "true")]);
    let spout = || topic.spout();
    let name = format!("{}-0", topic.name);
    topic.write(0, numbered("old", 0..100));
    let (_, at_100) = run(spout, &Positions::new()).unwrap();

    follower.freeze();
    eventually("the follower is out of sync", || topic.in_sync_replicas() == [2]);
    topic.write(0, numbered("old", 100..200));
    let (_, at_200) = run(spout, &at_100).unwrap();
    let (_, started_at_200) = run(|| spout().start_at(StartAt::Latest), &Positions::new()).unwrap();
    let uncommitted = Feeder::open(spout().transactional(), &at_100).unwrap().attempt(100, 1 << 20);
    let mut running = Feeder::open(spout(), &at_100).unwrap();
    running.read(100);

    leader.kill();
    follower.thaw();
    eventually("the follower leads", || topic.in_sync_replicas() == [3]);
    let new = numbered("new", 100..250);
    topic.write(0, &new);

    let words = [&*name, "offset 200", "cut back to 100", "skip_lost_offsets"];
    assert_fails(run(spout, &at_200), ErrorKind::Input, &words);
    assert_fails(run(spout, &started_at_200), ErrorKind::Input, &words);
    assert_fails(run(|| spout().property("client.rack", "rack-3"), &at_200), ErrorKind::Input, &words);
    let outcome = running.read_to_end().map_err(Error::from).or_else(|error| match error.kind() {
        ErrorKind::Unavailable => retrying(|| running.recover().map(|()| Vec::new())),
        _ => Err(error),
    });
    assert_fails(outcome, ErrorKind::Input, &words);

    let (read, at_250) = run(|| spout().skip_lost_offsets(), &at_200).unwrap();
    assert_eq!(read, new);
    assert_eq!(run(spout, &at_250).unwrap().0, [""; 0]);
    // The new leader has all that was read before this position.
    assert_eq!(run(spout, &at_100).unwrap().0, new);

    // The batch's offsets hold as many records as they did, but others.
    let mut strict = Feeder::open(spout().transactional(), &at_100).unwrap();
    assert_fails(strict.repeat(&uncommitted.moves), ErrorKind::Input, &["cannot be repeated", &name]);
    let mut skipping = Feeder::open(spout().transactional().skip_lost_offsets().bounded(), &at_100).unwrap();
    let again = skipping.repeat(&uncommitted.moves).unwrap();
    skipping.commit(&again);
    assert_eq!(values(&[again.records, skipping.read_to_end().unwrap()].concat()), new);
}
