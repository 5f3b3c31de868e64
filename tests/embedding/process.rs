//! What the library does to the process that it is in. Each test runs again as a process of its own.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use leister::store::MemoryStore;
use parking_lot::Mutex;
use tracing::span::{Attributes, Id};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use crate::support::*;

/// Also checks that `test` prints nothing.
fn alone(test: impl FnOnce()) {
    const NAME: &str = "LEISTER_TEST_ALONE";
    if std::env::var_os(NAME).is_some() {
        print!("<begin>");
        test();
        return println!("<end>");
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command.args([&name, "--exact", "--nocapture"]).env(NAME, "1").output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(
        output.status.success() && stdout.contains("<begin><end>") && stderr.is_empty(),
        "{stdout}{stderr}"
    );
}

/// The given lines of the status of each thread but this one.
fn other_threads(fields: &[&str]) -> Vec<String> {
    let own = fs::canonicalize("/proc/thread-self").unwrap();
    let tasks = fs::read_dir(own.parent().unwrap()).unwrap().map(|task| task.unwrap().path());
    let statuses =
        tasks.filter(|task| *task != own).filter_map(|task| fs::read_to_string(task.join("status")).ok());
    let wanted = |line: &&str| fields.iter().any(|field| line.starts_with(field));
    statuses.map(|status| status.lines().filter(wanted).collect()).collect()
}

#[test]
fn no_thread_and_no_signal_handler_is_left() {
    alone(|| {
        let before = other_threads(&["Name", "SigCgt", "SigIgn"]);
        let dir = tempfile::tempdir().unwrap();
        let job = Counter::start(config().data_dir(dir.path().join("live")).http("127.0.0.1:0"));
        job.push_all(0..100);
        job.client.backup(dir.path().join("copy")).wait().unwrap();
        assert!(other_threads(&["Name"]).len() > before.len());
        drop(job.running);
        // The kernel lists a thread for a moment after it has been joined.
        eventually("the threads are gone", || other_threads(&["Name", "SigCgt", "SigIgn"]) == before);
    });
}

#[test]
fn an_idle_topology_wakes_no_thread() {
    alone(|| {
        let dir = tempfile::tempdir().unwrap();
        let job = Counter::start(config().data_dir(dir.path()).http("127.0.0.1:0"));
        job.push_all(0..100);
        let mut updates = job.client.subscribe(&job.counts);
        updates.recv().unwrap();
        let activity = || other_threads(&["State", "voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"]);
        eventually("every thread sleeps through a whole spell", || {
            let before = activity();
            std::thread::sleep(Duration::from_millis(1500));
            before.iter().all(|thread| thread.contains("sleeping")) && activity() == before
        });
    });
}

#[test]
fn a_topology_that_fails_prints_nothing() {
    alone(|| {
        let store = MemoryStore::new();
        let full = Arc::new(Mutex::new(false));
        let is_full = full.clone();
        let job = Counter::start(config().store(Faulty::new(&store, move |apply| {
            anyhow::ensure!(!*is_full.lock(), "the disk is full");
            apply()
        })));
        *full.lock() = true;
        job.pusher.send(1).wait().unwrap_err();
        assert_refused(job.running.wait(), leister::ErrorKind::Failed, "the disk is full");
    });
}

/// Collects each span's path.
struct Paths(Arc<Mutex<BTreeSet<String>>>);

impl<S: tracing::Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Paths {
    fn on_new_span(&self, _: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let names: Vec<_> = context.span_scope(id).unwrap().from_root().map(|span| span.name()).collect();
        self.0.lock().insert(names.join("/"));
    }
}

#[test]
fn spans_go_to_the_subscriber_that_the_program_installs() {
    alone(|| {
        drop(Counter::start(config()));
        let paths = Arc::default();
        let subscriber = tracing_subscriber::registry().with(Paths(Arc::clone(&paths)));
        tracing::subscriber::set_global_default(subscriber).expect("the library installs none");
        let job = Counter::start(config());
        job.push_all([1]);
        tracing::info_span!("request").in_scope(|| job.get(1));
        let expected = ["request", "request/query", "topology", "topology/commit", "topology/recovery"];
        assert_eq!(Vec::from_iter(paths.lock().clone()), expected);
    });
}
