//! Random queries over random input, against a batch engine, after every commit and across crashes.
//!
//! `LEISTER_TEST_SCALE` multiplies the number of queries, `LEISTER_SEED` picks others, and `LEISTER_QUERY` runs one again.

mod command;
mod input;
mod oracle;
mod query;
mod relational;
mod store;
mod temporal;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, bail, ensure};
use fastrand::Rng;
use leister::sink::CollectSink;
use leister::testing::{Driver, Fault, TestSpout};
use leister::{Change, Config, Topology};
use leister_sql::Job;

use self::input::{Batch, COLUMNS, LATENESS, Record, Shape};
use self::oracle::{Answer, Oracle};
use self::query::{Query, View};
use self::store::CountingStore;

const FAULTS: [Fault; 4] =
    [Fault::ErrorBeforeCommit, Fault::ErrorAfterCommit, Fault::CrashBeforeCommit, Fault::CrashAfterCommit];

#[derive(Clone, Default)]
struct Spouts {
    appending: [TestSpout<Record>; 2],
    changing: TestSpout<Change<Record>>,
}

impl Spouts {
    fn push(&self, batch: &Batch) {
        self.appending.iter().zip(&batch.appended).for_each(|(spout, rows)| spout.push(rows.clone()));
        self.changing.push(batch.changes.clone());
    }

    fn close(&self) {
        self.appending.iter().for_each(TestSpout::close);
        self.changing.close();
    }
}

/// A job, and the rows that its changes add up to.
struct Run {
    job: String,
    resumable: bool,
    appends: bool,
    sink: CollectSink<Change<Answer>>,
    seen: usize,
    rows: BTreeMap<Answer, usize>,
}

impl Run {
    fn builder(&self, spouts: &Spouts) -> impl FnMut(&Topology) -> anyhow::Result<()> + use<> {
        let (text, resumable, sink, spouts) =
            (self.job.clone(), self.resumable, self.sink.clone(), spouts.clone());
        move |topology| {
            let mut job = Job::new(topology)?;
            let timed = format!("{COLUMNS}, WATERMARK FOR t AS t - INTERVAL '{LATENESS}' MILLISECOND");
            for (name, spout) in ["a", "b"].into_iter().zip(&spouts.appending) {
                job.table(name, &timed, topology.new_stream(name, spout.clone()))?;
            }
            job.changing_table("c", COLUMNS, topology.new_stream("c", spouts.changing.clone()))?;
            job.execute(&text)?.resumable(resumable);
            job.build()?.changes("result")?.sink("result", sink.clone());
            Ok(())
        }
    }

    /// Commits all that there is to do, and checks each commit's changes.
    fn settle(&mut self, driver: &mut Driver<'_>) -> anyhow::Result<()> {
        loop {
            let is_idle = driver.step()?.is_none();
            let changes = self.sink.rows().split_off(self.seen);
            self.seen += changes.len();
            let mut inserted = Vec::new();
            inserted.extend(
                changes.iter().filter_map(|it| if let Change::Insert(row) = it { Some(row) } else { None }),
            );
            for change in &changes {
                let Change::Retract(row) = change else { continue };
                ensure!(!self.appends, "a query that only appends took back {row:?}");
                ensure!(!inserted.contains(&row), "one commit both inserts and retracts {row:?}");
                let copies = self.rows.get_mut(row).filter(|copies| **copies > 0);
                *copies.with_context(|| format!("{row:?} is retracted, and is not there"))? -= 1;
            }
            inserted.into_iter().for_each(|row| *self.rows.entry(row.clone()).or_default() += 1);
            if is_idle {
                return Ok(());
            }
        }
    }

    fn compare(&self, expected: &[Answer]) -> anyhow::Result<()> {
        let mut excess = BTreeMap::from_iter(self.rows.iter().map(|(row, &copies)| (row, copies as i64)));
        expected.iter().for_each(|row| *excess.entry(row).or_default() -= 1);
        let wrong = excess
            .iter()
            .filter(|it| *it.1 != 0)
            .take(8)
            .map(|(row, copies)| format!("\n{copies:+} {row:?}"));
        match String::from_iter(wrong) {
            wrong if wrong.is_empty() => Ok(()),
            wrong => bail!("of {} rows, the job has too many or too few of:{wrong}", expected.len()),
        }
    }
}

fn config(rng: &mut Rng, store: &CountingStore) -> Config {
    let config =
        Driver::config().store(store.clone()).workers(rng.usize(1..=3)).general_path(rng.u8(..4) == 0);
    if rng.bool() { config.cache_bytes(rng.usize(1..2000)) } else { config }
}

