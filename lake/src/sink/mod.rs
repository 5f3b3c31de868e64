//! Writes rows to files in a folder, an object store or a distributed file system.
//!
//! Each worker stages its rows of a batch as one *segment*, which holds a *piece* for each partition. When a file is
//! due, the worker joins its pieces into a sealed upload, in the background, and names that in a later batch. Once
//! that batch has committed, the publisher notes it in the storage, shows the file, and deletes the spent segments.
//! At a recovery or a stop, the publisher joins what is left by itself.

mod backlog;
mod calls;
mod join;
mod layout;
mod ledger;
mod notes;
mod partition;
mod publisher;
mod segment;
mod settings;
mod worker;

use std::fmt;
use std::time::Duration;

use leister_core::sink::{PartSink, Sink, StagePart};
use leister_core::time::Timestamp;
use leister_core::{Error, ErrorKind};
use leister_formats::{Encoded, RowEncoder, WriteFormat};
use serde::Serialize;

use crate::storage::Place;
pub use partition::{NULL, PartitionPath, fits_folder_name};
use partition::{Period, Rule};
use publisher::Publisher;
use settings::Settings;
use worker::Workers;

/// Takes the rows, and what stands for their txid.
type Encode<T> = Box<dyn Fn(&mut RowEncoder, &[&T], u64) -> anyhow::Result<Encoded> + Send + Sync>;

/// Writes each row once to files in a folder, S3 or HDFS, from all workers. Give it to `sink_in_parts`.
///
/// A file shows whole, when it has 128 MiB, within a minute of its first row, when its partition is complete, when
/// the topology stops, and at a recovery. It may then be moved or deleted.
///
/// ```
/// use leister::prelude::*;
/// use leister::sink::ObjectSink;
///
/// let out = tempfile::tempdir()?;
/// let sink = ObjectSink::csv(leister::lake::folder(out.path()))
///     .partition_by("city", |sale: &(&'static str, u32)| sale.0)
///     .with_success_markers();
///
/// let topology = Topology::new("sales");
/// let sales = topology.new_stream("sales", FixedBatchSpout::new(2, [0, 1]));
/// sales.map(|number| (["Oslo", "A/B"][number], 7)).sink_in_parts("sales", sink);
/// topology.start(Config::new())?.wait()?;
/// assert!(out.path().join("city=A%2FB/_SUCCESS").exists());
/// # anyhow::Ok(())
/// ```
pub struct ObjectSink<T> {
    settings: Settings,
    rules: Vec<Rule<T>>,
    zone: String,
    encode: Encode<T>,
}

