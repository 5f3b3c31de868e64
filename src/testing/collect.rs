use crate::sink::CollectSink;
use crate::spout::FixedBatchSpout;
use crate::{Config, Data, Error, Start, Stream, Topology};

/// Runs batches through a function from stream to stream, on one worker and in memory, and returns the rows
/// of all batches in order. A batch that fails is not tried again.
///
/// ```
/// use leister::{aggregate::Sum, testing::collect};
///
/// let sums = collect([vec![1_u32, 2], vec![], vec![4]], |numbers| numbers.aggregate(Sum))?;
/// assert_eq!(sums, [3, 0, 4]);
/// # anyhow::Ok(())
/// ```
pub fn collect<T, U>(
    batches: impl IntoIterator<Item = impl IntoIterator<Item = T>>,
    build: impl FnOnce(Stream<T>) -> Stream<U>,
) -> Result<Vec<U>, Error>
where
    T: Clone + Send + Sync + 'static,
    U: Data + Clone,
{
    collect_with(Config::new().workers(1).max_retries(0), batches, build)
}

/// Like [`collect`], with a configuration of your own.
///
/// ```
/// use leister::{Config, testing::collect_with};
///
/// let config = Config::new().workers(3).encode_exchanges(true);
/// assert_eq!(collect_with(config, [[7]], |numbers| numbers.broadcast())?, [7, 7, 7]);
/// # anyhow::Ok(())
/// ```
pub fn collect_with<T, U>(
    config: Config,
    batches: impl IntoIterator<Item = impl IntoIterator<Item = T>>,
    build: impl FnOnce(Stream<T>) -> Stream<U>,
) -> Result<Vec<U>, Error>
where
    T: Clone + Send + Sync + 'static,
    U: Data + Clone,
{
    let topology = Topology::new("collect");
    let sink = CollectSink::new();
    build(topology.new_stream("batches", FixedBatchSpout::from_batches(batches))).sink("rows", sink.clone());
    run_to_end(topology, config)?;
    Ok(sink.rows())
}

fn run_to_end(topology: Topology, config: Config) -> Result<(), Error> {
    let running = topology.start(config)?;
    let drained = running.client().drained().wait();
    running.shutdown()?;
    drained.map(drop)
}
