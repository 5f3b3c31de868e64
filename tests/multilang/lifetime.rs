//! How many children there are, and that none is left behind.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};

use harness::programs::Run;
use harness::{PATIENCE, eventually};
use leister::prelude::*;
use leister::testing::collect_with;

use crate::support::{child, config, orders, run};

/// Set for the process that is to be killed: the test binary, running the same test.
const VICTIM: &str = "LEISTER_TEST_VICTIM";

/// Waits until a child in this folder has obeyed `lock`, and so has a child of its own.
fn await_lock(folder: &Path) {
    eventually("the child holds the lock", || folder.join("locked").is_symlink());
    assert!(File::open(folder.join("lock")).unwrap().try_lock().is_err());
    assert_eq!(folder.join("locked").read_dir().unwrap().count(), 1);
}

fn await_end(folder: &Path) {
    eventually("the processes are gone", || File::open(folder.join("lock")).unwrap().try_lock().is_ok());
    eventually("the pidDir is gone", || !folder.join("locked").exists());
}

#[test]
fn each_worker_keeps_one_child() {
    let pids = collect_with(config(3), [[0], [1], [2], [3]], |numbers| {
        numbers.broadcast().map(|_| ("pid", "")).shell_bolt::<String>(child()).0
    });
    let pids = pids.unwrap();
    assert_eq!((pids.len(), BTreeSet::from_iter(pids).len()), (12, 3));
}

#[test]
fn a_stop_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let topology = Topology::new("stop");
    let locks = topology.new_stream("orders", FixedBatchSpout::new(1, orders(&[("lock", "")])));
    let (nothing, _) = locks.shell_bolt::<String>(child().current_dir(folder.path()));
    let _ = nothing.persistent_aggregate("count", Opaque::memory(), Count);
    let running = topology.start(config(2)).unwrap();
    await_lock(folder.path());
    running.shutdown().unwrap();
    await_end(folder.path());
}

#[test]
fn a_child_that_hangs_ends_with_its_attempt_long_before_its_timeout() {
    let folder = tempfile::tempdir().unwrap();
    let (topology, path) = (Topology::new("hang"), folder.path().to_owned());
    let both =
        topology.new_stream("workers", FixedBatchSpout::new(2, [0_usize, 1])).partition(|&worker, _| worker);
    let first = both.try_each(move |worker, out| {
        if worker == 1 {
            await_lock(&path);
            anyhow::bail!("the other worker fails");
        }
        out.emit(("lock", "and hang"));
        Ok(())
    });
    let (nothing, _) = first.shell_bolt::<String>(child().current_dir(folder.path()).timeout(10 * PATIENCE));
    let _ = nothing.persistent_aggregate("count", Opaque::memory(), Count);
    let error = topology.start(config(2)).unwrap().wait().unwrap_err();
    assert!(error.to_string().contains("the other worker fails"), "{error}");
    await_end(folder.path());
}

#[test]
fn kill_9_leaves_nothing_behind_though_the_child_hangs() {
    if std::env::var_os(VICTIM).is_some() {
        panic!("not killed: {:?}", run(child(), &[("lock", "and hang")]));
    }
    let folder = tempfile::tempdir().unwrap();
    let mut victim = Command::new(std::env::current_exe().unwrap());
    victim
        .args(["--exact", "lifetime::kill_9_leaves_nothing_behind_though_the_child_hangs"])
        .env(VICTIM, "1");
    let victim = victim.current_dir(&folder).stdout(Stdio::null()).stderr(Stdio::piped()).start();
    await_lock(folder.path());
    drop(victim);
    await_end(folder.path());
}
