//! Random pipelines, under failures, against a sequential interpreter.

mod build;
mod faults;
mod interpret;
mod pipeline;

use std::sync::Arc;

use leister::Running;
use leister::prelude::*;
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;

use crate::support::*;
use faults::{Faults, FlakyStore};
use interpret::interpret;
use pipeline::{Row, Step};

#[derive(Clone, Debug)]
struct Case {
    steps: Vec<Step>,
    batches: Vec<Vec<Row>>,
    /// Which calls of the steps that can fail do so.
    failing_calls: Vec<u32>,
    /// Which writes to the store fail.
    failing_writes: Vec<u32>,
}

fn case() -> impl Strategy<Value = Case> {
    let failures = |below: u32| btree_set(0..below, 0..4).prop_map(Vec::from_iter);
    (pipeline::steps(), vec(vec(pipeline::row(), 0..10), 1..6), failures(40), failures(12))
        .prop_map(|(steps, batches, failing_calls, failing_writes)| Case {
            steps,
            batches,
            failing_calls,
            failing_writes,
        })
        .prop_filter("joins grow too large", |case| interpret(&case.steps, &case.batches).is_some())
}

/// Runs the case, and compares each batch's rows and the final states with the interpreter's.
///
/// `start` gets a function that builds the topology, and a configuration with the store and the retries set.
/// It returns the running processes, the first one first.
fn verify(case: &Case, start: impl FnOnce(&dyn Fn() -> Topology, Config) -> Vec<Running>) {
    let faults = Arc::new(Faults::new(&case.failing_calls, &case.failing_writes));
    let output = Output::new();
    let topology = || {
        let topology = Topology::new("random");
        let rows = topology.new_stream("rows", scattered(&case.batches));
        output.take("output", build::build(&case.steps, rows, &faults));
        topology
    };
    let processes = start(&topology, config(1).store(FlakyStore::new(faults.clone())).max_retries(20));
    processes[0].client().drained().wait().unwrap();
    let entries = processes[0].execute("states", "").unwrap().value;
    faults.end();
    processes.into_iter().for_each(|process| process.shutdown().unwrap());

    let expected = interpret(&case.steps, &case.batches).unwrap();
    assert_eq!(sorted(output.batches(case.batches.len())), sorted(expected.batches));
    assert_eq!(serde_json::from_str::<Vec<build::Entry>>(&entries).unwrap(), expected.entries);
}

proptest! {
    #![proptest_config(cases(300))]

    #[test]
    fn random_pipelines_agree_with_the_interpreter(
        case in case(),
        workers in 1..=3_usize,
        max_pending in 1..=4_usize,
        general_path: bool,
    ) {
        verify(&case, |topology, config| {
            let config = config.workers(workers).max_pending(max_pending).general_path(general_path);
            vec![topology().start(config.encode_exchanges(true)).unwrap()]
        });
    }
}

proptest! {
    #![proptest_config(cases(40))]

    #[test]
    fn they_agree_over_two_processes_too(case in case(), workers in 1..=2_usize, max_pending in 1..=4_usize) {
        verify(&case, |topology, config| {
            let config = config.workers(workers).max_pending(max_pending).cluster_secret("known to both processes");
            let addresses = [(); 2].map(|()| harness::free_address());
            (0..2).map(|index| topology().start(config.clone().cluster(&addresses, index)).unwrap()).collect()
        });
    }
}
