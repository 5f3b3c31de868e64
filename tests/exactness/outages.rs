//! A store that cannot be reached is waited for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use leister::ErrorKind;
use leister::Guarantee::Opaque;
use leister::metrics::Status;
use leister::prelude::{PushSpout, Topology};

use crate::support::{PATHS, Path, Rig, Source, Step, Tuple, Verdict, assert_error, eventually, wait};

#[derive(Default)]
struct Outage {
    refused: AtomicUsize,
    over: AtomicBool,
}

/// Every call fails from the commit of batch 2 on.
fn outage(rig: &Rig) -> Arc<Outage> {
    let outage = Arc::<Outage>::default();
    let shared = outage.clone();
    rig.judge(move |step| {
        let begun = step == Step::Commit(2) || shared.refused.load(Ordering::SeqCst) > 0;
        if !begun || shared.over.load(Ordering::SeqCst) {
            return Verdict::Pass;
        }
        shared.refused.fetch_add(1, Ordering::SeqCst);
        Verdict::Fail(ErrorKind::Unavailable)
    });
    outage
}

#[test]
fn an_outage_is_waited_out_past_any_number_of_retries() {
    for path in PATHS {
        let rig = Rig::new(path);
        let source = Source::of_batches(Opaque, 4);
        let outage = outage(&rig);
        let started =
            rig.count(&source, Opaque).one_by_one().with(|config| config.max_retries(0)).start().unwrap();
        eventually("twenty calls have failed", || outage.refused.load(Ordering::SeqCst) >= 20);
        assert_eq!(started.running.client().status(), Status::Failing);
        outage.over.store(true, Ordering::SeqCst);
        assert_eq!(started.finish().unwrap(), source.counts());
    }
}

#[test]
fn an_outage_stops_the_job_once_it_passes_the_limit() {
    let rig = Rig::new(Path::General);
    outage(&rig);
    let job = rig.count(&Source::of_batches(Opaque, 4), Opaque);
    let error = job.with(|config| config.max_outage(Duration::from_millis(20))).run().unwrap_err();
    assert_error(&error, ErrorKind::Unavailable, &["gave up after an outage", "the batch log"]);
}

#[test]
fn a_receipt_survives_a_lost_reply_but_may_fail_for_a_tuple_that_committed() {
    let rig = Rig::new(Path::Fast);
    let topology = Topology::new("test");
    let (spout, pusher) = PushSpout::bounded(8);
    rig.script(&[
        (Step::Commit(1), Verdict::LoseReply(ErrorKind::Unavailable)),
        (Step::Commit(2), Verdict::DIE_AFTER),
    ]);
    let tuples = topology.new_stream("pushed", spout);
    let _started = rig.count_stream(topology, tuples, Opaque).start().unwrap();
    let send = |key| wait(pusher.send(Tuple { partition: 0, offset: 0, key }));
    assert_eq!(send(1).unwrap(), 1);
    assert_eq!(send(2).unwrap_err().kind(), ErrorKind::Stopped);
    assert_eq!(rig.stored_counts(), [(1, 1), (2, 1)].into());
}