/// Gives the number of rows that were compared.
fn check(
    oracle: &Oracle,
    (job, sql): &(String, String),
    view: &View,
    shape: Shape,
    seed: u64,
) -> anyhow::Result<usize> {
    let rng = &mut Rng::with_seed(seed);
    let (batches, plan) =
        (input::batches(rng, shape), oracle.plan(sql).context("the batch engine refuses it")?);
    let (mut spouts, mut tables, mut compared) = (Spouts::default(), [const { Vec::new() }; 3], 0);
    let mut run = Run {
        job: job.clone(),
        resumable: shape.aligned && rng.u8(..4) == 0,
        appends: view.appends,
        sink: CollectSink::new(),
        seen: 0,
        rows: BTreeMap::new(),
    };
    let mut compare = |run: &Run, tables: &_, watermark| {
        let expected = oracle.run(&plan, tables, watermark).context("the batch engine fails")?;
        compared += expected.len();
        run.compare(&expected)
    };
    let store = CountingStore::default();
    let (mut driver, built) = Driver::start_with(config(rng, &store), run.builder(&spouts))?;
    built?;
    run.settle(&mut driver)?;
    let at_first = store.records();
    for (number, batch) in batches.iter().enumerate() {
        match rng.u8(..12) {
            0 => driver.restart_with(config(rng, &store), run.builder(&spouts))??,
            1..3 => driver.inject(FAULTS[rng.usize(..4)]),
            _ => {}
        }
        spouts.push(batch);
        run.settle(&mut driver)?;
        // The end of a resumable run's input closes nothing, and the next run carries on.
        if run.resumable && number == 1 {
            spouts.close();
            run.settle(&mut driver)?;
            spouts = Spouts::default();
            batches[..=number].iter().for_each(|batch| spouts.push(batch));
            driver.restart_with(config(rng, &store), run.builder(&spouts))??;
        }
        tables.iter_mut().zip(&batch.appended).for_each(|(table, rows)| table.extend(rows.iter().cloned()));
        for change in &batch.changes {
            match change {
                Change::Insert(row) => tables[2].push(row.clone()),
                Change::Retract(row) => {
                    drop(tables[2].remove(tables[2].iter().position(|it| it == row).unwrap()))
                }
            }
        }
        if view.prompt || batch.pauses {
            compare(&run, &tables, batch.watermark).with_context(|| format!("after batch {number}"))?;
        }
    }
    // When all rows have gone, the states hold what they did before any came.
    if !job.contains("FROM a") && !job.contains("FROM b") {
        ensure!(
            run.rows.values().all(|&copies| copies == 0) || !store.records().is_empty(),
            "nothing is stored"
        );
        spouts.changing.push(tables[2].drain(..).map(Change::Retract));
        run.settle(&mut driver)?;
        ensure!(store.records() == at_first, "with no rows left, there are records in {:?}", store.records());
    }
    if !run.resumable {
        spouts.close();
        run.settle(&mut driver)?;
        compare(&run, &tables, i64::MAX).context("at the end of the input")?;
    }
    Ok(compared)
}

#[test]
fn random_queries_agree_with_a_batch_engine_after_every_commit() {
    run_queries(0, 100, check);
}

#[test]
fn the_stored_rows_of_random_views_agree_with_a_batch_engine() {
    run_queries(1 << 31, 20, |oracle, texts, _, shape, seed| command::check(oracle, texts, shape, seed));
}

type Check = fn(&Oracle, &(String, String), &View, Shape, u64) -> anyhow::Result<usize>;

fn run_queries(first: u64, count: u32, check: Check) {
    let number_in = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let first = first + (number_in("LEISTER_SEED").unwrap_or(0) << 32);
    let seeds =
        number_in("LEISTER_QUERY").map_or(first..first + u64::from(harness::scaled(count)), |it| it..it + 1);
    // The batch engine recurses deeply in a build without optimization.
    let thread = std::thread::Builder::new().stack_size(256 << 20);
    thread.spawn(move || run_seeds(seeds, check)).unwrap().join().unwrap();
}

fn run_seeds(seeds: Range<u64>, check: Check) {
    let (oracle, mut kinds, mut rows, mut failures) = (Oracle::new(), BTreeMap::<_, u32>::new(), 0, 0);
    for seed in seeds.clone() {
        let mut rng = Rng::with_seed(seed);
        let (shape, depth) = (Shape { aligned: rng.u8(..3) > 0, unique: rng.bool() }, rng.u8(1..4));
        let mut query = Query { rng, shape, steps: Vec::new(), joins: 2, only_changing: seed % 5 == 0 };
        query.any(depth);
        query.steps.iter().for_each(|step| *kinds.entry(step.kind).or_default() += 1);
        let columns = query.result_columns();
        let attempt = |step: usize| {
            let texts = query.texts(step, &columns);
            let checked = catch_unwind(AssertUnwindSafe(|| {
                check(&oracle, &texts, &query.steps[step].view, shape, !seed)
            }));
            checked.unwrap_or_else(|_| bail!("it panics")).map_err(|cause| (texts, cause))
        };
        match attempt(query.steps.len() - 1) {
            Ok(compared) => rows += compared,
            Err(failure) => {
                // The first view that is wrong makes the shortest job.
                let mut earlier =
                    (0..query.steps.len() - 1).filter(|&step| !query.steps[step].view.unfinished);
                let ((job, sql), cause) = earlier.find_map(|step| attempt(step).err()).unwrap_or(failure);
                eprintln!("LEISTER_QUERY={seed}, {shape:?}: {cause:#}\n{job}\nThe batch query:\n{sql}\n");
                failures += 1;
                assert!(failures < 20, "many queries fail");
            }
        }
        if (seed + 1 - seeds.start).is_multiple_of(20) {
            println!("{} queries, {failures} wrong, {rows} rows compared", seed + 1 - seeds.start);
        }
    }
    println!("They have {kinds:?}");
    assert_eq!(failures, 0, "queries fail");
    assert!(seeds.count() < 100 || kinds.len() >= 20 && rows > 1000, "little is covered");
}
