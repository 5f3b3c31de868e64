use std::time::Duration;

use leister::prelude::*;
use leister::{Client, Error, ErrorKind, Function, Pending, Running, Subscription};

use crate::support::*;

#[test]
fn typed_reads_carry_their_txid() {
    for workers in [1, 3] {
        let job = Counter::start(config().workers(workers));
        let empty = job.client.scan(&job.counts).wait().unwrap();
        assert_eq!((empty.value, empty.txid), (vec![], 0));

        let txid = job.push_all((0..50).chain([7, 7]));
        let many = job.client.get_many(&job.counts, [99, 7, 3, 7]).wait().unwrap();
        assert_eq!((many.value, many.txid), (vec![None, Some(3), Some(1), Some(3)], txid));
        assert_eq!(job.client.get_many(&job.counts, []).wait().unwrap().value, []);
        assert_eq!(job.table(), tally((0..50).chain([7, 7])));
    }
}

#[test]
fn a_stored_none_differs_from_an_absent_key() {
    let topology = Topology::new("options");
    let (spout, pusher) = PushSpout::<u64>::bounded(8);
    let (state, _) = topology.new_stream("keys", spout).group_by(|key| *key).persistent_each(
        "state",
        Opaque::memory(),
        |_, slot, _, _: &mut leister::Emitter<'_, ()>| _ = slot.set(None::<u8>),
    );
    let running = topology.start(config()).unwrap();
    let mut updates = running.client().subscribe(&state);
    updates.recv().unwrap();
    pusher.send(1).wait().unwrap();
    assert_eq!(running.client().get_many(&state, [1, 2]).wait().unwrap().value, [Some(None), None]);
    assert!(matches!(updates.recv(), Ok(leister::Update::Changes(new)) if new.value == [(1, Some(None))]));
}

#[test]
fn a_function_answers_by_type_and_by_name_and_fails_alone() {
    let topology = Topology::new("functions");
    let divide = topology.new_function("divide", |pair: Stream<(u32, u32)>| {
        pair.try_each(|(a, b), out| {
            anyhow::ensure!(b != 0, "division by zero");
            out.emit((a / b, a % b));
            Ok(())
        })
    });
    let running = topology.start(config()).unwrap();
    let client = running.client();
    assert_refused(client.call(&divide, (1, 0)).wait(), ErrorKind::Failed, "division by zero");
    assert_refused(running.execute("divide", "seven"), ErrorKind::Failed, "not the JSON expected");
    assert_refused(running.execute("divid", ""), ErrorKind::NotFound, "the functions are: divide");
    assert_eq!(client.call(&divide, (7, 2)).wait().unwrap().value, [(3, 1)]);
    assert_eq!(running.execute("divide", "[7, 2]").unwrap().value, "[[3,1]]");
}

#[test]
fn queries_past_their_limits_are_refused_and_later_ones_answered() {
    let topology = Topology::new("limits");
    let gate = Gate::default();
    let held = gate.clone();
    topology.new_drpc_stream("echo").peek(move |_| held.pass()).reply();
    let limits = config().query_timeout(Duration::from_millis(500)).max_queued_queries(1).max_reply_bytes(16);
    let running = topology.start(limits).unwrap();

    let [first, second] = ["a", "b"].map(|args| running.client().execute("echo", args));
    assert_refused(first.wait(), ErrorKind::Timeout, "deadline");
    assert!(matches!(second.wait().unwrap_err().kind(), ErrorKind::Overloaded | ErrorKind::Timeout));
    gate.open();
    eventually("a query is answered", || {
        running.execute("echo", "c").is_ok_and(|echo| echo.value == r#"[["c"]]"#)
    });
    eventually("a long reply is refused", || {
        running.execute("echo", &"c".repeat(20)).unwrap_err().to_string().contains("16")
    });
}

#[test]
fn a_state_of_another_topology_is_refused() {
    let one = Counter::start(config());
    let other = Counter::start(config());
    assert_refused(one.client.get(&other.counts, 1).wait(), ErrorKind::NotFound, "the topology that made it");
    assert_refused(one.client.subscribe(&other.counts).recv(), ErrorKind::NotFound, "not of this topology");
}

#[test]
fn handles_can_be_shared_between_threads() {
    fn shared<T: Send + Sync + 'static>() {}
    fn cloned<T: Send + Sync + Clone + 'static>() {}
    // A tuple need only be `Send`.
    type Tuple = std::cell::Cell<u8>;

    cloned::<(Topology, Config, Client, Error, leister::spout::Pusher<Tuple>)>();
    cloned::<(MapState<u64, Tuple>, Function<Tuple, Tuple>)>();
    shared::<(Running, Pending<Tuple>, Subscription<u64, Tuple>, PushSpout<Tuple>)>();
}
