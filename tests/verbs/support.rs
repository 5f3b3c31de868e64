use std::fmt::Debug;
use std::time::Duration;

use leister::aggregate::BatchInfo;
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::spout::{Batch, Next, Open, Piece, Positions, Spout};
use leister::store::Codec;
use leister::{Data, Emitter, Error, Guarantee, Running, Txid, Value};
use proptest::test_runner::{Config as Cases, RngSeed};

pub const CODECS: [Codec; 2] = [Codec::MessagePack, Codec::Json];

pub trait Row: Value + Sync + Ord + Debug {}
impl<T: Value + Sync + Ord + Debug> Row for T {}

/// One worker, and three whose exchanges are serialized.
pub fn configs() -> [(usize, Config); 2] {
    [1, 3].map(|workers| (workers, config(workers)))
}

pub fn config(workers: usize) -> Config {
    Config::new().workers(workers).encode_exchanges(workers > 1).retry_backoff(Duration::ZERO)
}

/// Seeded cases, as many times more as `LEISTER_TEST_SCALE` says.
pub fn cases(count: u32) -> Cases {
    let cases = harness::scaled(count);
    let rng_seed = RngSeed::Fixed(4);
    Cases { cases, rng_seed, failure_persistence: None, max_shrink_iters: 300, ..Cases::default() }
}

/// Fixed batches with a piece for each tuple, so that even a small batch is spread over the workers.
pub struct Scattered<T> {
    batches: Vec<Vec<T>>,
    given: usize,
}

pub fn scattered<T: Clone>(batches: &[impl AsRef<[T]>]) -> Scattered<T> {
    Scattered { batches: batches.iter().map(|batch| batch.as_ref().to_vec()).collect(), given: 0 }
}

impl<T: Clone + Send + 'static> Spout for Scattered<T> {
    type Item = T;

    fn guarantee(&self) -> Guarantee {
        Guarantee::Transactional
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        self.given =
            if context.process == 0 { context.positions.get("all")?.unwrap_or(0) } else { usize::MAX };
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        if let Some(tuples) = self.batches.get(self.given) {
            for tuple in tuples.iter().cloned() {
                batch.add(Piece::new("all", 1, |out| {
                    out.emit(tuple);
                    Ok(())
                }));
            }
            self.given += 1;
            batch.set_position("all", &self.given)?;
        }
        Ok(if self.given < self.batches.len() { Next::Now } else { Next::Done })
    }

    fn repeat_batch(&mut self, end: &Positions, batch: &mut Batch<T>) -> anyhow::Result<()> {
        if end.get::<usize>("all")?.is_some() {
            self.next_batch(batch)?;
        }
        Ok(())
    }
}

/// Passes each tuple on with its txid and its worker.
pub struct Locate;

impl<T: Send + 'static> Aggregator<T> for Locate {
    type State = BatchInfo;
    type Output = (Txid, usize, T);

    fn init(&self, batch: &BatchInfo) -> BatchInfo {
        *batch
    }

    fn aggregate(
        &self,
        batch: &mut BatchInfo,
        tuple: T,
        out: &mut Emitter<'_, Self::Output>,
    ) -> anyhow::Result<()> {
        out.emit((batch.txid, batch.partition.index, tuple));
        Ok(())
    }

    fn complete(&self, _: BatchInfo, _: &mut Emitter<'_, Self::Output>) -> anyhow::Result<()> {
        Ok(())
    }
}

/// The rows of a stream, batch by batch.
#[derive(Clone)]
pub struct Output<T>(CollectSink<(Txid, usize, T)>);

impl<T: Value> Output<T> {
    pub fn new() -> Self {
        Self(CollectSink::new())
    }

    pub fn of(name: &str, stream: Stream<T>) -> Self {
        let output = Self::new();
        output.take(name, stream);
        output
    }

    pub fn take(&self, name: &str, stream: Stream<T>) {
        stream.partition_aggregate(Locate).sink(name, self.0.clone());
    }

    pub fn batches(&self, count: usize) -> Vec<Vec<T>> {
        let mut batches = vec![Vec::new(); count];
        self.0.rows().into_iter().for_each(|(txid, _, row)| batches[txid as usize - 1].push(row));
        batches
    }
}

