use std::sync::Arc;
use std::time::Duration;

use leister::ErrorKind;
use leister::metrics::Status;
use leister::prelude::*;
use leister::store::MemoryStore;

use crate::support::*;

#[test]
fn the_folder_and_the_port_are_free_after_any_kind_of_stop_while_handles_live_on() {
    let dir = tempfile::tempdir().unwrap();
    let mut address = "127.0.0.1:0".to_owned();
    let mut handles = Vec::new();
    for round in 0..4 {
        let job = Counter::start(config().data_dir(dir.path()).http(&address));
        address = job.running.http_addr().unwrap().to_string();
        assert_eq!(job.get(1).unwrap_or(0), round);
        job.pusher.send(1);
        let Counter { running, client, pusher, counts } = job;
        let still_held = match round {
            0 => running.shutdown().map(|()| None).unwrap(),
            1 => client.stop().wait().map(|()| Some(running)).unwrap(),
            _ => {
                drop(running);
                None
            }
        };
        assert_refused(client.get(&counts, 1).wait(), ErrorKind::Stopped, "stopped");
        assert_refused(client.pause().wait(), ErrorKind::Stopped, "stopped");
        handles.push((still_held, client, pusher, counts));
    }
}

#[test]
fn a_start_that_nobody_awaits_stops_by_itself() {
    let topology = Topology::new("orphan");
    let (spout, pusher) = PushSpout::bounded(1);
    let gate = Gate::default();
    count(topology.new_stream("numbers", spout), "counts");
    let held = gate.clone();
    let store = Faulty::new(&MemoryStore::new(), move |apply| {
        held.pass();
        apply()
    });
    drop(topology.start_async(config().store(store)));
    gate.open();
    eventually("it has stopped", || pusher.send(1).wait().is_err());
}

#[test]
fn nothing_of_a_topology_is_kept_once_its_handles_are_gone() {
    let token = Arc::new(());
    let captured = token.clone();
    let job = Counter::with(config(), 8, move |_| _ = &captured);
    job.push_all([1]);
    job.client.subscribe(&job.counts).recv().unwrap();
    drop(job);
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
fn topologies_of_one_name_share_nothing() {
    let gate = Gate::default();
    let stalled = Counter::with(config(), 8, gate.for_tuples());
    let stopped = Counter::start(config());
    let busy = Counter::start(config().workers(3));
    let receipt = stalled.pusher.send(1);
    gate.wait_until_reached();
    stopped.push_all([2]);
    drop(stopped);
    busy.push_all([3, 3]);
    assert_eq!(busy.table(), tally([3, 3]));
    gate.open();
    receipt.wait().unwrap();
    assert_eq!(stalled.table(), tally([1]));
}

#[test]
fn waiting_ends_with_the_input_or_with_a_stop() {
    let Counter { running, client, pusher, .. } = Counter::start(config());
    pusher.send(1);
    drop(pusher);
    running.wait().unwrap();
    assert_eq!((client.status(), client.metrics().committed), (Status::Stopped, 1));

    let Counter { running, client, pusher: _open, .. } = Counter::start(config());
    let waiting = std::thread::spawn(|| running.wait());
    client.stop();
    waiting.join().unwrap().unwrap();
}

#[test]
fn a_standby_takes_over_after_a_clean_stop_and_then_answers() {
    let shared = config().store(MemoryStore::new());
    let first = Counter::start(shared.clone());
    let second = Counter::start(shared.standby(Duration::from_secs(3600)));
    let early = second.client.get(&second.counts, 1);
    first.push_all([1, 1]);
    assert_eq!((second.client.status(), early.is_ready()), (Status::Starting, false));
    drop(first);
    assert_eq!(early.wait().unwrap().value, Some(2));
}
