use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use leister::prelude::*;
use leister::store::MemoryStore;
use leister::{Error, Update};
use parking_lot::Mutex;

use crate::support::*;

/// Awaits what cannot finish until this same task opens the gate, which it could not if the thread were blocked.
async fn behind<F: Future>(gate: &Gate, work: F) -> F::Output {
    let mut work: Pin<Box<F>> = Box::pin(work);
    assert!(std::future::poll_fn(|context| Poll::Ready(work.as_mut().poll(context).is_pending())).await);
    gate.open();
    work.await
}

async fn whole_life() -> Result<(), Error> {
    let writes = Arc::new(Mutex::new(Gate::default()));
    let queries = Gate::default();
    let close_the_store = || {
        *writes.lock() = Gate::default();
        writes.lock().clone()
    };
    let current = writes.clone();
    let held = queries.clone();
    let store = Faulty::new(&MemoryStore::new(), move |apply| {
        let gate = current.lock().clone();
        gate.pass();
        apply()
    });
    let topology = Topology::new("tasks");
    let (spout, pusher) = PushSpout::bounded(1);
    let counts = count(topology.new_stream("numbers", spout), "counts");
    let double =
        topology.new_function("double", |n: Stream<u64>| n.peek(move |_| held.pass()).map(|n| 2 * n));

    let running = behind(&close_the_store(), topology.start_async(config().store(store))).await?;
    let client = running.client();
    let mut updates = client.subscribe(&counts);
    assert!(matches!(updates.recv_async().await?, Update::Snapshot(_)));

    let gate = close_the_store();
    assert_eq!(behind(&gate, pusher.send_async(1).await).await?, 1);
    assert!(matches!(updates.recv_async().await?, Update::Changes(new) if new.txid == 1));

    let gate = close_the_store();
    pusher.send_async(1).await;
    assert!(matches!(behind(&gate, updates.recv_async()).await?, Update::Changes(new) if new.txid == 2));

    let gate = close_the_store();
    pusher.send_async(1).await;
    assert_eq!(behind(&gate, pusher.send_async(1)).await.await?, 4);

    assert_eq!(behind(&queries, client.call(&double, 21)).await?.value, [42]);
    assert_eq!(client.get(&counts, 1).await?.value, Some(4));
    assert_eq!(client.pause().await?, 4);
    behind(&close_the_store(), client.stop()).await
}

#[test]
fn nothing_blocks_a_tokio_runtime_of_one_thread() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(runtime.spawn(whole_life())).unwrap().unwrap();
}

#[test]
fn nothing_blocks_a_minimal_executor() {
    pollster::block_on(whole_life()).unwrap();
}

#[test]
fn many_tasks_share_a_small_spout() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let job = Counter::with(config(), 16, |_| {});
    let send = |key| {
        let pusher = job.pusher.clone();
        runtime.spawn(async move { pusher.send_async(key).await.await })
    };
    for task in (0..500).map(send).collect::<Vec<_>>() {
        runtime.block_on(task).unwrap().unwrap();
    }
    assert_eq!(job.table(), tally(0..500));
}

#[test]
fn a_send_that_is_dropped_while_it_waits_sends_nothing() {
    let gate = Gate::default();
    let job = Counter::with(config(), 1, gate.for_tuples());
    job.pusher.send(1);
    let context = &mut std::task::Context::from_waker(std::task::Waker::noop());
    assert!(std::pin::pin!(job.pusher.send_async(2)).poll(context).is_pending());
    gate.open();
    job.push_all([3]);
    assert_eq!(job.table(), tally([1, 3]));
}
