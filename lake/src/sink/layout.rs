//! Where a sink keeps what.
//!
//! ```text
//! day=2026-03-01/rides-00000000000000000042.000003.7.csv   worker 3's rows from batch 42 on, joined by run 7
//! .rides.parts/notes/00000000000000000009                  the latest note, whose writer owns the sink
//! .rides.parts/staged/7-3-58.rows                          the segment of run 7, worker 3 and batch 58
//! .rides.parts/staged/7-<random>.file                      a sealed file, on a file system
//! ```
//!
//! A *run* is the number of the note with which an attempt took the sink over. Every name has it, so an attempt can
//! clean up after older ones without touching a newer one's work.

use std::sync::Arc;

use leister_core::{Error, ErrorKind, Txid};

use super::calls::{WIDTH, retry, side_by_side};
use crate::storage::{Object, Place, Storage};

/// The longest key that S3 takes, in bytes.
const MAX_KEY: usize = 1024;

/// What a file's name can have beside the sink's.
const NAME_ROOM: usize = 64;

/// Fewer deletions are not worth a thread.
const LEAST_SHARE: usize = 32;

#[derive(Clone)]
pub(super) struct Layout {
    pub storage: Arc<dyn Storage>,
    /// Empty, or with a `/` at the end.
    base: String,
    pub name: String,
}

/// A segment of some run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SegmentId {
    pub txid: Txid,
    pub worker: usize,
}

impl Layout {
    pub fn new(place: &Place, name: &str) -> Self {
        let path = place.path().trim_end_matches('/');
        let base = if path.is_empty() { String::new() } else { format!("{path}/") };
        Self { storage: place.storage().clone(), base, name: name.to_owned() }
    }

    /// The key of a path below the sink's place.
    pub fn key(&self, path: &str) -> String {
        format!("{}{path}", self.base)
    }

    pub fn notes(&self) -> String {
        format!("{}.{}.parts/notes/", self.base, self.name)
    }

    pub fn staged(&self) -> String {
        format!("{}.{}.parts/staged/", self.base, self.name)
    }

    pub fn segment_key(&self, run: u64, id: SegmentId) -> String {
        format!("{}{run}-{}-{}.rows", self.staged(), id.worker, id.txid)
    }

    /// The segments of a run, or of one worker in it.
    pub fn segments(&self, run: u64, worker: Option<usize>) -> Result<Vec<(SegmentId, Object)>, Error> {
        let parse = |object: Object| {
            let mut numbers = file_name(&object.key).strip_suffix(".rows")?.split('-').skip(1);
            let id = SegmentId { worker: numbers.next()?.parse().ok()?, txid: numbers.next()?.parse().ok()? };
            Some((id, object))
        };
        let worker = worker.map(|worker| format!("{worker}-")).unwrap_or_default();
        Ok(self.list(&format!("{}{run}-{worker}", self.staged()))?.into_iter().filter_map(parse).collect())
    }

    pub fn hidden_key(&self, run: u64) -> String {
        format!("{}{run}-{:032x}.file", self.staged(), fastrand::u128(..))
    }

    /// A file's path below the sink's place.
    pub fn file_path(
        &self,
        partition: &str,
        number: u64,
        worker: usize,
        run: u64,
        extension: &str,
    ) -> String {
        format!("{partition}{}-{number:020}.{worker:06}.{run}.{extension}", self.name)
    }

    /// The run that wrote a file, if it is one of this sink's.
    fn run_of_file(&self, key: &str) -> Option<u64> {
        let (partition, name) =
            key.strip_prefix(&self.base)?.split_at(key.len() - self.base.len() - file_name(key).len());
        // Another job may have a sink of this name in a folder below.
        if !partition.split_terminator('/').all(|folder| folder.contains('=')) {
            return None;
        }
        let mut fields = name.strip_prefix(&self.name)?.strip_prefix('-')?.split('.');
        fields.next().filter(|number| number.len() == 20 && number.parse::<u64>().is_ok())?;
        fields.nth(1)?.parse().ok()
    }

    pub fn has_files(&self) -> Result<bool, Error> {
        let mut found = false;
        self.each_page(&self.base, &mut |objects| {
            found = objects.iter().any(|object| self.run_of_file(&object.key).is_some());
            !found
        })?;
        Ok(found)
    }

    /// Discards all that the runs before `run` have staged or begun to upload.
    pub fn clean_up_before(&self, run: u64) -> Result<(), Error> {
        let staged = self.list(&self.staged())?.into_iter().map(|object| object.key);
        self.delete(
            &staged.filter(|key| leading_number(key).is_some_and(|own| own < run)).collect::<Vec<_>>(),
        )?;
        retry(|| {
            self.storage.abort_uploads(&self.base, &|key| self.run_of_file(key).is_some_and(|own| own < run))
        })
    }

    /// Refuses a partition whose files could never be shown.
    pub fn check_length(&self, partition: &str) -> Result<(), Error> {
        let most = MAX_KEY.saturating_sub(self.base.len() + self.name.len() + NAME_ROOM);
        if partition.len() <= most {
            return Ok(());
        }
        let (start, length) = (&partition[..partition.floor_char_boundary(60)], partition.len());
        let problem = format!(
            "has a partition `{start}…` of {length} bytes, where {most} fit; use fewer or shorter values"
        );
        Err(self.error(ErrorKind::Input, &problem))
    }

    pub fn list(&self, prefix: &str) -> Result<Vec<Object>, Error> {
        let mut all = Vec::new();
        self.each_page(prefix, &mut |objects| {
            all.extend(objects);
            true
        })?;
        Ok(all)
    }

    fn each_page(&self, prefix: &str, go_on: &mut dyn FnMut(Vec<Object>) -> bool) -> Result<(), Error> {
        let mut next = None;
        loop {
            let page = retry(|| self.storage.list(prefix, next.as_deref()))?;
            next = page.next;
            if !go_on(page.objects) || next.is_none() {
                return Ok(());
            }
        }
    }

    pub fn delete(&self, keys: &[String]) -> Result<(), Error> {
        let shares = Vec::from_iter(keys.chunks(keys.len().div_ceil(WIDTH).max(LEAST_SHARE)));
        side_by_side(&shares, WIDTH, |keys| retry(|| self.storage.delete(keys))).map(drop)
    }

    /// `problem` goes on from "the sink".
    pub fn error(&self, kind: ErrorKind, problem: &str) -> Error {
        Error::new(kind, format_args!("{}{}: sink `{}` {problem}", self.storage.root(), self.base, self.name))
    }

    /// The error for something in the hidden folder that is missing or unreadable.
    pub fn damaged(&self, key: &str) -> Error {
        let key = key.strip_prefix(&self.base).unwrap_or(key);
        self.error(
            ErrorKind::Corrupt,
            &format!("finds {key} missing or damaged; restore it, or give the sink a new name"),
        )
    }
}

pub(super) fn file_name(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or(key)
}

/// The number that a name starts with. So does the draft that a file system may have left of it, after a dot.
pub(super) fn leading_number(key: &str) -> Option<u64> {
    file_name(key).trim_start_matches('.').split(['-', '.']).next()?.parse().ok()
}
