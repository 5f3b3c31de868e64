//! A log and a state that do not belong together.

use leister::ErrorKind;
use leister::Guarantee::{Opaque, Transactional};
use leister::prelude::{Count, Start, Topology};
use leister::store::{Changes, MapSpec, MemoryStore, Record, Store, Write};

use crate::support::{PATHS, Path, Rig, Source, Step, assert_error};

/// Stores that hold ten of the source's twelve batches.
fn after_ten_batches(path: Path) -> (Rig, Source) {
    let rig = Rig::new(path);
    let source = Source::of_batches(Transactional, 12);
    rig.count(&source.until(10), Opaque).run().unwrap();
    (rig, source)
}

#[track_caller]
fn assert_refused_untouched(rig: &Rig, source: &Source, parts: &[&str]) {
    let before = rig.stored_counts();
    assert_error(&rig.count(source, Opaque).run().unwrap_err(), ErrorKind::Mismatch, parts);
    assert_eq!(rig.stored_counts(), before);
}

#[test]
fn a_lost_log_is_refused_with_both_txids() {
    for path in PATHS {
        let (rig, source) = after_ten_batches(path);
        rig.log.delete(&MapSpec::log("test")).unwrap();
        // A refusal must not leave anything that lets the next start through.
        (0..3).for_each(|_| assert_refused_untouched(&rig, &source, &["\"counts\"", "txid 10", "txid 0"]));
    }
}

#[test]
fn a_lost_state_is_refused() {
    let (mut rig, source) = after_ten_batches(Path::General);
    rig.states.inner = MemoryStore::new();
    assert_refused_untouched(&rig, &source, &["\"counts\"", "lost or reset", "txid 10"]);
}

#[test]
fn a_state_from_an_older_backup_is_refused() {
    let (mut rig, source) = after_ten_batches(Path::General);
    rig.states = rig.backup(&rig.states, Step::Commit(9));
    assert_refused_untouched(&rig, &source, &["txid 9", "txid 10"]);
}

#[test]
fn a_state_that_has_lost_the_end_of_its_last_batch_is_refused() {
    let (mut rig, source) = after_ten_batches(Path::General);
    rig.states = rig.backup(&rig.states, Step::Apply(10));
    assert_refused_untouched(&rig, &source, &["\"counts\"", "only a part of", "txid 10"]);
}

#[test]
fn a_log_from_an_older_backup_is_refused() {
    for step in [Step::Commit(9), Step::Prepare(9), Step::Commit(1)] {
        let (mut rig, source) = after_ten_batches(Path::General);
        rig.log = rig.backup(&rig.log, step);
        assert_refused_untouched(&rig, &source, &["\"counts\"", "txid 10"]);
    }
}

#[test]
fn a_log_that_lacks_only_its_last_write_looks_like_a_crash() {
    let (mut rig, source) = after_ten_batches(Path::General);
    rig.log = rig.backup(&rig.log, Step::Prepare(10));
    assert_eq!(rig.count(&source, Opaque).run().unwrap(), source.counts());
}

#[test]
fn the_state_of_another_log_is_refused_even_at_the_same_txid() {
    let (mut rig, source) = after_ten_batches(Path::General);
    let (other, _) = after_ten_batches(Path::General);
    rig.states = other.states.clone();
    assert_refused_untouched(&rig, &source, &["another batch log"]);
}

#[test]
fn a_renamed_topology_spout_or_state_is_refused_until_it_is_declared() {
    let (rig, source) = after_ten_batches(Path::General);
    let named = |[name, spout, state]: [&str; 3]| {
        let topology = Topology::new(name);
        let tuples = topology.new_stream(spout, source.clone());
        tuples.group_by(|tuple| tuple.key).persistent_aggregate(state, rig.spec(Opaque), Count);
        topology
    };
    for (names, remedy) in [
        (["other", "source", "counts"], "belongs to topology \"test\""),
        (["test", "other", "counts"], "rename_spout"),
        (["test", "source", "other"], "rename_state"),
    ] {
        assert_error(&named(names).start(rig.config()).unwrap_err(), ErrorKind::Mismatch, &[remedy]);
    }
    let declared = named(["test", "other", "counts"]);
    declared.rename_spout("source", "other");
    declared.start(rig.config()).unwrap().wait().unwrap();
    assert_eq!(rig.stored_counts(), source.counts());
}

#[test]
fn an_unreadable_position_stops_the_start_and_names_its_spout() {
    let (rig, source) = after_ten_batches(Path::General);
    let log = rig.log.inner.open(&MapSpec::log("test")).unwrap();
    let mut damage = Changes::new();
    damage.push(b"position/source/part0", Some(Record::new(0, b"4\xff")));
    let epoch = log.fence().unwrap().epoch;
    let sequence = log.lanes().unwrap()[0].sequence;
    log.write(&Write::new(epoch, 0, sequence, &[damage])).unwrap();
    assert_error(
        &rig.count(&source, Opaque).run().unwrap_err(),
        ErrorKind::Corrupt,
        &["spout \"source\"", "part0"],
    );
    assert_eq!(rig.stored_counts()[&0], 10);
}
