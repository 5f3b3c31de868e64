//! The file spout.
//!
//! The feeder lists the files (`listing`), works out which is which (`matching`), puts them in order
//! (`schedule`, `queue`), divides a batch among them (`turns`) and finds where records end (`reader`). The workers
//! read and decode the records.

mod batcher;
mod block_reader;
mod content;
mod failure;
mod gaps;
mod generations;
mod history;
mod lag;
mod listing;
mod matching;
mod open_files;
mod options;
mod position;
mod queue;
mod range;
mod reader;
mod record_options;
mod rotation;
mod schedule;
mod series;
mod siblings;
mod stat;
mod statuses;
mod text_reader;
mod tracked;
mod turns;
mod unclosed;
mod urls;
mod warnings;

use std::cell::OnceCell;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use leister_core::spout::{Batch, LagGauge, LagUnit, Next, Open, Positions, Spout};
use leister_core::{Error, ErrorKind, Guarantee};
use leister_formats::{Format, Line};
use leister_lake::ObjectSpout;
use serde::de::DeserializeOwned;

use self::batcher::{Batcher, Source};
use self::lag::FileLag;
use self::listing::Selection;
use self::open_files::OpenFiles;
use self::options::{Options, Resolve, Settings};

/// Reads lines, CSV, JSON, Parquet or Avro from files, folders and globs, and resumes where it stopped.
///
/// Each file is a partition. Gzip, zstd, xz, bzip2, lz4, LZO and Snappy are unpacked, and a file is known again
/// after it is renamed, rotated, compressed or restored. A record that cannot be read is rejected with its file,
/// line and cause. The spout is transactional.
///
/// ```
/// use leister::Guarantee;
/// use leister::spout::{FileSpout, Spout};
///
/// let spout = FileSpout::lines("logs/*.log").and("archive/").encoding("windows-1252").follow();
/// assert_eq!(spout.guarantee(), Guarantee::Transactional);
/// ```
pub struct FileSpout<T = Line> {
    options: Options,
    source: Source<T>,
    selection: Option<Arc<Selection>>,
    batcher: Option<Batcher<T>>,
    /// It is made on first use, when the builders have all been called.
    objects: OnceCell<Result<Option<ObjectSpout<T>>, Error>>,
}

impl FileSpout {
    /// The lines of a file, of a folder and those below it, or of the files that match a glob.
    pub fn lines(path: impl AsRef<Path>) -> Self {
        Self::new(path, Format::lines())
    }

    /// The rows of CSV files. Columns are matched to fields whatever their order, case and spacing.
    pub fn csv<T: DeserializeOwned>(path: impl AsRef<Path>) -> FileSpout<T> {
        FileSpout::new(path, Format::csv())
    }

    /// The values of files with one JSON value on each line. Empty lines are skipped.
    pub fn json_lines<T: DeserializeOwned>(path: impl AsRef<Path>) -> FileSpout<T> {
        FileSpout::new(path, Format::json_lines())
    }

    /// The objects of JSON files: in an array or one after another, on one line or on many.
    ///
    /// An array is read an object at a time, so it may be of any size, and may still be growing.
    pub fn json<T: DeserializeOwned>(path: impl AsRef<Path>) -> FileSpout<T> {
        FileSpout::new(path, Format::json())
    }

    /// The rows of Parquet files. Only the columns that `T` has fields for are read.
    #[cfg(feature = "parquet")]
    pub fn parquet<T: DeserializeOwned>(path: impl AsRef<Path>) -> FileSpout<T> {
        FileSpout::new(path, Format::parquet())
    }

    /// The records of Avro container files, whichever schema each was written with.
    #[cfg(feature = "avro")]
    pub fn avro<T: DeserializeOwned>(path: impl AsRef<Path>) -> FileSpout<T> {
        FileSpout::new(path, Format::avro())
    }
}

impl<T> FileSpout<T> {
    /// The records of a file, of a folder and those below it, or of the files that match a glob.
    pub fn new(path: impl AsRef<Path>, format: Format<T>) -> Self {
        let options = Options::new(path.as_ref().to_owned());
        let source = Source { format, open_files: OpenFiles::default(), lag: FileLag::default() };
        Self { options, source, selection: None, batcher: None, objects: OnceCell::new() }
    }

    /// Also reads this file, folder or glob. A file that is named twice is read once.
    #[must_use]
    pub fn and(mut self, path: impl AsRef<Path>) -> Self {
        self.options.paths.push(path.as_ref().to_owned());
        self
    }