impl<T: Serialize + 'static> ObjectSink<T> {
    /// Writes files of this format in and below `place`.
    pub fn new(place: Place, format: WriteFormat) -> Self {
        let (roll_bytes, roll_age) = (128 << 20, Duration::from_secs(60));
        Self {
            settings: Settings { place, format, roll_bytes, roll_age, markers: false },
            rules: Vec::new(),
            zone: "UTC".to_owned(),
            encode: Box::new(|encoder, rows, _| encoder.encode(rows)),
        }
    }

    /// Writes each row as a line of JSON.
    pub fn json_lines(place: Place) -> Self {
        Self::new(place, WriteFormat::json_lines())
    }

    /// Writes each row as a CSV record. Each file has a header, if the rows have names.
    pub fn csv(place: Place) -> Self {
        Self::new(place, WriteFormat::csv())
    }

    /// Shows a file once it has this many bytes, as they are before Parquet's compression. A worker's rows of one
    /// batch are never split, so files come out a little larger.
    #[must_use]
    pub fn roll_at_bytes(mut self, bytes: u64) -> Self {
        self.settings.roll_bytes = bytes;
        self
    }

    /// Starts to write all of a worker's files this long after the oldest row that waits for one.
    #[must_use]
    pub fn roll_after(mut self, age: Duration) -> Self {
        self.settings.roll_age = age;
        self
    }

    /// Puts each row in the folder `name=value`, below those of earlier calls. The row is still written whole.
    ///
    /// Text stands as [`PartitionPath::push`] has it, `None` as [`PartitionPath::push_null`], and any other value as JSON.
    #[must_use]
    pub fn partition_by<V: Serialize>(
        self,
        name: &str,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> Self {
        let name = name.to_owned();
        self.partition_with(move |row, partition| {
            match serde_json::to_value(value(row))? {
                serde_json::Value::Null => partition.push_null(&name),
                serde_json::Value::String(text) => partition.push(&name, text),
                other => partition.push(&name, other),
            }
            Ok(())
        })
    }

    /// Puts each row in the folder of its day, such as `day=2026-03-01`.
    #[must_use]
    pub fn partition_by_day(self, time: impl Fn(&T) -> Timestamp + Send + Sync + 'static) -> Self {
        self.partition_with(move |row, partition| partition.push_period(Period::Day, time(row)))
    }

    /// Puts each row in the folder of its hour, such as `day=2026-03-01/hour=14`.
    #[must_use]
    pub fn partition_by_hour(self, time: impl Fn(&T) -> Timestamp + Send + Sync + 'static) -> Self {
        self.partition_with(move |row, partition| partition.push_period(Period::Hour, time(row)))
    }

    /// Has a function name each row's folders, below those of earlier calls. An error stops the job, with nothing of
    /// that batch committed.
    #[must_use]
    pub fn partition_with(
        mut self,
        rule: impl Fn(&T, &mut PartitionPath) -> anyhow::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.rules.push(Box::new(rule));
        self
    }

    /// Counts days and hours in an IANA zone, such as `Europe/Berlin`, instead of UTC.
    #[must_use]
    pub fn time_zone(self, zone: &str) -> Self {
        Self { zone: zone.to_owned(), ..self }
    }

    /// Puts an empty `_SUCCESS` in each partition once it is complete and all its files show.
    ///
    /// On a timed stream, that is when the watermark reaches the partition's end. Otherwise, and for a partition with no
    /// end, it is when a bounded input ends. A late row goes to a new file beside the marker.
    #[must_use]
    pub fn with_success_markers(mut self) -> Self {
        self.settings.markers = true;
        self
    }

    /// For a sink that labels its rows.
    #[doc(hidden)]
    #[must_use]
    pub fn encode_with(
        self,
        encode: impl Fn(&mut RowEncoder, &[&T], u64) -> anyhow::Result<Encoded> + Send + Sync + 'static,
    ) -> Self {
        Self { encode: Box::new(encode), ..self }
    }
}

impl<T: 'static> PartSink<T> for ObjectSink<T> {
    type Part = String;

    fn split(
        self,
    ) -> (impl Fn(Vec<T>, &StagePart<'_>) -> anyhow::Result<String> + Send + Sync + 'static, impl Sink<String>)
    {
        let Self { settings, rules, zone, encode } = self;
        let zone = partition::zone(&zone);
        let workers = Workers::new(settings.clone());
        let publisher = Publisher::new(settings.clone(), workers.clone(), zone.clone().err());
        let stage = move |rows: Vec<T>, context: &StagePart<'_>| {
            let refuse = |cause: anyhow::Error| {
                let place = &settings.place;
                Error::new(ErrorKind::Input, format_args!("a row cannot be written to {place}: {cause:#}"))
            };
            let (groups, rows) = partition::group(&rows, &rules, zone.clone()?).map_err(refuse)?;
            let part = workers.stage(groups, context, &|encoder, group, number| {
                encode(encoder, &rows[group], number).map_err(refuse)
            })?;
            Ok(serde_json::to_string(&part)?)
        };
        (stage, publisher)
    }

    fn wants_every_batch(&self) -> bool {
        true
    }
}

impl<T> fmt::Debug for ObjectSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ObjectSink").field("place", &self.settings.place).finish_non_exhaustive()
    }
}
