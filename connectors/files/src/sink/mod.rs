//! Writes rows to a folder of files.

mod folder;
mod labels;
mod output;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use leister_core::sink::{Close, Delivery, PartSink, Publish, Recover, Sink, Stage, StagePart, Tick};
use leister_core::{Change, Error, ErrorKind, Txid};
use leister_formats::{CsvWriter, Encoded, WriteFormat, encode_json_lines};
use leister_lake::ObjectSink;
use serde::Serialize;

use labels::{Split, label_all};
use output::Output;

/// Writes each row once to a folder, in files that appear whole and sort by name in the order written.
///
/// Rows gather in a hidden file. It shows as `<sink>-<first txid>.jsonl` or `.csv` when it has 128 MiB, when it
/// is a minute old, when the topology stops, and at a recovery. A file that shows may be moved or deleted.
///
/// ```
/// use leister::sink::{CommitId, FileSink, Publish, Recover, Sink, Stage};
///
/// let folder = tempfile::tempdir()?;
/// let mut sink = FileSink::csv(folder.path());
///
/// // What the engine does for one commit:
/// sink.recover(&Recover::new("wordcount", "counts", 7, 1, CommitId::default()))?;
/// let mut stage = Stage::new(CommitId::new(1, 1));
/// sink.stage(vec![("cat", 2), ("=1+1", -1)], &mut stage)?;
/// sink.publish(&Publish::new(stage.id, &stage.outbox))?;
/// sink.close(&Default::default())?;
///
/// let text = std::fs::read_to_string(folder.path().join("counts-00000000000000000001.csv"))?;
/// assert_eq!(text, "cat,2\n'=1+1,-1\n");
/// # anyhow::Ok(())
/// ```
pub struct FileSink<T> {
    path: PathBuf,
    /// `None` is JSON Lines.
    csv: Option<CsvWriter>,
    roll_bytes: u64,
    roll_age: Duration,
    output: Option<Output>,
    with_txid: bool,
    split: Option<Split<T>>,
}

impl<T: Serialize> FileSink<T> {
    /// Writes each row as a line of JSON. The folder is created if need be.
    pub fn json_lines(folder: impl Into<PathBuf>) -> Self {
        let roll_bytes = 128 << 20;
        let roll_age = Duration::from_secs(60);
        Self {
            path: folder.into(),
            csv: None,
            roll_bytes,
            roll_age,
            output: None,
            with_txid: false,
            split: None,
        }
    }

    /// Writes each row as a CSV record. A struct's or map's fields are the columns, named in a header; a tuple's
    /// members have no header. A nested value is JSON in its cell.
    pub fn csv(folder: impl Into<PathBuf>) -> Self {
        Self { csv: Some(CsvWriter::default()), ..Self::json_lines(folder) }
    }

    /// Shows a file once it has this many bytes. A commit is never split, so files come out a little larger.
    #[must_use]
    pub fn roll_at_bytes(self, bytes: u64) -> Self {
        Self { roll_bytes: bytes, ..self }
    }

    /// Shows a file this long after its first row, or up to a second later if nothing is committing.
    #[must_use]
    pub fn roll_after(self, age: Duration) -> Self {
        Self { roll_age: age, ..self }
    }

    /// Writes CSV text as it is. By default, text that a spreadsheet would run as a formula gets a leading `'`.
    #[must_use]
    pub fn allow_formulas(mut self) -> Self {
        if let Some(csv) = &mut self.csv {
            csv.allow_formulas = true;
        }
        self
    }

    /// Begins each row with the txid of its commit: the field `_txid`, or the first member of a row without names.
    /// Of a key's rows, the last one with the highest txid is the current one.
    #[must_use]
    pub fn with_txid(self) -> Self {
        Self { with_txid: true, ..self }
    }

    fn encode(&mut self, rows: &[T], txid: Txid) -> Result<(&'static str, Encoded), Error> {
        self.encode_labelled(rows, txid).map_err(|cause| {
            Error::new(
                ErrorKind::Input,
                format_args!("a row cannot be written to {}: {cause}", self.path.display()),
            )
        })
    }

