//! The spout for objects.
//!
//! One thread lists the input (`selection`, `lister`), and others download and decompress it (`remote`, `content`). The
//! feeder keeps the positions (`ledger`), puts the unread parts in order (`queue`), divides a batch among them
//! (`turns`) and finds where records end (`reader`, `text`, `blocks`). The workers decode the records.

mod ahead;
mod batcher;
mod blocks;
mod content;
mod failure;
mod ledger;
mod lister;
mod position;
mod queue;
mod reader;
mod remote;
mod replay;
mod selection;
mod task;
mod text;
mod turns;

use std::fmt;
use std::time::Duration;

use leister_core::spout::{Batch, LagGauge, LagUnit, Next, Open, Positions, Spout};
use leister_core::{Error, ErrorKind, Guarantee};
use leister_formats::{Format, Line};
use serde::de::DeserializeOwned;

use self::batcher::{Batcher, Options};
use self::lister::Lag;
use crate::storage::Place;

/// Reads the objects of S3 or HDFS, and resumes where it stopped.
///
/// Its place is an object, a folder with those below it, or a glob. Compressed objects are unpacked. A record that
/// cannot be read is rejected with its object, line and cause. The spout is transactional.
///
/// ```no_run
/// use leister::format::Format;
/// use leister::lake::place;
/// use leister::spout::ObjectSpout;
///
/// let logs = ObjectSpout::lines(place("s3://lake/logs/2026-*")?).follow();
/// let sales = ObjectSpout::new(place("s3://lake/sales/")?, Format::<(String, u32)>::csv().separator(b';'));
/// # anyhow::Ok(())
/// ```
pub struct ObjectSpout<T = Line> {
    format: Format<T>,
    options: Options,
    lag: Lag,
    batcher: Option<Batcher<T>>,
}

impl ObjectSpout {
    /// The lines of the objects.
    pub fn lines(place: Place) -> Self {
        Self::new(place, Format::lines())
    }

    /// The rows of CSV objects. Columns are matched to fields whatever their order, case and spacing.
    pub fn csv<T: DeserializeOwned>(place: Place) -> ObjectSpout<T> {
        ObjectSpout::new(place, Format::csv())
    }

    /// The values of objects with one JSON value on each line.
    pub fn json_lines<T: DeserializeOwned>(place: Place) -> ObjectSpout<T> {
        ObjectSpout::new(place, Format::json_lines())
    }

    /// JSON objects: in an array or one after another, on one line or on many.
    pub fn json<T: DeserializeOwned>(place: Place) -> ObjectSpout<T> {
        ObjectSpout::new(place, Format::json())
    }

    /// The rows of Parquet objects. Only the columns that `T` has fields for are downloaded.
    #[cfg(feature = "parquet")]
    pub fn parquet<T: DeserializeOwned>(place: Place) -> ObjectSpout<T> {
        ObjectSpout::new(place, Format::parquet())
    }

    /// The records of Avro objects, whichever schema each was written with.
    #[cfg(feature = "avro")]
    pub fn avro<T: DeserializeOwned>(place: Place) -> ObjectSpout<T> {
        ObjectSpout::new(place, Format::avro())
    }
}

impl<T> ObjectSpout<T> {
    /// The records of objects in any format.
    pub fn new(place: Place, format: Format<T>) -> Self {
        let options = Options {
            places: vec![place],
            excluded: Vec::new(),
            follow: false,
            poll_interval: Duration::from_secs(1),
            forget_after: Duration::from_secs(7 * 24 * 60 * 60),
            split_bytes: 128 << 20,
        };
        Self { format, options, lag: Lag::default(), batcher: None }
    }

    /// Also reads this object, folder or glob. An object that is named twice is read once.
    #[must_use]
    pub fn and(mut self, place: Place) -> Self {
        self.options.places.push(place);
        self
    }

    /// Leaves out an object or a folder.
    #[must_use]
    pub fn exclude(mut self, place: Place) -> Self {
        self.options.excluded.push(place);
        self
    }

    /// Keeps watching for new and replaced objects.
    #[must_use]
    pub fn follow(mut self) -> Self {
        self.options.follow = true;
        self
    }

    /// The pause between two listings of a followed input. The default is 1 s.
    #[must_use]
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.options.poll_interval = interval;
        self
    }

    /// How long the position of a deleted object is kept. If it returns later, it is read again. The default is 7 days.
    #[must_use]
    pub fn forget_after(mut self, absence: Duration) -> Self {
        self.options.forget_after = absence;
        self
    }

    /// The size of the parts in which a cluster reads an object. Every process must set the same. The default is
    /// 128 MiB, and the least 4 KiB.
    #[must_use]
    pub fn split_bytes(mut self, bytes: u64) -> Self {
        self.options.split_bytes = bytes.max(text::START_BYTES as u64);
        self
    }

    fn batcher(&mut self) -> Result<&mut Batcher<T>, Error> {
        let message = "the object spout was asked for a batch before it was opened";
        self.batcher.as_mut().ok_or_else(|| Error::new(ErrorKind::Topology, message))
    }
}

impl<T: Send + 'static> Spout for ObjectSpout<T> {
    type Item = T;

    fn guarantee(&self) -> Guarantee {
        Guarantee::Transactional
    }

    fn lag_unit(&self) -> LagUnit {
        LagUnit::Bytes
    }

    fn lag_gauge(&self) -> Option<Box<dyn LagGauge>> {
        self.options.follow.then(|| Box::new(self.lag.clone()) as _)
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        self.batcher = None;
        self.lag.set(None);
        self.batcher = Some(Batcher::new(&self.format, &self.options, &self.lag, context)?);
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        self.batcher()?.next_batch(batch)
    }

    fn repeat_batch(&mut self, end: &Positions, batch: &mut Batch<T>) -> anyhow::Result<()> {
        self.batcher()?.repeat_batch(end, batch)
    }

    fn can_reread(&self) -> bool {
        true
    }

    fn reread_batch(&mut self, end: &Positions, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        self.batcher()?.reread_batch(end, batch)
    }
}

impl<T> fmt::Debug for ObjectSpout<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ObjectSpout").field("options", &self.options).finish_non_exhaustive()
    }
}
