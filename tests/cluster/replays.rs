//! A batch fails in one process after the others have written it.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::state::StateSpec;
use leister::store::{MemoryStore, Role};
use tempfile::TempDir;

use crate::support::{Cluster, Input, SharedStore, cleanly, eventually, finish};

fn stays_exact(state: fn() -> StateSpec, failing_lane: u32) {
    let folder = TempDir::new().unwrap();
    let writes = AtomicU32::new(0);
    let input = Input::in_folder(folder.path());
    let store = SharedStore::watching(MemoryStore::new(), move |map, write| {
        let counts = map.role != Role::Log && write.lane == failing_lane && write.iter().next().is_some();
        anyhow::ensure!(!(counts && writes.fetch_add(1, SeqCst) % 4 == 1), "the write was lost");
        Ok(())
    });
    let (processes, (totals, sink)) = Cluster::new(3, 1, store).start(|topology, _| {
        let totals = input.add_up(topology, state());
        let sink = CollectSink::new();
        totals
            .new_values_stream()
            .filter_map(|(key, total)| (key == 0).then_some(total))
            .sink("first", sink.clone());
        (totals, sink)
    });
    eventually("several batches have been replayed", || {
        input.count_more(&processes[0], &totals);
        processes[0].client().metrics().replays >= 3
    });
    finish(processes);
    assert!(sink.rows().is_sorted_by(|a, b| a < b));
    assert_eq!(sink.rows().last(), Some(&input.total()));
}

#[test]
fn an_opaque_state_and_its_sink_stay_exact() {
    cleanly(|| (0..3).for_each(|lane| stays_exact(Opaque::with_log, lane)));
}

#[test]
fn a_transactional_state_and_its_sink_stay_exact() {
    cleanly(|| (0..3).for_each(|lane| stays_exact(Transactional::with_log, lane)));
}
