//! Spouts and sinks with their tuple types erased.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::sink::{Publish, Recover, Sink, Stage};
use crate::spout::{
    Batch, Committed, LagGauge, LagUnit, Next, Open, Pace, PartitionStatus, Positions, Spout,
};
use crate::tuples::{AnyValue, unbox};
use crate::{Guarantee, Txid};

/// What to ask a spout for.
#[derive(Clone, Copy)]
pub struct Slice<'a> {
    pub txid: Txid,
    pub clock: i64,
    pub records: usize,
    pub bytes: usize,
    /// The moves of an attempt that is to be repeated.
    pub repeat: Option<&'a Positions>,
    /// Where history ends, if that is what to read.
    pub reread_to: Option<&'a Positions>,
    /// The topology stops after this batch.
    pub last: bool,
    /// A table that loads first has yet to catch up.
    pub held: bool,
    pub pace: Option<&'a Arc<Pace>>,
}

pub struct AnyCut {
    /// Each piece, with its number of records.
    pub pieces: Vec<(AnyValue, usize)>,
    /// The records of each partition. Filled only if the slice has a pace.
    pub by_partition: BTreeMap<Arc<str>, usize>,
    pub bytes: usize,
    /// Which input this is, for error messages.
    pub range: String,
    pub moves: Positions,
    pub statuses: Vec<(Arc<str>, PartitionStatus)>,
    pub backlog: Option<u64>,
    pub blocked: u64,
    pub warnings: Vec<String>,
    pub next: Next,
}

pub trait AnySpout: Send {
    fn guarantee(&self) -> Guarantee;
    fn is_aligned(&self) -> bool;
    fn can_reread(&self) -> bool;
    fn lag_unit(&self) -> LagUnit;
    fn lag_gauge(&self) -> Option<Box<dyn LagGauge>>;
    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()>;
    fn cut(&mut self, slice: Slice<'_>) -> anyhow::Result<AnyCut>;
    fn committed(&mut self, context: &Committed) -> anyhow::Result<()>;
}

pub(crate) struct ErasedSpout<S>(pub S);

impl<S: Spout> AnySpout for ErasedSpout<S> {
    fn guarantee(&self) -> Guarantee {
        self.0.guarantee()
    }

    fn is_aligned(&self) -> bool {
        self.0.is_aligned()
    }

    fn can_reread(&self) -> bool {
        self.0.can_reread()
    }

    fn lag_unit(&self) -> LagUnit {
        self.0.lag_unit()
    }

    fn lag_gauge(&self) -> Option<Box<dyn LagGauge>> {
        self.0.lag_gauge()
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        self.0.open(context)
    }

    fn cut(&mut self, slice: Slice<'_>) -> anyhow::Result<AnyCut> {
        let mut batch = Batch::new(
            slice.txid,
            leister_core::time::Timestamp::from_millis(slice.clock),
            slice.records,
            slice.bytes,
        )
        .last(slice.last)
        .held(slice.held)
        .paced(slice.pace.cloned());
        let next = match slice.repeat {
            Some(end) => self.0.repeat_batch(end, &mut batch).map(|()| Next::Now)?,
            None if let Some(end) = slice.reread_to => self.0.reread_batch(end, &mut batch)?,
            None => self.0.next_batch(&mut batch)?,
        };
        let cut = batch.into_cut();
        let records: usize = cut.pieces.iter().map(|piece| piece.records()).sum();
        let range = match cut.pieces.first().map(|piece| (piece.origin(), piece.partition())) {
            Some((Some((source, first)), _)) => format!("{records} records from {source}:{first} on"),
            Some((None, partition)) => format!("{records} records from partition `{partition}` on"),
            None => String::new(),
        };
        let bytes = cut.pieces.iter().map(|piece| piece.size()).sum();
        let mut by_partition = BTreeMap::new();
        if slice.pace.is_some() {
            for piece in &cut.pieces {
                tally(&mut by_partition, piece.partition(), piece.records());
            }
        }
        let pieces = cut.pieces.into_iter().map(|piece| {
            let records = piece.records();
            (Box::new(piece) as AnyValue, records)
        });
        Ok(AnyCut {
            pieces: pieces.collect(),
            by_partition,
            bytes,
            range,
            moves: cut.moves,
            statuses: cut.statuses,
            backlog: cut.backlog,
            blocked: cut.blocked,
            warnings: cut.warnings,
            next,
        })
    }

    fn committed(&mut self, context: &Committed) -> anyhow::Result<()> {
        self.0.committed(context)
    }
}

fn tally(all: &mut BTreeMap<Arc<str>, usize>, partition: &str, records: usize) {
    match all.get_mut(partition) {
        Some(sum) => *sum += records,
        None => _ = all.insert(partition.into(), records),
    }
}

pub trait AnySink: Send {
    fn recover(&mut self, context: &Recover<'_>) -> anyhow::Result<()>;
    /// Each of `rows` is a `Vec` of the sink's rows.
    fn stage(&mut self, rows: Vec<AnyValue>, context: &mut Stage) -> anyhow::Result<()>;
    fn publish(&mut self, context: &Publish<'_>) -> anyhow::Result<()>;
    fn tick(&mut self) -> anyhow::Result<()>;
    fn wants_ticks(&self) -> bool;
    fn close(&mut self) -> anyhow::Result<()>;
}

pub(crate) struct ErasedSink<S, T>(pub S, pub PhantomData<fn(T)>);

impl<T: 'static, S: Sink<T>> AnySink for ErasedSink<S, T> {
    fn recover(&mut self, context: &Recover<'_>) -> anyhow::Result<()> {
        self.0.recover(context)
    }

    fn stage(&mut self, rows: Vec<AnyValue>, context: &mut Stage) -> anyhow::Result<()> {
        let all = rows.into_iter().map(|rows| unbox::<Vec<T>>(rows)).reduce(|mut all, mut more| {
            all.append(&mut more);
            all
        });
        self.0.stage(all.unwrap_or_default(), context)
    }

    fn publish(&mut self, context: &Publish<'_>) -> anyhow::Result<()> {
        self.0.publish(context)
    }

    fn tick(&mut self) -> anyhow::Result<()> {
        self.0.tick(&Default::default())
    }

    fn wants_ticks(&self) -> bool {
        self.0.wants_ticks()
    }

    fn close(&mut self) -> anyhow::Result<()> {
        self.0.close(&Default::default())
    }
}
