//! Connections break while batches and queries are under way.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use leister::Running;
use leister::metrics::Status;
use leister::store::{MemoryStore, Store};
use tempfile::TempDir;

use crate::support::{
    Cluster, Input, Proxy, SECRET, SharedStore, Totals, assert_says, assert_whole, cleanly, eventually,
    finish, wait_for_status,
};

/// Three processes, of which the first two are reached through proxies.
struct Rig {
    processes: Vec<Running>,
    totals: Totals,
    proxies: [Proxy; 2],
    input: Input,
    _folder: TempDir,
}

impl Rig {
    fn start(store: impl Store) -> Self {
        let folder = TempDir::new().unwrap();
        let mut cluster = Cluster::new(3, 1, store);
        let input = Input::in_folder(folder.path());
        let own = cluster.addresses.clone();
        let proxies = [0, 1].map(|process| Proxy::to(&own[process]));
        cluster
            .addresses
            .iter_mut()
            .zip(&proxies)
            .for_each(|(address, proxy)| address.clone_from(&proxy.address));
        let start = |process| input.start(cluster.config(process).cluster_listen(&own[process]));
        let (processes, mut totals): (Vec<_>, Vec<_>) = (0..3).map(start).unzip();
        let rig = Self { processes, totals: totals.swap_remove(0), proxies, input, _folder: folder };
        rig.count_more();
        rig
    }

    fn count_more(&self) {
        self.input.count_more(&self.processes[0], &self.totals);
    }

    /// Input keeps coming, and every answer is checked, for as long as `trouble` takes.
    fn under_load(&self, trouble: impl FnOnce() + Send) {
        std::thread::scope(|scope| {
            let trouble = scope.spawn(trouble);
            let mut last = 0;
            while !trouble.is_finished() {
                self.input.grow();
                let total =
                    assert_whole(&self.processes[0].client().scan(&self.totals).wait().unwrap().value);
                assert!(std::mem::replace(&mut last, total) <= total, "the total fell");
            }
        });
        self.count_more();
    }

    fn assert_all_fail_in_time(&self) {
        let began = Instant::now();
        self.processes.iter().for_each(|process| wait_for_status(process, Status::Failing));
        assert!(began.elapsed() < Duration::from_secs(10), "it took {:?}", began.elapsed());
    }
}

#[test]
fn counts_stay_exact_and_answers_whole_when_connections_are_cut() {
    cleanly(|| {
        let rig = Rig::start(SharedStore::new());
        let metrics = || rig.processes[0].client().metrics();
        rig.under_load(|| {
            for round in 0..12 {
                let before = metrics();
                rig.proxies[round % 2].cut();
                eventually("the cut is noticed", || metrics().replays > before.replays);
                let committed = metrics().committed;
                eventually("batches commit again", || metrics().committed > committed + 2);
            }
        });
        assert!(rig.proxies[0].has_heard("leister"));
        for plain in [SECRET, "topology", "committed", "numbers"] {
            assert!(!rig.proxies[0].has_heard(plain), "{plain}");
        }
        finish(rig.processes);
    });
}

fn survives_silence_at(proxy: usize) {
    let rig = Rig::start(SharedStore::new());
    rig.under_load(|| {
        rig.proxies[proxy].swallow();
        rig.assert_all_fail_in_time();
        rig.proxies[proxy].mend();
    });
    assert_says(&rig.processes[0].client().metrics().recent_errors[0].message, "has been silent");
    rig.processes.iter().for_each(|process| wait_for_status(process, Status::Running));
    finish(rig.processes);
}

#[test]
fn silence_around_process_0_is_noticed_within_ten_seconds() {
    cleanly(|| survives_silence_at(0));
}

#[test]
fn silence_between_two_other_processes_is_noticed_within_ten_seconds() {
    cleanly(|| survives_silence_at(1));
}

#[test]
fn the_status_fails_in_time_even_while_the_store_hangs_too() {
    cleanly(|| {
        let flags = Arc::new([AtomicBool::new(false), AtomicBool::new(false)]);
        let [hangs, has_hung] = &*flags;
        let for_store = flags.clone();
        let rig = Rig::start(SharedStore::watching(MemoryStore::new(), move |map, _| {
            let [hangs, has_hung] = &*for_store;
            if map.name == "totals" && hangs.load(SeqCst) {
                has_hung.store(true, SeqCst);
                eventually("the store is back", || !hangs.load(SeqCst));
            }
            Ok(())
        }));
        rig.under_load(|| {
            hangs.store(true, SeqCst);
            eventually("a write hangs", || has_hung.load(SeqCst));
            rig.proxies[0].cut();
            rig.assert_all_fail_in_time();
            hangs.store(false, SeqCst);
        });
        finish(rig.processes);
    });
}
