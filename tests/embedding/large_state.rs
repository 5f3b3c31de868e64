use leister::Emitter;
use leister::prelude::*;
use leister::store::MemoryStore;

use crate::support::*;

const CACHE: usize = 1 << 16;
const KEYS: u64 = 8000;
const BATCH: u64 = 250;
const BATCHES: u64 = 120;

/// Half of the tuples go to a few hot keys.
fn key_of(number: u64) -> u64 {
    if number.is_multiple_of(2) { number % 46 } else { (number / 2).wrapping_mul(7919) % KEYS }
}

/// Removes a key at its third tuple, so that keys come and go.
fn step(count: Option<u64>) -> Option<u64> {
    Some(count.unwrap_or(0) + 1).filter(|&count| count < 3)
}

fn expected_at(txid: u64) -> Vec<Option<u64>> {
    let mut counts = vec![None; KEYS as usize];
    (0..txid * BATCH).map(key_of).for_each(|key| counts[key as usize] = step(counts[key as usize]));
    counts
}

/// Reads all through the ingest of the batches up to `last`, and checks each answer against its txid.
fn run(config: Config, last: u64) {
    let topology = Topology::new("large");
    let (spout, pusher) = PushSpout::<u64>::bounded(16);
    let keys = topology
        .new_stream("batches", spout)
        .flat_map(|batch| (batch * BATCH..(batch + 1) * BATCH).map(key_of));
    let (counts, _) = keys.group_by(|key| *key).persistent_each(
        "counts",
        Opaque::with_log(),
        |_, slot, _, _: &mut Emitter<'_, ()>| match step(slot.get().copied()) {
            Some(count) => _ = slot.set(count),
            None => _ = slot.remove(),
        },
    );
    let running = topology.start(config.cache_bytes(CACHE).batch_records(1)).unwrap();
    let client = running.client();
    let mut random = fastrand::Rng::with_seed(last);

    for first in (client.metrics().committed..last).step_by(10) {
        let receipts: Vec<_> = (first..first + 10).map(|batch| pusher.send(batch)).collect();
        let mut reads = Vec::new();
        let mut scans = Vec::new();
        for (turn, receipt) in receipts.into_iter().enumerate() {
            let keys: Vec<u64> = (0..46).chain((0..50).map(|_| random.u64(..KEYS))).collect();
            reads.push((client.get_many(&counts, keys.clone()), keys));
            scans.extend((turn == 1).then(|| client.scan(&counts)));
            receipt.wait().unwrap();
        }
        for (answer, keys) in reads {
            let answer = answer.wait().unwrap();
            let expected = expected_at(answer.txid);
            assert!(keys.iter().map(|&key| expected[key as usize]).eq(answer.value), "at {}", answer.txid);
        }
        for scan in scans {
            let mut answer = scan.wait().unwrap();
            answer.value.sort_unstable();
            let expected = (0..).zip(expected_at(answer.txid)).filter_map(|(key, count)| Some((key, count?)));
            assert!(expected.eq(answer.value), "at {}", answer.txid);
        }
    }

    // Batches in flight and running queries pin entries, so the cache is back in bounds only without them.
    for batch in last..last + 10 {
        pusher.send(batch).wait().unwrap();
    }
    let state = client.metrics().states.remove(0);
    let expected = expected_at(last + 10);
    assert_eq!(state.keys, expected.iter().flatten().count() as u64);
    assert!(state.keys > 5000 && state.cache_bytes < 2 * CACHE as u64, "{state:?}");
    assert_eq!(client.get_many(&counts, 0..KEYS).wait().unwrap().value, expected);
}

#[test]
fn an_embedded_state_far_larger_than_its_cache_stays_exact_across_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    run(config().data_dir(dir.path()), BATCHES / 2);
    run(config().data_dir(dir.path()).workers(3), BATCHES);
}

#[test]
fn a_state_far_larger_than_its_cache_stays_exact_on_the_general_path() {
    run(config().store(Faulty::new(&MemoryStore::new(), |apply| apply())).general_path(true), BATCHES);
}
