//! Every cell of the table of spouts and states.

use leister::ErrorKind;
use leister::Guarantee::{self, NonTransactional, Opaque, Transactional};

use crate::support::{Counting, Counts, Path, Rig, Source, Step, Verdict, assert_error};

const KINDS: [Guarantee; 3] = [NonTransactional, Transactional, Opaque];

/// Counts four keys three times each. The second commit fails, on the general path after the state has the batch.
fn count_through_a_replay(
    path: Path,
    spout: Guarantee,
    state: Guarantee,
    declare: fn(Counting) -> Counting,
) -> Counts {
    let rig = Rig::new(path);
    rig.script(&[(Step::Commit(2), Verdict::ERROR)]);
    declare(rig.count(&Source::of_batches(spout, 3), state)).one_by_one().run().unwrap()
}

fn each(count: u64) -> Counts {
    (0..4).map(|key| (key, count)).collect()
}

#[test]
fn the_exact_pairs_need_no_declaration() {
    for (spout, state) in [(Transactional, Transactional), (Transactional, Opaque), (Opaque, Opaque)] {
        assert_eq!(
            count_through_a_replay(Path::General, spout, state, |job| job),
            each(3),
            "{spout}, {state}"
        );
    }
}

#[test]
fn on_the_fast_path_every_state_is_exact_behind_a_spout_that_replays() {
    for (spout, state) in KINDS.into_iter().flat_map(|state| [(Transactional, state), (Opaque, state)]) {
        assert_eq!(count_through_a_replay(Path::Fast, spout, state, |job| job), each(3), "{spout}, {state}");
    }
}

#[test]
fn a_non_transactional_state_counts_a_replayed_batch_twice() {
    for spout in [Transactional, Opaque] {
        assert_eq!(
            count_through_a_replay(Path::General, spout, NonTransactional, Counting::inexact),
            each(4)
        );
    }
}

#[test]
fn no_state_brings_back_what_a_non_transactional_spout_has_lost() {
    for state in KINDS {
        assert_eq!(count_through_a_replay(Path::Fast, NonTransactional, state, Counting::inexact), each(2));
    }
    for state in [Transactional, Opaque] {
        assert_eq!(
            count_through_a_replay(Path::General, NonTransactional, state, Counting::inexact),
            each(2)
        );
    }
    // This state happens to keep the attempt that the spout cannot repeat.
    assert_eq!(
        count_through_a_replay(Path::General, NonTransactional, NonTransactional, Counting::inexact),
        each(3)
    );
}

#[test]
fn an_inexact_pair_is_refused_with_its_spout_its_state_and_the_remedy() {
    let lossy = KINDS
        .into_iter()
        .flat_map(|state| [Path::Fast, Path::General].map(|path| (path, NonTransactional, state)));
    let doubling = [Transactional, Opaque].map(|spout| (Path::General, spout, NonTransactional));
    for (path, spout, state) in lossy.chain(doubling) {
        let rig = Rig::new(path);
        let error = rig.count(&Source::of_batches(spout, 1), state).run().unwrap_err();
        assert_error(
            &error,
            ErrorKind::Topology,
            &["spout \"source\"", "state \"counts\"", "accept_inexact"],
        );
        assert_eq!(rig.steps(), []);
    }
}

#[test]
fn a_transactional_state_behind_an_opaque_spout_is_refused_whatever_is_declared() {
    let rig = Rig::new(Path::General);
    let error = rig.count(&Source::of_batches(Opaque, 1), Transactional).inexact().run().unwrap_err();
    assert_error(
        &error,
        ErrorKind::Topology,
        &["spout \"source\"", "state \"counts\"", "make the state opaque"],
    );
}
