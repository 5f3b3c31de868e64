//! An older run or attempt writes after a newer one has taken over.

use leister::ErrorKind;
use leister::Guarantee::{Opaque, Transactional};

use crate::support::{Path, Rig, Source, Step, Verdict, assert_error};

const WRITES: [(Path, Step); 5] = [
    (Path::Fast, Step::Commit(2)),
    (Path::General, Step::Prepare(2)),
    (Path::General, Step::Apply(2)),
    (Path::General, Step::ApplyMore(2)),
    (Path::General, Step::Commit(2)),
];

#[test]
fn a_run_that_wakes_after_a_takeover_is_refused_and_stops() {
    for ((path, step), kind) in WRITES.into_iter().flat_map(|write| [(write, Transactional), (write, Opaque)])
    {
        let rig = Rig::new(path);
        let source = Source::of_batches(Transactional, 4);
        let gate = rig.hold(step);
        let old = rig.count(&source, kind).one_by_one().start().unwrap();
        let _guard = gate.guard();
        gate.wait_until_reached();
        assert_eq!(rig.count(&source, kind).run().unwrap(), source.counts());

        let before = rig.steps();
        gate.open();
        assert_error(&old.finish().unwrap_err(), ErrorKind::Fenced, &["another run has taken over"]);
        assert_eq!((rig.steps(), rig.stored_counts()), (before, source.counts()), "{step:?}");
    }
}

#[test]
fn a_write_of_a_failed_attempt_that_arrives_late_changes_nothing() {
    for (path, step) in WRITES {
        for (delay, kind) in (0..14).zip([Transactional, Opaque].into_iter().cycle()) {
            let source =
                Source::of_batches(Transactional, 5).cut_by(|ask| if ask.attempt == 1 { 4 } else { 3 });
            let rig = Rig::new(path);
            rig.script(&[(step, Verdict::ArriveAfter(delay))]);
            rig.count(&source, kind).one_by_one().run().unwrap();
            assert_eq!(rig.stored_counts(), source.counts(), "{step:?}, {delay} writes late");
        }
    }
}
