use leister::prelude::*;
use tempfile::TempDir;

use crate::support::{Cluster, Input, SharedStore, cleanly, finish};

#[test]
fn a_job_starts_again_with_other_numbers_of_processes_and_workers() {
    cleanly(|| {
        let folder = TempDir::new().unwrap();
        let store = SharedStore::new();
        let input = Input::in_folder(folder.path());
        for (processes, workers) in [(2, 1), (3, 2), (1, 2), (4, 1), (2, 3)] {
            let (processes, totals) = Cluster::new(processes, workers, store.clone())
                .start(|topology, _| input.add_up(topology, Opaque::with_log()));
            input.count_more(&processes[0], &totals);
            input.grow();
            finish(processes);
        }
    });
}

#[test]
fn a_half_written_batch_is_undone_by_fewer_processes() {
    cleanly(|| {
        let folder = TempDir::new().unwrap();
        let store = SharedStore::new();
        let input = Input::in_folder(folder.path());
        input.grow();
        let failing = SharedStore::watching(store.clone(), |_, write| {
            anyhow::ensure!(write.lane != 1 || write.iter().next().is_none(), "the write was lost");
            Ok(())
        });
        let build = |topology: &Topology, _| input.add_up(topology, Opaque::with_log());
        let (processes, _) = Cluster::new(3, 1, failing).start_with(|config| config.max_retries(0), build);
        processes.into_iter().for_each(|process| assert!(process.wait().is_err()));

        let (processes, totals) = Cluster::new(2, 1, store).start(build);
        input.count_more(&processes[0], &totals);
        finish(processes);
    });
}