    /// Leaves out a file or folder, however it is reached. It need not exist yet.
    #[must_use]
    pub fn exclude(mut self, path: impl AsRef<Path>) -> Self {
        self.options.excluded.push(path.as_ref().to_owned());
        self
    }

    /// Keeps watching for new lines and new files. An unfinished last line waits for its line end.
    #[must_use]
    pub fn follow(mut self) -> Self {
        self.options.follow = true;
        self
    }

    /// How often followed files are looked at. The default is 100 ms.
    #[must_use]
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.options.poll_interval = Some(interval);
        self
    }

    /// How long a log rotator may take between two of its steps. The default is 10 s.
    ///
    /// A fresh `app.log.1` that starts as `app.log` does waits this long for the original to be truncated,
    /// before it counts as a file of its own. A rotated file's unfinished last line waits as long for its end.
    /// A quote that is still open when its file grows after this long counts as a stray one.
    #[must_use]
    pub fn rotation_wait(mut self, wait: Duration) -> Self {
        self.options.rotation_wait = wait;
        self
    }

    /// How long the position of a missing file is kept. If it returns later, it is read again. The default
    /// is 7 days.
    #[must_use]
    pub fn forget_after(mut self, absence: Duration) -> Self {
        self.options.forget_after = absence;
        self
    }

    /// Has an [`ObjectSpout`] read the paths that `resolve` gives a place for.
    #[doc(hidden)]
    #[must_use]
    pub fn with_urls(mut self, resolve: Resolve) -> Self {
        self.options.resolve = Some(resolve);
        self
    }

    fn objects(&self) -> Result<Option<&ObjectSpout<T>>, Error> {
        let made = self.objects.get_or_init(|| urls::spout(&self.options, &self.source.format));
        made.as_ref().map(Option::as_ref).map_err(Error::clone)
    }

    fn objects_mut(&mut self) -> Option<&mut ObjectSpout<T>> {
        self.objects.get_mut()?.as_mut().ok()?.as_mut()
    }
}

impl<T: Send + 'static> Spout for FileSpout<T> {
    type Item = T;

    fn guarantee(&self) -> Guarantee {
        Guarantee::Transactional
    }

    fn lag_unit(&self) -> LagUnit {
        LagUnit::Bytes
    }

    fn lag_gauge(&self) -> Option<Box<dyn LagGauge>> {
        if let Ok(Some(objects)) = self.objects() {
            return objects.lag_gauge();
        }
        self.options.follow.then(|| Box::new(self.source.lag.clone()) as _)
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        self.objects()?;
        if let Some(objects) = self.objects_mut() {
            return objects.open(context);
        }
        self.batcher = None;
        let settings =
            Settings::new(&self.options, self.source.format.options(), context.process, context.processes)?;
        // Paths are checked at the start only, since a recovery may fall in the middle of a rotation.
        let selection = match &self.selection {
            Some(selection) => selection,
            None => {
                let Options { paths, excluded, follow, .. } = &self.options;
                let selection = Selection::new(paths, excluded, !follow && context.committed == 0);
                self.selection.insert(Arc::new(selection.map_err(|f| f.into_error(ErrorKind::Config))?))
            }
        };
        self.batcher = Some(Batcher::new(settings, selection.clone(), context.positions)?);
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        if let Some(objects) = self.objects_mut() {
            return objects.next_batch(batch);
        }
        self.batcher.as_mut().ok_or_else(not_open)?.next_batch(&self.source, batch)
    }

    fn can_reread(&self) -> bool {
        true
    }

    fn reread_batch(&mut self, end: &Positions, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        if let Some(objects) = self.objects_mut() {
            return objects.reread_batch(end, batch);
        }
        self.batcher.as_mut().ok_or_else(not_open)?.reread_batch(&self.source, end, batch)
    }

    fn repeat_batch(&mut self, end: &Positions, batch: &mut Batch<T>) -> anyhow::Result<()> {
        if let Some(objects) = self.objects_mut() {
            return objects.repeat_batch(end, batch);
        }
        self.batcher.as_mut().ok_or_else(not_open)?.repeat_batch(&self.source, end, batch)
    }
}

fn not_open() -> Error {
    Error::new(ErrorKind::Topology, "the file spout was asked for a batch before it was opened")
}

impl<T> fmt::Debug for FileSpout<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileSpout")
            .field("options", &self.options)
            .field("format", &self.source.format)
            .finish_non_exhaustive()
    }
}
