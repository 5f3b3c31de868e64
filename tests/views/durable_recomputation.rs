//! Every verb of durable views, from a state and from a stream, against recomputation through faults and restarts.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use leister::Change;
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::testing::{Driver, Fault, TestSpout};
use leister::view::DurableView;

use crate::support::{apply, sorted};

type Table = BTreeMap<u16, i32>;
type Writes = TestSpout<(u16, Option<i32>)>;

/// A verb's number, a key, and a result in numbers.
type Row = (u8, u16, Vec<i64>);

const FAULTS: [Fault; 4] =
    [Fault::ErrorBeforeCommit, Fault::ErrorAfterCommit, Fault::CrashBeforeCommit, Fault::CrashAfterCommit];

fn group(key: u16, value: i32) -> u16 {
    (key + value.unsigned_abs() as u16) % 7
}

fn every_verb(left: DurableView<u16, i32>, right: DurableView<u16, i32>) -> Vec<DurableView<u16, Vec<i64>>> {
    let groups = || left.clone().regroup(|key, value| (group(key, value), value));
    let few = right.clone().filter(|key, _| *key < 6).flat_map(|key, value| [(key, value), (key / 2, value)]);
    vec![
        groups().count().map(|_, count| vec![count as i64]),
        groups().sum().map(|_, sum| vec![sum]),
        groups().min().map(|_, least| vec![least.into()]),
        groups().max().map(|_, most| vec![most.into()]),
        groups().count_distinct().map(|_, count| vec![count as i64]),
        groups().top(3, |value| *value).map(|_, value| vec![value.into()]),
        groups().reduce(|_, values| sorted(values.into_iter().map(i64::from).collect())),
        left.clone().join(right).map(|_, (left, right)| vec![left.into(), right.into()]),
        groups()
            .left_join(few)
            .map(|_, (left, right)| [left].into_iter().chain(right).map(i64::from).collect()),
    ]
}

fn recompute(left: &Table, right: &Table) -> Vec<Row> {
    let mut groups = BTreeMap::<u16, Vec<i64>>::new();
    left.iter().for_each(|(&key, &value)| groups.entry(group(key, value)).or_default().push(value.into()));
    let few: Vec<_> = right.range(..6).flat_map(|(&key, &value)| [(key, value), (key / 2, value)]).collect();
    let mut rows = Vec::new();
    for (key, values) in groups {
        let values = sorted(values);
        let distinct = values.iter().collect::<BTreeSet<_>>().len();
        let numbers =
            [values.len() as i64, values.iter().sum(), values[0], values[values.len() - 1], distinct as i64];
        rows.extend((0..).zip(numbers).map(|(verb, number)| (verb, key, vec![number])));
        rows.extend(values.iter().rev().take(3).map(|&value| (5, key, vec![value])));
        let matches: Vec<i64> = few.iter().filter(|row| row.0 == key).map(|row| row.1.into()).collect();
        for &value in &values {
            rows.extend(matches.iter().map(|&other| (8, key, vec![value, other])));
            rows.extend(matches.is_empty().then(|| (8, key, vec![value])));
        }
        rows.push((6, key, values));
    }
    let pair = |(&key, &value): (&u16, &i32)| Some((7, key, vec![value.into(), (*right.get(&key)?).into()]));
    rows.extend(left.iter().filter_map(pair));
    sorted(rows)
}

#[derive(Clone, Default)]
struct Job {
    inputs: [Writes; 2],
    version: u32,
    /// Of the view of the states, and of the view of their streams.
    outputs: [CollectSink<Change<Row>>; 2],
}

type Handles = (MapState<u16, u64>, RowState<(), (std::cmp::Reverse<i32>, u16), i32>);

impl Job {
    fn build(&self, topology: &Topology) -> Handles {
        let [left, right] = [0, 1].map(|side| {
            let writes = topology.new_stream(&format!("in{side}"), self.inputs[side].clone());
            writes.persistent_upsert(&format!("table{side}"), Opaque::with_log())
        });
        let sink = |name: &str, views: Vec<DurableView<u16, Vec<i64>>>, output: &CollectSink<_>| {
            let rows = (0..).zip(views).map(|(verb, view)| {
                view.retract_stream().map(move |change| change.map(|(key, result)| (verb, key, result)))
            });
            rows.reduce(Stream::merge).unwrap().sink(name, output.clone());
        };
        let stored = |state: &MapState<u16, i32>| state.durable_view("stored", self.version);
        let streamed = |state: &MapState<u16, i32>| state.retract_stream().into_view("streamed");
        sink(&format!("stored{}", self.version), every_verb(stored(&left), stored(&right)), &self.outputs[0]);
        sink("streamed", every_verb(streamed(&left), streamed(&right)), &self.outputs[1]);
        topology.drop_sink(&format!("stored{}", self.version - 1));
        let counts = stored(&left).regroup(|key, value| (group(key, value), ())).count().materialize();
        (counts, stored(&left).ranking(|_, value| *value))
    }
}

fn config(random: &mut Rng) -> Config {
    let cache_bytes = [2000, 8000, 1 << 24][random.usize(..3)];
    Driver::config().workers(random.usize(1..5)).general_path(random.bool()).cache_bytes(cache_bytes)
}

fn run(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let mut job = Job { version: 1, ..Job::default() };
    let builder = |job: Job| move |topology: &Topology| job.build(topology);
    let (mut driver, mut handles) = Driver::start_with(config(&mut random), builder(job.clone())).unwrap();
    let mut tables = [Table::new(), Table::new()];
    for round in 0..24 {
        if random.u8(..4) == 0 {
            if random.bool() {
                job.version += 1;
                job.outputs[0] = CollectSink::new();
            }
            handles = driver.restart_with(config(&mut random), builder(job.clone())).unwrap();
        }
        for (input, table) in job.inputs.iter().zip(&mut tables) {
            let write = |random: &mut Rng| {
                let keys = if random.bool() { 8 } else { 200 };
                (random.u16(..keys), (random.u8(..3) > 0).then(|| random.i32(-9..9)))
            };
            let count = random.usize(..if round == 0 { 300 } else { 20 });
            let writes: Vec<_> = (0..count).map(|_| write(&mut random)).collect();
            for &(key, value) in &writes {
                match value {
                    Some(value) => table.insert(key, value),
                    None => table.remove(&key),
                };
            }
            input.push(writes);
        }
        if random.bool() {
            driver.inject(FAULTS[random.usize(..4)]);
        }
        // A rebuild is left unfinished in most rounds.
        driver.step().unwrap();
        if round % 4 < 3 {
            continue;
        }
        driver.run().unwrap();
        let expected = recompute(&tables[0], &tables[1]);
        for (index, output) in job.outputs.iter().enumerate() {
            assert_eq!(apply(output.rows()), expected, "seed {seed}, round {round}, output {index}");
        }
        let counts = expected.iter().filter(|row| row.0 == 0).map(|row| (row.1, row.2[0] as u64));
        assert_eq!(driver.scan(&handles.0).unwrap(), counts.collect::<Vec<_>>(), "seed {seed}");
        let ranking = tables[0].iter().map(|(&key, &value)| ((std::cmp::Reverse(value), key), value));
        assert_eq!(
            driver.range(&handles.1, (), RowRange::all()).unwrap(),
            sorted(ranking.collect()),
            "seed {seed}"
        );
    }
}

#[test]
fn every_verb_equals_its_recomputation() {
    (0..harness::scaled(6)).for_each(|seed| run(seed as u64));
}
