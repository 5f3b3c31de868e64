mod cluster;
mod job;
mod proxy;
mod store;

use std::process::Command;

pub use cluster::{Cluster, SECRET};
pub use harness::{eventually, free_address};
pub use job::{Input, Totals, assert_whole};
use leister::metrics::Status;
use leister::{Error, Running};
pub use proxy::Proxy;
pub use store::SharedStore;

const ALONE: &str = "LEISTER_TEST_ALONE";

/// Runs the calling test in a process of its own, where it must print no panic and leave no thread or socket.
pub fn cleanly(test: impl FnOnce()) {
    if std::env::var_os(ALONE).is_some() {
        let before = threads_and_files();
        test();
        return eventually("every thread and socket is gone", || threads_and_files() == before);
    }
    run_again(Command::new(std::env::current_exe().unwrap()).env(ALONE, "1"), test_name(&test));
}

/// The name of the test in which a closure is written.
pub fn test_name<F>(closure: &F) -> &'static str {
    std::any::type_name_of_val(closure).split_once("::").unwrap().1.trim_end_matches("::{{closure}}")
}

/// `command` starts this program. The test must pass there, and nothing may panic.
pub fn run_again(command: &mut Command, test: &str) {
    let output = command.args(["--exact", test, "--nocapture"]).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(said.contains("ok. 1 passed") && !said.contains("panicked at"), "{said}");
}

/// Only Linux tells.
fn threads_and_files() -> [Option<usize>; 2] {
    ["/proc/self/task", "/proc/self/fd"].map(|folder| std::fs::read_dir(folder).map(Iterator::count).ok())
}

/// A panic that prints nothing.
pub fn panic_quietly(message: &'static str) -> ! {
    std::panic::resume_unwind(Box::new(message))
}

pub fn wait_for_status(process: &Running, status: Status) {
    eventually(&format!("the status is {status:?}"), || process.client().status() == status);
}

/// The error that a process ends with by itself.
pub fn fate(process: Running) -> Error {
    let stopped = process.client().stopped();
    eventually("the process has ended", || stopped.is_ready());
    stopped.wait().unwrap_err()
}

/// Stops process 0, which must end the others, and all without an error.
pub fn finish(processes: Vec<Running>) {
    processes[0].client().stop().wait().unwrap();
    for process in processes {
        eventually("the process has ended", || process.client().stopped().is_ready());
        process.wait().unwrap();
    }
}

/// Waits for the end of the input in every process.
pub fn drain(processes: &[Running]) {
    for process in processes {
        let drained = process.client().drained();
        eventually("the input is drained", || drained.is_ready());
        drained.wait().unwrap();
    }
}

#[track_caller]
pub fn assert_says(error: impl ToString, words: &str) {
    assert!(error.to_string().contains(words), "no `{words}` in: {}", error.to_string());
}

pub fn sorted<T: Ord>(mut rows: Vec<T>) -> Vec<T> {
    rows.sort();
    rows
}