/// Starts the topology, and waits until all of its input has committed.
pub fn drain(topology: Topology, config: Config) -> Result<Running, Error> {
    let running = topology.start(config)?;
    running.client().drained().wait()?;
    Ok(running)
}

/// What `build` makes of each batch.
pub fn run<T: Clone + Send + 'static, U: Value>(
    config: Config,
    batches: &[&[T]],
    build: impl FnOnce(Stream<T>) -> Stream<U>,
) -> Result<Vec<Vec<U>>, Error> {
    let topology = Topology::new("verbs");
    let output = Output::of("output", build(topology.new_stream("input", scattered(batches))));
    drain(topology, config)?.shutdown()?;
    Ok(output.batches(batches.len()))
}

/// What `build` makes of each batch, when that is a DRPC request.
pub fn ask<T: Value, U: Data>(
    config: Config,
    batches: &[&[T]],
    build: impl FnOnce(Stream<T>) -> Stream<U>,
) -> Vec<Result<Vec<U>, Error>> {
    let topology = Topology::new("verbs");
    let function = topology.new_function("ask", |args: Stream<Vec<T>>| build(args.flat_map(|batch| batch)));
    let running = topology.start(config).unwrap();
    let calls: Vec<_> =
        batches.iter().map(|batch| running.client().call(&function, batch.to_vec())).collect();
    calls.into_iter().map(|call| Ok(call.wait()?.value)).collect()
}

pub fn sorted<T: Ord>(batches: impl IntoIterator<Item = Vec<T>>) -> Vec<Vec<T>> {
    let mut batches = Vec::from_iter(batches);
    batches.iter_mut().for_each(|batch| batch.sort());
    batches
}

/// Checks each batch's rows, in any order, on one worker and on three.
#[track_caller]
pub fn check_batches<T: Row, U: Row>(
    batches: &[&[T]],
    build: impl Fn(Stream<T>) -> Stream<U>,
    expected: &[&[U]],
) {
    for (workers, config) in configs() {
        assert_eq!(sorted(run(config, batches, &build).unwrap()), expected, "{workers} workers");
    }
}

/// [`check_batches`], and the same for DRPC requests.
#[track_caller]
pub fn check<T: Row, U: Row>(batches: &[&[T]], build: impl Fn(Stream<T>) -> Stream<U>, expected: &[&[U]]) {
    check_batches(batches, &build, expected);
    for (workers, config) in configs() {
        let answers = ask(config, batches, |stream| build(stream.shuffle()));
        assert_eq!(sorted(answers.into_iter().map(Result::unwrap)), expected, "DRPC, {workers} workers");
    }
}

/// Like [`check`], where the order of the tuples and of the rows matters.
#[track_caller]
pub fn check_in_order<T: Row, U: Row>(
    batches: &[&[T]],
    build: impl Fn(Stream<T>) -> Stream<U>,
    expected: &[&[U]],
) {
    for (workers, config) in configs() {
        assert_eq!(run(config.clone(), batches, &build).unwrap(), expected, "{workers} workers");
        let answers: Vec<_> = ask(config, batches, &build).into_iter().map(Result::unwrap).collect();
        assert_eq!(answers, expected, "DRPC, {workers} workers");
    }
}

/// A reducer whose result shows the order of its tuples.
pub fn digits() -> impl Reducer<u32, Value = u32> {
    fold(0, |number, digit| *number = *number * 10 + digit)
}

/// The value of these tuples, combined one by one.
pub fn combined<T, C: Combiner<T>>(combiner: &C, tuples: impl IntoIterator<Item = T>) -> C::Value {
    tuples.into_iter().fold(combiner.zero(), |mut total, tuple| {
        let part = combiner.init(&tuple);
        combiner.check(&total, &part).unwrap();
        combiner.combine(&mut total, part);
        total
    })
}

#[track_caller]
pub fn assert_says(error: &Error, parts: &[&str]) {
    for part in parts {
        assert!(error.to_string().contains(part), "`{part}` is not in: {error}");
    }
}
