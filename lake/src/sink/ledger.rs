//! What has committed and does not show yet.

use std::collections::BTreeMap;

use leister_core::Txid;
use serde::{Deserialize, Serialize};

use super::layout::SegmentId;
use super::partition::Group;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// It is as of this commit. The later segments of its run are found by a listing.
    pub txid: Txid,
    /// The attempt whose workers stage the segments.
    pub epoch: u64,
    pub run: u64,
    /// What is added to a txid in names and labels. A restored log uses txids again, and these must go on rising.
    pub shift: u64,
    pub workers: BTreeMap<usize, Waiting>,
    /// To be shown.
    pub files: Vec<Sealed>,
    /// The partitions that get their markers after that.
    pub markers: Vec<String>,
    /// The ends of those that have files, and are not complete.
    pub unmarked: BTreeMap<String, i64>,
}

/// One worker's rows that are in no file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Waiting {
    /// The batches whose segments have some.
    pub segments: Vec<Txid>,
    /// By partition, the batch up to which its pieces are in files already.
    pub joined: BTreeMap<String, Txid>,
}

/// A file that is written, and unseen.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Sealed {
    pub partition: Group,
    /// Below the sink's place.
    pub path: String,
    pub upload: String,
}

/// What a worker says of a batch.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Part {
    pub txid: Txid,
    pub worker: usize,
    pub has_segment: bool,
    /// The files that it has sealed since its last part, and what waits after this batch.
    pub rolled: Option<(Vec<Sealed>, Waiting)>,
    pub progress: Option<Progress>,
}

/// How far a timed stream has got.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Progress {
    pub watermark: i64,
    /// The partitions that end by this time have all their punctual rows in files.
    pub complete: i64,
}

impl Ledger {
    /// Takes in a part, and returns the segments that it has made spent.
    pub fn absorb(&mut self, part: Part) -> Vec<SegmentId> {
        let Part { txid, worker, has_segment, rolled, .. } = part;
        if has_segment {
            self.workers.entry(worker).or_default().segments.push(txid);
        }
        let Some((files, waiting)) = rolled else { return Vec::new() };
        self.files.extend(files);
        let before = self.workers.remove(&worker).unwrap_or_default().segments;
        let spent = before.into_iter().filter(|txid| waiting.segments.binary_search(txid).is_err());
        let spent = spent.map(|txid| SegmentId { txid, worker }).collect();
        if !waiting.segments.is_empty() {
            self.workers.insert(worker, waiting);
        }
        spent
    }

    /// Owes a marker to each partition with files that ends by `complete`.
    pub fn mark(&mut self, complete: i64) {
        for Group { path, end } in self.files.iter().map(|file| &file.partition) {
            let known = self.unmarked.entry(path.clone()).or_insert(*end);
            *known = (*known).max(*end);
        }
        self.markers.extend(self.unmarked.extract_if(.., |_, end| *end <= complete).map(|(path, _)| path));
    }

    pub fn has_something_to_show(&self) -> bool {
        !self.files.is_empty() || !self.markers.is_empty()
    }
}
