//! The embedded store beside a journal in front of `lsm-tree`, under the same jobs and a cache of 256 MiB.
//!
//! `cargo bench --bench lsm_tree`. Speeds are millions of tuples a second, to the last commit.
#![allow(clippy::unwrap_used)]

mod store;

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use leister::prelude::*;
use leister::store::{EmbeddedStore, Store};

use self::store::LsmStore;

const CACHE_BYTES: usize = 256 << 20;
const PIECE: u64 = 1000;

/// Gives a tuple's key from its number.
type KeyOf = fn(u64) -> u64;

const JOBS: [(&str, u64, KeyOf); 4] = [
    ("100,000 keys", 20_000_000, |number| mix(number) % 100_000),
    ("3 million keys", 10_000_000, |number| mix(number) % 3_000_000),
    ("new keys only", 20_000_000, |number| number),
    ("10 million keys", 15_000_000, |number| mix(number) % 10_000_000),
];

fn mix(number: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&number.to_le_bytes())
}

fn speed(store: Arc<dyn Store>, tuples: u64, key_of: KeyOf) -> Result<f64> {
    let topology = Topology::new("counts");
    let counts = topology
        .new_stream("pieces", FixedBatchSpout::new(200, 0..tuples / PIECE))
        .flat_map(|piece| piece * PIECE..(piece + 1) * PIECE)
        .group_by(move |&number| Text::from(format!("user{:09}", key_of(number))))
        .persistent_aggregate("counts", Opaque::with_log(), Count);
    let began = Instant::now();
    let running = topology.start(Config::new().store(store).workers(2).cache_bytes(CACHE_BYTES))?;
    running.client().drained().wait()?;
    let took = began.elapsed();
    let count = running.client().get(&counts, format!("user{:09}", key_of(0)).into()).wait()?.value;
    ensure!(count == Some((0..tuples).filter(|&number| key_of(number) == key_of(0)).count() as u64));
    running.shutdown()?;
    Ok(tuples as f64 / took.as_secs_f64() / 1e6)
}

fn main() -> Result<()> {
    for (name, tuples, key_of) in JOBS {
        let folders = [tempfile::tempdir()?, tempfile::tempdir()?];
        let own = speed(Arc::new(EmbeddedStore::open_with_cache(&folders[0], CACHE_BYTES)?), tuples, key_of)?;
        let store = LsmStore::open(folders[1].path(), CACHE_BYTES)?;
        let library = speed(Arc::new(store.clone()), tuples, key_of)?;
        store.close()?;
        println!("{name:16} embedded {own:5.2}  lsm-tree {library:5.2}  x{:.2}", library / own);
    }
    Ok(())
}