    fn encode_labelled(&mut self, rows: &[T], txid: Txid) -> anyhow::Result<(&'static str, Encoded)> {
        if !self.with_txid && self.split.is_none() {
            return self.encode_as_is(rows);
        }
        self.encode_as_is(&label_all(rows, self.with_txid.then_some(txid), self.split)?)
    }

    fn encode_as_is(&mut self, rows: &[impl Serialize]) -> anyhow::Result<(&'static str, Encoded)> {
        if let Some(csv) = &mut self.csv {
            return Ok(("csv", csv.encode(rows)?));
        }
        Ok(("jsonl", Encoded { header: Vec::new(), rows: encode_json_lines(rows)?, widened: false }))
    }

    fn output(&mut self) -> Result<&mut Output, Error> {
        self.output.as_mut().ok_or_else(|| Error::new(ErrorKind::Stopped, "the file sink is not open"))
    }
}

impl<T: Serialize> FileSink<Change<T>> {
    /// Writes each change as its row, which begins with `insert` or `retract`: the field `_op`, or a member of a row
    /// without names. That follows the txid, if there is one.
    #[must_use]
    pub fn with_operation(self) -> Self {
        let split: Split<Change<T>> = |change| match change {
            Change::Retract(row) => (serde_json::to_string(row), "retract"),
            Change::Insert(row) => (serde_json::to_string(row), "insert"),
        };
        Self { split: Some(split), ..self }
    }
}

impl<T: Serialize + 'static> Sink<T> for FileSink<T> {
    fn delivery(&self) -> Delivery {
        Delivery::ExactlyOnce
    }

    fn recover(&mut self, context: &Recover<'_>) -> anyhow::Result<()> {
        self.output = None;
        self.output = Some(Output::recover(&self.path, context)?);
        Ok(())
    }

    fn stage(&mut self, rows: Vec<T>, context: &mut Stage) -> anyhow::Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let number = self.output()?.number(context.id.txid);
        let (extension, encoded) = self.encode(&rows, number)?;
        let output = self.output()?;
        if encoded.widened {
            output.roll()?;
        }
        output.stage(extension, &encoded.header, &encoded.rows, context)
    }

    fn publish(&mut self, context: &Publish<'_>) -> anyhow::Result<()> {
        self.output()?.publish(context)?;
        self.tick(&Default::default())
    }

    fn tick(&mut self, _: &Tick) -> anyhow::Result<()> {
        Ok(self.output.as_mut().map_or(Ok(()), |output| output.roll_past(self.roll_bytes, self.roll_age))?)
    }

    fn wants_ticks(&self) -> bool {
        true
    }

    fn close(&mut self, _: &Close) -> anyhow::Result<()> {
        Ok(self.output.take().map_or(Ok(()), |mut output| output.roll())?)
    }
}

/// In parts, it is an [`ObjectSink`] on its folder, with the same rules for rolling and the same labels.
impl<T: Serialize + 'static> PartSink<T> for FileSink<T> {
    type Part = String;

    fn split(
        self,
    ) -> (impl Fn(Vec<T>, &StagePart<'_>) -> anyhow::Result<String> + Send + Sync + 'static, impl Sink<String>)
    {
        let Self { path, csv, roll_bytes, roll_age, with_txid, split, .. } = self;
        let format = match csv {
            Some(csv) if csv.allow_formulas => WriteFormat::csv().allow_formulas(),
            Some(_) => WriteFormat::csv(),
            None => WriteFormat::json_lines(),
        };
        let mut sink = ObjectSink::new(leister_lake::folder(path), format);
        if with_txid || split.is_some() {
            sink = sink.encode_with(move |encoder, rows, txid| {
                encoder.encode(&label_all(rows.iter().copied(), with_txid.then_some(txid), split)?)
            });
        }
        sink.roll_at_bytes(roll_bytes).roll_after(roll_age).split()
    }

    fn wants_every_batch(&self) -> bool {
        true
    }
}

impl<T> fmt::Debug for FileSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileSink").field("path", &self.path).finish_non_exhaustive()
    }
}
