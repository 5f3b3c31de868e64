use std::sync::Arc;

use serde::Serialize;

use super::pace::Pace;
use super::piece::Piece;
use super::positions::Positions;
use super::status::PartitionStatus;
use crate::Txid;
use crate::time::Timestamp;

const TUPLES_PER_PIECE: usize = 1024;

/// One spout's part of a batch, while the spout fills it.
#[derive(Debug)]
pub struct Batch<T> {
    txid: Txid,
    clock: Timestamp,
    room: usize,
    byte_room: usize,
    last: bool,
    held: bool,
    pace: Option<Arc<Pace>>,
    cut: Cut<T>,
}

/// What a spout put in a [`Batch`].
#[derive(Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Cut<T> {
    /// The pieces, in the order added.
    pub pieces: Vec<Piece<T>>,
    /// The positions that moved.
    pub moves: Positions,
    /// The statuses that were reported.
    pub statuses: Vec<(Arc<str>, PartitionStatus)>,
    /// How much input is left, if the spout said.
    pub backlog: Option<u64>,
    /// How much more there is that cannot be read yet.
    pub blocked: u64,
    /// The warnings that were given.
    pub warnings: Vec<String>,
}

impl<T: Send + 'static> Batch<T> {
    /// An empty batch with room for so many records and bytes.
    pub fn new(txid: Txid, clock: Timestamp, records: usize, bytes: usize) -> Self {
        let cut = Cut {
            pieces: Vec::new(),
            moves: Positions::new(),
            statuses: Vec::new(),
            backlog: None,
            blocked: 0,
            warnings: Vec::new(),
        };
        Self { txid, clock, room: records, byte_room: bytes, last: false, held: false, pace: None, cut }
    }

    /// Sets what [`is_last`](Self::is_last) says.
    #[must_use]
    pub fn last(self, last: bool) -> Self {
        Self { last, ..self }
    }

    /// Marks a batch that has no room because a table is loading.
    #[doc(hidden)]
    #[must_use]
    pub fn held(self, held: bool) -> Self {
        Self { held, ..self }
    }

    /// For a spout that does not go by the room.
    #[doc(hidden)]
    pub fn is_held(&self) -> bool {
        self.held
    }

    /// Sets what [`pace`](Self::pace) gives.
    #[doc(hidden)]
    #[must_use]
    pub fn paced(self, pace: Option<Arc<Pace>>) -> Self {
        Self { pace, ..self }
    }

    /// How far the partitions have got in event time. `None` if no watermark follows this spout.
    #[doc(hidden)]
    pub fn pace(&self) -> Option<Arc<Pace>> {
        self.pace.clone()
    }

    /// Whether the topology stops after this batch. A spout that holds input which no later run could read again
    /// should add all of it, whatever room the batch has.
    pub fn is_last(&self) -> bool {
        self.last
    }

    /// The batch's number.
    pub fn txid(&self) -> Txid {
        self.txid
    }

    /// The time at which the batch was first cut.
    pub fn clock(&self) -> Timestamp {
        self.clock
    }

    /// How many more records fit. It is 0 once the bytes are used up.
    pub fn room(&self) -> usize {
        if self.byte_room == 0 { 0 } else { self.room }
    }

    /// How many more bytes fit. The last piece may overshoot.
    pub fn byte_room(&self) -> usize {
        self.byte_room
    }

    /// Adds a piece. Add the pieces of one partition in their order.
    pub fn add(&mut self, piece: Piece<T>) {
        self.room = self.room.saturating_sub(piece.records());
        self.byte_room = self.byte_room.saturating_sub(piece.size());
        self.cut.pieces.push(piece);
    }

    /// Adds tuples that are already decoded.
    pub fn add_tuples(&mut self, partition: &str, tuples: impl IntoIterator<Item = T>) {
        let partition = Arc::<str>::from(partition);
        let mut tuples = tuples.into_iter().peekable();
        while tuples.peek().is_some() {
            let chunk: Vec<T> = tuples.by_ref().take(TUPLES_PER_PIECE).collect();
            self.add(Piece::new(partition.clone(), chunk.len(), |out| {
                chunk.into_iter().for_each(|tuple| out.emit(tuple));
                Ok(())
            }));
        }
    }

    /// Records where this batch leaves a partition. Only the positions that are set get written.
    pub fn set_position(&mut self, partition: &str, position: &impl Serialize) -> anyhow::Result<()> {
        self.cut.moves.set(partition, position)
    }

    /// Forgets a partition's position.
    pub fn forget_position(&mut self, partition: &str) {
        self.cut.moves.set_json(partition, None);
    }

    /// Reports a partition's status as of this batch's end. Report every partition in the first batch after
    /// `open`, and after that each change. A partition with pieces and no report counts as caught up.
    pub fn set_status(&mut self, partition: impl Into<Arc<str>>, status: PartitionStatus) {
        self.cut.statuses.push((partition.into(), status));
    }

    /// Reports how much input is left after this batch, in the spout's [unit](super::Spout::lag_unit).
    pub fn set_backlog(&mut self, backlog: u64) {
        self.cut.backlog = Some(backlog);
    }

    /// Reports input beyond the backlog that cannot be read yet, as behind an open transaction. It counts as lag.
    pub fn set_blocked(&mut self, blocked: u64) {
        self.cut.blocked = blocked;
    }

    /// Tells the operator what keeps input from being read. It shows in the metrics until the spout is next asked, so
    /// give it again for as long as it holds. The first 16 are shown.
    pub fn warn(&mut self, warning: impl Into<String>) {
        self.cut.warnings.push(warning.into());
    }

    /// What was put in the batch.
    #[doc(hidden)]
    pub fn into_cut(self) -> Cut<T> {
        self.cut
    }
}
