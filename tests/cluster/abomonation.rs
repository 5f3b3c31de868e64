//! Fixed-layout tuples as raw memory.
#![allow(unsafe_code)]

use leister::prelude::*;
use tempfile::TempDir;

use crate::support::{Cluster, Input, SharedStore, assert_says, cleanly, drain, fate, finish};

#[test]
fn raw_tuples_arrive_intact_and_the_store_is_readable_without_them() {
    cleanly(|| {
        let cluster = Cluster::new(2, 1, SharedStore::new());
        let build = |topology: &Topology, _| {
            let numbers = topology.new_stream("numbers", FixedBatchSpout::new(5000, 0..10_000_u64));
            let pairs = numbers.map(|n| (n % 2, n % 5)).partition(|_, _| 1);
            pairs.group_by_key().persistent_aggregate("sums", Opaque::with_log(), Sum)
        };
        // SAFETY: a pair of `u64` has no padding and no pointer, and the traffic stays on loopback.
        let raw: fn(Config) -> Config = |config| unsafe { config.abomonate::<(u64, u64)>() };
        for (adjust, least_bytes) in [(raw, 16 * 10_000), (|config| config, 0)] {
            let (processes, sums) = cluster.start_with(adjust, build);
            drain(&processes);
            let client = processes[0].client();
            assert_eq!(client.get_many(&sums, [0, 1]).wait().unwrap().value, [Some(10_000); 2]);
            assert!(client.metrics().bytes_sent > least_bytes);
            finish(processes);
        }
    });
}

#[test]
fn processes_must_choose_the_same_types() {
    cleanly(|| {
        let folder = TempDir::new().unwrap();
        let cluster = Cluster::new(2, 1, SharedStore::new());
        let input = Input::in_folder(folder.path());
        // SAFETY: neither type has padding or a pointer, and the traffic stays on loopback.
        let (first, other) =
            unsafe { (cluster.config(0).abomonate::<u64>(), cluster.config(1).abomonate::<u32>()) };
        let _first = input.start(first);
        for config in [other, cluster.config(1)] {
            assert_says(fate(input.start(config).0), "abomonated types");
        }
    });
}
