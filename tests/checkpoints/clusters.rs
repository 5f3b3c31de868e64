use harness::free_address;
use harness::programs::Run;
use leister::prelude::*;

use crate::support::Words;

#[test]
fn processes_and_their_key_groups_change_from_run_to_run() {
    let mut words = Words::new();
    let runs: [&[&str]; 6] = [&["a"], &["a", "b"], &["c", "a", "b"], &["b", "d"], &["c"], &["a", "b", "c"]];
    for disks in runs {
        (0..3).for_each(|_| words.add(100, 2000));
        words.is_exact_on(disks, "--checkpoints kept --batch-lines 20", |_| {});
    }
    words.forget_input();
    words.is_exact("--checkpoints kept");
}

#[test]
fn a_process_with_other_checkpoints_is_refused() {
    let mut words = Words::new();
    words.add(10, 10);
    let addresses = format!("{},{}", free_address(), free_address());
    let member = |index, url| {
        let mut command =
            words.count(&format!("--checkpoints {url} --workers 1 --cluster {addresses} --process {index}"));
        command.env("LEISTER_CLUSTER_SECRET", "only for these tests");
        command
    };
    let _leader = member(0, "kept").start();
    member(1, "other").refused("does not hold the checkpoints of process 0");
}

#[test]
fn pages_have_the_keys_of_every_process() {
    let dir = tempfile::tempdir().unwrap();
    let addresses = [free_address(), free_address()];
    let [(leader, counts), (_follower, _)] = [0, 1].map(|index| {
        let topology = Topology::new("pages");
        let numbers =
            topology.new_stream("numbers", FixedBatchSpout::new(100, 0..1000_u32)).group_by(|number| *number);
        let counts = numbers.persistent_aggregate("counts", Opaque::with_log(), Count);
        let config = Config::new().checkpoints(dir.path().to_str().unwrap()).workers(1);
        (
            topology
                .start(config.cluster(addresses.clone(), index).cluster_secret("only for these tests"))
                .unwrap(),
            counts,
        )
    });
    leader.client().drained().wait().unwrap();
    let mut keys = Vec::new();
    let mut next = Some(leister::state::ScanCursor::default());
    while let Some(cursor) = next {
        let page = leader.client().scan_page(&counts, cursor, 300).wait().unwrap().value;
        keys.extend(page.entries.into_iter().map(|(key, _)| key));
        next = page.next;
    }
    keys.sort_unstable();
    assert_eq!(keys, Vec::from_iter(0..1000));
}
