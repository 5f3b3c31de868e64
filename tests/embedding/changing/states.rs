use leister::ErrorKind::Mismatch;
use leister::Guarantee;
use leister::store::{MapSpec, Store};

use super::*;

fn both(numbers: Stream<u64>, other: &str, shown: &str) -> MapState<u64, u64> {
    count(numbers.clone(), other);
    count(numbers, shown)
}

#[test]
fn a_new_state_must_be_declared_and_starts_empty() {
    on_both_paths(|config| {
        run(config, 20, |_, numbers| count(numbers, "old")).unwrap();
        assert_refused(
            run(config, 30, |_, numbers| both(numbers, "old", "new")),
            Mismatch,
            r#"add_state("new")"#,
        );
        for end in [30, 40] {
            let new = run(config, end, |topology, numbers| {
                topology.add_state("new");
                both(numbers, "old", "new")
            });
            assert_eq!(new.unwrap(), tally(keys(20, end)));
        }
        assert_eq!(run(config, 40, |_, numbers| both(numbers, "new", "old")).unwrap(), tally(keys(0, 40)));
    });
}

#[test]
fn a_dropped_state_must_be_declared_and_is_deleted() {
    let store = MemoryStore::new();
    let config = &config().store(store.clone());
    run(config, 20, |_, numbers| both(numbers, "gone", "kept")).unwrap();
    assert_refused(run(config, 30, |_, numbers| count(numbers, "kept")), Mismatch, r#"drop_state("gone")"#);
    for end in [30, 40] {
        let kept = run(config, end, |topology, numbers| {
            topology.drop_state("gone");
            count(numbers, "kept")
        });
        assert_eq!(kept.unwrap(), tally(keys(0, end)));
    }
    assert!(store.open(&MapSpec::state("gone", Guarantee::Opaque)).unwrap().lanes().unwrap().is_empty());
    let again = run(config, 50, |topology, numbers| {
        topology.add_state("gone");
        both(numbers, "kept", "gone")
    });
    assert_eq!(again.unwrap(), tally(keys(40, 50)));
}

#[test]
fn a_renamed_state_keeps_its_data_and_may_change_its_kind() {
    on_both_paths(|config| {
        let transactional = |numbers: Stream<u64>, name| {
            numbers.group_by(|key| *key).persistent_aggregate(name, Transactional::with_log(), Count)
        };
        run(config, 20, |_, numbers| count(numbers, "old")).unwrap();
        assert_refused(run(config, 30, |_, numbers| count(numbers, "new")), Mismatch, "rename_state(");
        assert_refused(
            run(config, 30, |_, numbers| transactional(numbers, "old")),
            Mismatch,
            "keep its kind",
        );
        for end in [30, 40] {
            let new = run(config, end, |topology, numbers| {
                topology.rename_state("old", "new");
                transactional(numbers, "new")
            });
            assert_eq!(new.unwrap(), tally(keys(0, end)));
        }
    });
}

#[test]
fn a_rename_that_would_lose_data_is_refused() {
    let config = &fresh();
    run(config, 20, |_, numbers| both(numbers, "a", "b")).unwrap();
    let attempt = |renames: &[(&str, &str)], names: &[&str]| {
        run(config, 30, |topology, numbers| {
            renames.iter().for_each(|(old, new)| _ = topology.rename_state(old, new));
            names.iter().map(|name| count(numbers.clone(), name)).collect::<Vec<_>>().remove(0)
        })
    };
    assert_refused(attempt(&[("a", "b")], &["b"]), Mismatch, "choose another name");
    assert_refused(attempt(&[("a", "c"), ("b", "c")], &["c"]), Mismatch, r#"drop_state("b")"#);
    assert_refused(attempt(&[("a", "c")], &["a", "b", "c"]), Mismatch, "at a later start");
    assert_refused(attempt(&[("typo", "c")], &["b", "c"]), Mismatch, "rename_state(");
    assert_eq!(attempt(&[], &["a", "b"]).unwrap(), tally(keys(0, 30)));
}

#[test]
fn the_worker_count_and_the_commit_path_may_change() {
    let dir = tempfile::tempdir().unwrap();
    for (end, workers, general) in [(20, 1, false), (40, 3, true), (60, 5, false), (80, 2, true)] {
        let config = config().data_dir(dir.path()).workers(workers).general_path(general);
        assert_eq!(run(&config, end, |_, numbers| count(numbers, "counts")).unwrap(), tally(keys(0, end)));
    }
}

#[test]
fn the_data_of_another_topology_is_refused() {
    let config = fresh();
    let other = Topology::new("other");
    run(&config, 20, |_, numbers| count(numbers, "counts")).unwrap();
    count(input(&other, "numbers", 20), "counts");
    assert_refused(other.start(config), Mismatch, "use another store or that name");
}
