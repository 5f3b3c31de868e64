//! A tuple, key or value that can never be processed, and code that panics or hangs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use leister::Guarantee::Opaque;
use leister::prelude::{Count, FixedBatchSpout, Start, Stream, Sum, Topology};
use leister::sink::CollectSink;
use leister::spout::{Batch, Next, Open, Spout};
use leister::{ErrorKind, Guarantee};
use parking_lot::Mutex;

use crate::support::{Gate, PATHS, Path, Rig, Source, Tuple, assert_error, panic_quietly, wait};

type Tries = Arc<Mutex<Vec<Instant>>>;

/// Fails on the tuple at this offset, every time.
fn poisoned(tuples: Stream<Tuple>, offset: usize, tries: &Tries) -> Stream<Tuple> {
    let tries = tries.clone();
    let parse = tuples.try_each(move |tuple, out| {
        if tuple.offset == offset {
            tries.lock().push(Instant::now());
            anyhow::bail!("no price");
        }
        out.emit(tuple);
        Ok(())
    });
    parse.name("parse")
}

#[test]
fn a_tuple_that_always_fails_is_retried_with_back_off_and_then_stops_the_job() {
    for path in PATHS {
        let rig = Rig::new(path);
        let tries = Tries::default();
        let backoff = Duration::from_millis(10);
        let job =
            rig.count_after(&Source::of_batches(Opaque, 5), Opaque, |tuples| poisoned(tuples, 8, &tries));
        let error = job.with(|config| config.max_retries(3).retry_backoff(backoff)).run().unwrap_err();
        assert_error(
            &error,
            ErrorKind::Failed,
            &["3 retries", "parse", "poison.rs", "part0:8", "batch 3", "no price"],
        );
        assert_eq!(rig.stored_counts(), (0..4).map(|key| (key, 2)).collect(), "the batches before it commit");

        let tries = tries.lock();
        assert_eq!(tries.len(), 4);
        assert!((0..3).all(|retry| tries[retry + 1] - tries[retry] >= backoff * (1 << retry)));
    }
}

/// After each opening it takes a while and then has nothing, as a spout that fetches in the background.
struct SlowToStart(Source, bool, Duration);

impl Spout for SlowToStart {
    type Item = Tuple;

    fn guarantee(&self) -> Guarantee {
        Opaque
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        self.1 = false;
        self.0.open(context)
    }

    fn next_batch(&mut self, batch: &mut Batch<Tuple>) -> anyhow::Result<Next> {
        if std::mem::replace(&mut self.1, true) {
            return self.0.next_batch(batch);
        }
        std::thread::sleep(self.2);
        Ok(Next::Now)
    }
}

#[test]
fn commits_of_another_spout_do_not_keep_a_poisoned_one_retrying() {
    let rig = Rig::new(Path::Fast);
    let topology = Topology::new("test");
    let tries = Tries::default();
    let busy = topology.new_stream("busy", Source::of_batches(Opaque, 50));
    let bad = topology.new_stream("bad", SlowToStart(Source::of_batches(Opaque, 1), false, Duration::ZERO));
    let job = rig.count_stream(topology, busy.merge(poisoned(bad, 0, &tries)), Opaque);
    assert_error(
        &job.with(|config| config.max_retries(2)).run().unwrap_err(),
        ErrorKind::Failed,
        &["no price"],
    );
    assert_eq!(tries.lock().len(), 3);
}

#[test]
fn a_spout_that_is_slow_to_bring_its_poison_again_does_not_retry_for_ever() {
    let rig = Rig::new(Path::Fast);
    let topology = Topology::new("test");
    let tries = Tries::default();
    let slow = SlowToStart(Source::of_batches(Opaque, 1), false, Duration::from_millis(2200));
    let bad = poisoned(topology.new_stream("bad", slow), 0, &tries);
    let job = rig.count_stream(topology, bad, Opaque).with(|config| config.max_retries(1));
    assert_error(&job.run().unwrap_err(), ErrorKind::Failed, &["no price"]);
    assert_eq!(tries.lock().len(), 2);
}

