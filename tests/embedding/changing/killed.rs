use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use leister::ErrorKind;
use leister::state::StateSpec;

use super::*;

/// Runs `version` on a store that takes only so many writes, as if the process had died then. Says if it finished.
fn killed_after<T>(
    writes: usize,
    (store, config): (&MemoryStore, &Config),
    version: impl FnOnce(&Config) -> Result<T, Error>,
) -> bool {
    let made = AtomicUsize::new(0);
    let dying = Faulty::new(store, move |apply| {
        anyhow::ensure!(made.fetch_add(1, SeqCst) < writes, Error::new(ErrorKind::Fenced, "killed"));
        apply()
    });
    let result = version(&config.clone().store(dying));
    result.inspect_err(|error| assert!(error.to_string().contains("killed"), "{error:?}")).is_ok()
}

/// Calls `trial` with 0, 1, 2… writes on each path, until it says that the run was not cut short.
fn at_every_write(trial: impl Fn(usize, (&MemoryStore, &Config)) -> bool) {
    for general in [false, true] {
        let finishes = |&writes: &usize| {
            let store = MemoryStore::new();
            trial(writes, (&store, &config().store(store.clone()).general_path(general)))
        };
        assert!((0..200).find(finishes).unwrap() >= 5);
    }
}

fn before(config: &Config, end: u64, spec: StateSpec) -> Result<BTreeMap<u64, u64>, Error> {
    run(config, end, |_, numbers| {
        count(numbers.clone(), "dropped");
        numbers.group_by(|key| *key).persistent_aggregate("old", spec, Count)
    })
}

/// Drops one state, renames one, seeds one and renames the spout. Gives the renamed state or the seeded one.
fn after(config: &Config, end: u64, shown: &str) -> Result<BTreeMap<u64, u64>, Error> {
    let topology = Topology::new("job");
    topology
        .drop_state("dropped")
        .rename_state("old", "new")
        .add_state("seeded")
        .rename_spout("numbers", "input");
    let numbers = input(&topology, "input", end);
    let new = count(numbers.clone(), "new");
    let seeded = count(numbers, "seeded");
    seeded.seed_with(|| Ok(tally(keys(0, 20))));
    finish(topology, config, if shown == "new" { &new } else { &seeded })
}

#[test]
fn changes_that_are_killed_at_any_write_are_completed_by_the_next_start() {
    at_every_write(|writes, place @ (_, config)| {
        before(config, 20, Opaque::with_log()).unwrap();
        let finished = killed_after(writes, place, |config| after(config, 30, "new"));
        for shown in ["new", "seeded"] {
            assert_eq!(
                after(config, 40, shown).unwrap(),
                tally(keys(0, 40)),
                "{shown} after {writes} writes"
            );
        }
        finished
    });
}

#[test]
fn changes_that_are_killed_at_any_write_leave_the_old_job_exact_or_refused() {
    at_every_write(|writes, place @ (_, config)| {
        before(config, 20, Opaque::with_log()).unwrap();
        let finished = killed_after(writes, place, |config| after(config, 20, "new"));
        match before(config, 30, Opaque::with_log()) {
            Ok(old) => assert_eq!(old, tally(keys(0, 30))),
            refused => assert_refused(refused, ErrorKind::Mismatch, "declare"),
        }
        assert_eq!(after(config, 40, "new").unwrap(), tally(keys(0, 40)), "after {writes} writes");
        finished
    });
}

#[test]
fn a_job_that_was_killed_at_any_write_can_be_changed() {
    at_every_write(|writes, place @ (_, config)| {
        before(config, 20, Opaque::with_log()).unwrap();
        let finished = killed_after(writes, place, |config| before(config, 30, Opaque::with_log()));
        let new = after(&config.clone().workers(3), 40, "new");
        assert_eq!(new.unwrap(), tally(keys(0, 40)), "after {writes} writes");
        finished
    });
}

#[test]
fn a_half_applied_transactional_state_must_be_finished_before_a_change() {
    let refusals = AtomicUsize::new(0);
    at_every_write(|writes, place @ (_, config)| {
        before(config, 20, Transactional::with_log()).unwrap();
        let finished = killed_after(writes, place, |config| before(config, 30, Transactional::with_log()));
        if let refused @ Err(_) = after(config, 30, "new") {
            assert_refused(refused, ErrorKind::Mismatch, "run that once more");
            refusals.fetch_add(1, SeqCst);
            before(config, 30, Transactional::with_log()).unwrap();
        }
        assert_eq!(after(config, 40, "new").unwrap(), tally(keys(0, 40)), "after {writes} writes");
        finished
    });
    assert!(refusals.into_inner() > 0);
}
