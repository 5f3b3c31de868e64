//! A backlog without end, in front of a store that is slow in simulated time.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::aggregate::Count;
use crate::compile::Stores;
use crate::config::Settings;
use crate::executor::Executor;
use crate::spout::{Batch, Next, Open, Piece, Spout};
use crate::state::Opaque;
use crate::store::{MemoryStore, Store};
use crate::{Guarantee, Topology};

/// Fills each batch with one piece that only claims its records, and notes the size.
struct Backlog(Arc<AtomicUsize>);

impl Spout for Backlog {
    type Item = u8;

    fn guarantee(&self) -> Guarantee {
        Guarantee::Opaque
    }

    fn open(&mut self, _: &Open<'_>) -> anyhow::Result<()> {
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<u8>) -> anyhow::Result<Next> {
        self.0.store(batch.room(), Ordering::Relaxed);
        batch.add(Piece::new("all", batch.room(), |out| {
            out.emit(0);
            Ok(())
        }));
        batch.set_position("all", &batch.txid())?;
        Ok(Next::Now)
    }
}

#[test]
fn batches_grow_to_their_limit_on_both_paths() {
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let size = Arc::new(AtomicUsize::new(0));
        let topology = Topology::new("slow");
        let tuples = topology.new_stream("backlog", Backlog(size.clone()));
        let _ = tuples.persistent_aggregate("count", Opaque::with_log(), Count);
        let settings = Settings { workers: 1, general_path: seed % 2 == 0, ..Settings::default() };
        let log: Arc<dyn Store> = Arc::new(MemoryStore::new());
        let stores = Stores { memory: log.clone(), log, embedded: None, checkpoints: None };
        let executor = Executor::new(&topology, settings, &stores, 1).unwrap();
        let delay = Duration::from_millis([40, 200, 300, 700, 3000][seed as usize % 5]);

        let mut largest = 0;
        while executor.run.committed.get() < 80 {
            executor.run.commit_time.set(delay.mul_f64(1.0 + rng.f64() / 10.0));
            let mut moves = Vec::new();
            executor.moves(&mut |offered| moves.push(offered));
            assert!(executor.make(moves[rng.usize(..moves.len())]).is_none(), "the attempt has ended");
            largest = largest.max(size.load(Ordering::Relaxed));
        }
        let last = size.load(Ordering::Relaxed);
        let limit = executor.run.job.settings.batch_records;
        assert_eq!((largest, last), (limit, limit), "seed {seed}, with commits of {delay:?}");
    }
}