#[test]
fn a_bad_tuple_can_be_set_aside_and_otherwise_stops_the_job() {
    let rig = Rig::new(Path::General);
    let source = Source::of_batches(Opaque, 3);
    let dead_letters = CollectSink::new();
    let job = |set_aside: bool| {
        rig.count_after(&source, Opaque, |tuples| {
            let (good, bad) =
                tuples.try_map(|tuple| if tuple.offset == 5 { Err("no price") } else { Ok(*tuple) });
            if set_aside {
                bad.map(|bad| (bad.tuple.offset, bad.cause)).sink("dead", dead_letters.clone());
            }
            good
        })
    };
    assert_error(&job(false).run().unwrap_err(), ErrorKind::Input, &["no price", "rejected stream"]);
    assert_eq!(job(true).run().unwrap(), [(0, 3), (1, 2), (2, 3), (3, 3)].into());
    assert_eq!(dead_letters.rows(), [(5, "no price".to_owned())]);
}

#[test]
fn a_key_that_the_store_refuses_or_a_sum_that_overflows_can_be_set_aside() {
    for (key, amount, cause) in
        [("k".repeat(5000), 1, "too long"), ("a".to_owned(), u64::MAX, "does not fit")]
    {
        let rig = Rig::new(Path::General);
        let dead_letters = CollectSink::new();
        let run = |set_aside: bool| {
            let topology = Topology::new("test");
            let amounts = [("a".into(), 1), (key.clone(), amount), ("a".into(), 2)];
            let amounts = topology.new_stream("amounts", FixedBatchSpout::new(1, amounts));
            let sums = amounts.group_by_key().persistent_aggregate("sums", rig.spec(Opaque), Sum);
            if set_aside {
                sums.rejected_stream().map(|bad| bad.tuple).sink("dead", dead_letters.clone());
            }
            let running = topology.start(rig.config())?;
            wait(running.client().drained()).and_then(|_| wait(running.client().scan(&sums)))
        };
        assert_error(&run(false).unwrap_err(), ErrorKind::Input, &["sums", cause, "rejected stream"]);
        assert_eq!(run(true).unwrap().value, [("a".to_owned(), 3)]);
        assert_eq!(dead_letters.rows(), [key]);
    }
}

#[test]
fn a_panic_in_one_worker_stops_all_with_its_cause_and_spares_the_program() {
    let rig = Rig::new(Path::Fast);
    let source = Source::of_batches(Opaque, 5);
    let job = rig.count_after(&source, Opaque, |tuples| {
        let checked = tuples.shuffle().peek(|tuple| {
            if tuple.offset == 8 {
                panic_quietly("out of range");
            }
        });
        checked.name("check").shuffle()
    });
    let started = job.with(|config| config.workers(4).max_retries(1)).start().unwrap();
    let client = started.running.client();
    assert_error(
        &wait(client.stopped()).unwrap_err(),
        ErrorKind::Failed,
        &["check", "panicked: out of range"],
    );
    assert_error(&started.read().unwrap_err(), ErrorKind::Stopped, &["out of range"]);
    assert_eq!(rig.count(&source, Opaque).run().unwrap(), source.counts());
}

#[test]
fn a_panic_in_a_query_fails_that_query_alone() {
    let rig = Rig::new(Path::Fast);
    let source = Source::of_batches(Opaque, 50);
    let job = rig.count(&source, Opaque);
    let words = job.topology.new_drpc_stream("check").shuffle();
    words.filter(|word| word == "good" || panic_quietly("a bad word")).aggregate(Count).reply();
    let started = job.start().unwrap();
    assert_error(&started.running.execute("check", "bad").unwrap_err(), ErrorKind::Failed, &["a bad word"]);
    assert_eq!(started.running.execute("check", "good").unwrap().value, "[[1]]");
    assert_eq!(started.finish().unwrap(), source.counts());
    assert_eq!(source.seen().attempts, 1);
}

#[test]
fn a_batch_that_always_hangs_times_out_and_names_its_input() {
    let rig = Rig::new(Path::Fast);
    let gate = Gate::default();
    let held = gate.clone();
    let _guard = gate.guard();
    let job =
        rig.count_after(&Source::of_batches(Opaque, 1), Opaque, |tuples| tuples.peek(move |_| held.pass()));
    let error =
        job.with(|config| config.batch_timeout(Duration::from_millis(50)).max_retries(1)).run().unwrap_err();
    assert_error(&error, ErrorKind::Timeout, &["batch_timeout", "batch 1", "spout \"source\"", "part0:0"]);
}
