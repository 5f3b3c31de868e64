//! Runs a case to the end of its input, restarting it whenever it dies, and checks all that was seen.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::{Answer, Client, Error, Function, Pending, Txid};
use parking_lot::Mutex;

use super::case::Case;
use super::graph::{self, Row};
use super::{history, oracle};
use crate::support::{Rig, Source, Step, Tuple, Verdict, wait};

/// Queries that are sent in the middle of commits and recoveries.
#[derive(Default)]
struct Queries {
    target: Option<(Client, Function<(), Row>)>,
    /// Each with the last commit that was known when it began.
    sent: Vec<(Txid, Pending<Answer<Vec<Row>>>)>,
}

pub fn check(case: &Case) {
    let cuts = case.cuts.clone();
    let source = Source::new(case.spout, case.keys.clone())
        .cut_by(move |ask| cuts[(ask.attempt + 3 * ask.txid as usize + ask.partition) % cuts.len()]);
    let rig = Rig::new(case.path);
    let sink = CollectSink::new();
    let queries = Arc::default();
    inject_faults(case, &rig, &source, &queries);
    let last = run(case, &rig, &source, &sink, &queries);

    let states = 2 + usize::from(case.shape.derived) + usize::from(case.shape.reads);
    assert_eq!(history::check(&rig.history(), case.path, states), last.txid);

    let batches = source.seen().batches.clone();
    let mut committed: Vec<Tuple> =
        batches.range(..=last.txid).flat_map(|(_, tuples)| tuples).copied().collect();
    let mut shown = sink.rows();
    [&mut committed, &mut shown].into_iter().for_each(|tuples| tuples.sort_by_key(|tuple| tuple.partition));
    assert_eq!(committed, source.tuples(), "the committed batches hold each tuple once");
    assert_eq!(shown, source.tuples(), "the sink shows each tuple once, in order");

    let sent = std::mem::take(&mut queries.lock().sent);
    // A query may meet a fault, or the death of its run.
    let answers = sent.into_iter().filter_map(|(known, answer)| Some((known, wait(answer).ok()?)));
    for (known, Answer { value, txid, .. }) in [(last.txid, last)].into_iter().chain(answers) {
        assert!(txid >= known, "an answer is at {txid}, although {known} had committed");
        let rows = oracle::normalized(value);
        let exact = oracle::fold(case.shape, batches.range(..=txid).map(|(_, tuples)| tuples));
        if case.is_exact() {
            assert_eq!(rows, exact, "at txid {txid}");
        } else {
            assert!(
                oracle::misses_nothing(&rows, &exact),
                "at txid {txid}, {rows:?} lacks some of {exact:?}"
            );
        }
    }
}

fn inject_faults(case: &Case, rig: &Rig, source: &Source, queries: &Arc<Mutex<Queries>>) {
    let faults = case.store_faults.clone();
    let calls = AtomicUsize::new(0);
    let source = source.clone();
    let queries = queries.clone();
    rig.judge(move |step| {
        let call = calls.fetch_add(1, Ordering::Relaxed);
        if matches!(step, Step::Commit(_)) || step != Step::Read && call.is_multiple_of(5) {
            let known = source.seen().acknowledged;
            let queries = &mut *queries.lock();
            queries
                .sent
                .extend(queries.target.iter().map(|(client, function)| (known, client.call(function, ()))));
        }
        faults.get(&call).copied().unwrap_or(Verdict::Pass)
    });
}

/// The answer at the end of the input.
fn run(
    case: &Case,
    rig: &Rig,
    source: &Source,
    sink: &CollectSink<Tuple>,
    queries: &Mutex<Queries>,
) -> Answer<Vec<Row>> {
    let calls = Arc::default();
    for &workers in case.workers.iter().cycle().take(case.store_faults.len() + 1) {
        let (topology, everything) = graph::build(case, rig, source, sink, &calls);
        let config = rig.config().workers(workers).max_pending(case.max_pending).max_retries(100);
        let outcome = topology.start(config.encode_exchanges(case.encode_exchanges)).and_then(|running| {
            let client = running.client();
            queries.lock().target = Some((client.clone(), everything.clone()));
            wait(client.drained())?;
            rig.judge(|_| Verdict::Pass);
            wait(client.call(&everything, ()))
        });
        match outcome {
            Ok(answer) => return answer,
            Err(error) => assert!(was_injected(&error), "{error:?}"),
        }
    }
    panic!("more runs have failed than there were faults");
}

fn was_injected(error: &Error) -> bool {
    error.to_string().contains("an injected fault")
}
