//! The pieces that wait for a file, by partition.

use std::collections::BTreeMap;

use super::partition::Group;
use super::segment::Piece;

#[derive(Default)]
pub(super) struct Backlog(BTreeMap<String, Gathered>);

pub(super) struct Gathered {
    /// Oldest first. There is at least one.
    pub pieces: Vec<Piece>,
    pub bytes: u64,
    /// The clock when it got its first.
    pub since: i64,
    pub end: i64,
    /// The watermark had passed its end by then.
    pub is_late: bool,
}

/// The pieces of one file. There is at least one, and all have the same header.
pub(super) struct Draft {
    pub partition: Group,
    pub pieces: Vec<Piece>,
    pub bytes: u64,
}

impl Backlog {
    pub fn add(&mut self, Group { path, end }: Group, piece: Piece, clock: i64, watermark: i64) {
        let new = || Gathered { pieces: Vec::new(), bytes: 0, since: clock, end, is_late: true };
        let gathered = self.0.entry(path).or_insert_with(new);
        gathered.bytes += piece.len;
        gathered.pieces.push(piece);
        gathered.end = gathered.end.max(end);
        gathered.is_late &= end <= watermark;
    }

    pub fn partitions(&self) -> impl ExactSizeIterator<Item = &Gathered> {
        self.0.values()
    }

    /// Takes the files that have `roll_bytes`, and the rest of the partitions that are due, in the order of their paths.
    pub fn take(&mut self, roll_bytes: u64, is_due: impl Fn(&Gathered) -> bool) -> Vec<Draft> {
        let mut drafts = Vec::<Draft>::new();
        self.0.retain(|path, gathered| {
            let is_due = is_due(gathered);
            if !is_due && gathered.bytes < roll_bytes {
                return true;
            }
            let first = drafts.len();
            for piece in gathered.pieces.drain(..) {
                let has_room =
                    |draft: &Draft| draft.bytes < roll_bytes && draft.pieces[0].header == piece.header;
                if !drafts[first..].last().is_some_and(has_room) {
                    let partition = Group { path: path.clone(), end: gathered.end };
                    drafts.push(Draft { partition, pieces: Vec::new(), bytes: 0 });
                }
                let last = drafts.len() - 1;
                drafts[last].bytes += piece.len;
                drafts[last].pieces.push(piece);
            }
            let Some(rest) = drafts.pop_if(|last| !is_due && last.bytes < roll_bytes) else { return false };
            (gathered.pieces, gathered.bytes) = (rest.pieces, rest.bytes);
            true
        });
        drafts
    }

    /// Puts pieces with equal headers side by side, since those of different workers can differ.
    pub fn sort_by_header(&mut self) {
        self.0.values_mut().for_each(|gathered| gathered.pieces.sort_by(|a, b| a.header.cmp(&b.header)));
    }
}
