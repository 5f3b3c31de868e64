//! What the entries of a log add up to. A root stores one, so it is part of the stored format.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::entry::{Entry, Framed, Position, Segment, Step};
use super::layout::{ALL, BATCH_LOG, Groups, RoutedBy, around, overlap};
use super::names::{DataName, Object, Root};
use super::piece::Piece;
use crate::store::Fence;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// Of its last entry, as are the checksum and the time.
    pub(super) position: Position,
    pub(super) checksum: u64,
    pub(super) time: u64,
    pub(super) terms: Vec<Term>,
    fence: (u64, u64),
    /// The entry that raised the fence.
    pub(super) attempt: u64,
    /// By series, the last serial that this attempt's entries have named.
    taken: BTreeMap<u32, u64>,
    pub(super) maps: BTreeMap<String, MapManifest>,
    pub(super) imported: Option<Imported>,
    /// The last entry that went back to an earlier commit.
    pub(super) went_back: u64,
    pub(super) floor: Option<Root>,
}

/// The time for which one run writes the log.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Term {
    pub claim: u64,
    pub first: Position,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Imported {
    pub digest: u64,
    pub position: Position,
    pub maps: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct MapManifest {
    /// The entry that made it, which tells it from other maps of its name.
    pub created: u64,
    pub routed_by: RoutedBy,
    pub sequence: u64,
    pub note: ByteBuf,
    /// In order, they cover each group once.
    pub segments: Vec<Segment>,
    /// The changes that some segment lacks, oldest first, each with the entry that committed it.
    pub tail: Vec<(u64, Piece)>,
}

/// A piece, and the groups to take from it.
pub(super) type Read = (Piece, Groups);

impl Manifest {
    pub(super) fn fence(&self) -> Fence {
        Fence::new(self.fence.0, self.fence.1)
    }

    /// The random number that tells this log from others.
    pub(super) fn id(&self) -> Option<u64> {
        self.terms.first().map(|term| term.first.term)
    }

    pub(super) fn last_claim(&self) -> u64 {
        self.terms.last().map_or(0, |term| term.claim)
    }

    /// The head of the batch log, if there is one.
    pub(super) fn head(&self) -> Option<&[u8]> {
        self.maps.get(BATCH_LOG).map(|log| &log.note[..])
    }

    /// Whether the log has led through this point.
    pub(super) fn has_passed(&self, position: Position) -> bool {
        let term = self.terms.iter().rfind(|term| term.first.entry <= position.entry);
        position.entry <= self.position.entry && term.is_some_and(|term| term.first.term == position.term)
    }

    /// The objects that the maps are in.
    pub(super) fn objects(&self) -> BTreeSet<Object> {
        let pieces = self.maps.values().flat_map(|map| {
            map.segments
                .iter()
                .flat_map(|segment| &segment.pieces)
                .chain(map.tail.iter().map(|(_, piece)| piece))
        });
        pieces.map(|piece| piece.object).collect()
    }

    /// Whether no later entry can be the first to name this object.
    pub(super) fn has_settled(&self, name: DataName) -> bool {
        let is_taken = || self.taken.get(&name.series).is_some_and(|&last| name.serial <= last);
        name.attempt < self.attempt || name.attempt == self.attempt && is_taken()
    }

    pub(super) fn is_followed_by(&self, entry: &Entry) -> bool {
        entry.position.entry == self.position.entry + 1 && entry.previous == self.checksum
    }

    pub(super) fn apply(&mut self, Framed { record: entry, checksum, length }: Framed<Entry>) {
        (self.position, self.checksum, self.time) = (entry.position, checksum, entry.time);
        entry.steps.into_iter().for_each(|step| self.take_step(step, length));
    }

    fn take_step(&mut self, step: Step, frame: u64) {
        let position = self.position;
        match step {
            Step::Term(claim) => self.terms.push(Term { claim, first: position }),
            Step::Fence { epoch, run } => {
                (self.fence, self.attempt) = ((epoch, run), position.entry);
                self.taken.clear();
            }
            Step::Create { map, routed_by } => {
                let segments = vec![Segment { groups: ALL, through: 0, pieces: Vec::new() }];
                let created = position.entry;
                self.maps.insert(map, MapManifest { created, routed_by, segments, ..MapManifest::default() });
            }
            Step::Delete { map } => drop(self.maps.remove(&map)),
            Step::Lane { map, sequence, note } => {
                if let Some(map) = self.maps.get_mut(&map) {
                    map.sequence = sequence;
                    note.into_iter().for_each(|note| map.note = note);
                }
            }
            Step::Changes { map, mut piece } => {
                self.note_taken(&piece);
                if piece.object == Object::Entry(position.entry) {
                    piece.bytes = piece.bytes.start + frame..piece.bytes.end + frame;
                }
                self.maps.entry(map).and_modify(|map| map.tail.push((position.entry, piece)));
            }
            Step::Snapshot { map, created, segment } => {
                segment.pieces.iter().for_each(|piece| self.note_taken(piece));
                if let Some(map) = self.maps.get_mut(&map).filter(|map| map.created == created) {
                    map.cut(segment);
                }
            }
            Step::Imported(digest) => {
                self.imported =
                    Some(Imported { digest, position, maps: self.maps.keys().cloned().collect() });
            }
            Step::WentBack => self.went_back = position.entry,
            Step::Floor(root) => self.floor = self.floor.max(Some(root)),
        }
    }

    fn note_taken(&mut self, piece: &Piece) {
        if let Object::Data(name) = piece.object
            && name.attempt == self.attempt
        {
            let last = self.taken.entry(name.series).or_default();
            *last = name.serial.max(*last);
        }
    }
}

impl MapManifest {
    /// Puts a snapshot in the place of what it covers.
    fn cut(&mut self, new: Segment) {
        let mut segments = Vec::new();
        for old in &self.segments {
            segments.extend(around(&old.groups, &new.groups).map(|groups| {
                let pieces = old.pieces.iter().filter(|piece| !overlap(&piece.groups, &groups).is_empty());
                Segment { pieces: pieces.cloned().collect(), groups, through: old.through }
            }));
        }
        segments.push(new);
        segments.sort_by_key(|segment| segment.groups.start);
        self.tail.retain(|(entry, piece)| {
            segments.iter().any(|it| it.through < *entry && !overlap(&it.groups, &piece.groups).is_empty())
        });
        self.segments = segments;
    }

    /// Whether the tail has every change to these groups after this entry.
    pub(super) fn has_tail(&self, groups: &Groups, after: u64) -> bool {
        self.segments
            .iter()
            .all(|segment| segment.through <= after || overlap(&segment.groups, groups).is_empty())
    }

    /// What to apply, in order, for all of these groups.
    pub(super) fn reads(&self, groups: &Groups) -> Vec<Read> {
        let mut reads = self.snapshot_reads(groups);
        reads.extend(self.tail_reads(groups, 0));
        reads
    }

    pub(super) fn snapshot_reads(&self, groups: &Groups) -> Vec<Read> {
        let mut reads = Vec::new();
        for segment in &self.segments {
            let groups = overlap(&segment.groups, groups);
            reads.extend(segment.pieces.iter().map(|piece| (piece.clone(), overlap(&piece.groups, &groups))));
        }
        reads.retain(|(_, groups)| !groups.is_empty());
        reads
    }

    /// The changes to these groups after this entry, which their segments lack.
    pub(super) fn tail_reads(&self, groups: &Groups, after: u64) -> Vec<Read> {
        let mut reads = Vec::<Read>::new();
        for (entry, piece) in self.tail.iter().filter(|(entry, _)| *entry > after) {
            let wanted = overlap(&piece.groups, groups);
            let lacking = self.segments.iter().filter(|segment| segment.through < *entry);
            for part in lacking.map(|segment| overlap(&segment.groups, &wanted)).filter(|it| !it.is_empty()) {
                match reads.last_mut() {
                    Some((last, groups)) if last == piece && groups.end == part.start => {
                        groups.end = part.end
                    }
                    _ => reads.push((piece.clone(), part)),
                }
            }
        }
        reads
    }
}

pub(super) fn size_of_reads(reads: &[Read]) -> u64 {
    reads.iter().map(|(piece, groups)| piece.size_of(groups)).sum()
}
