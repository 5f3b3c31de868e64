use std::mem;
use std::ops::Range;
use std::sync::Arc;

use leister_core::spout::{Batch, PartitionStatus, Positions};
use leister_core::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

use super::record::{KafkaRecord, MakePiece};

const RECORDS_PER_PIECE: usize = 1024;
const BYTES_PER_PIECE: usize = 64 * 1024;

pub(super) fn partition_name(topic: &str, index: i32) -> String {
    format!("{topic}-{index}")
}

/// A partition's entry in the batch log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Position {
    /// The next offset to read.
    pub offset: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic_id: Option<String>,
    /// The epoch of a leader whose log held all that was read. Nothing before the offset has a later one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leader_epoch: Option<i32>,
    /// What the batch that moved here read, so that a replay finds the same records or knows that it has not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<Taken>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Taken {
    pub first: i64,
    pub records: u64,
}

impl Position {
    pub fn is_of_another_topic(&self, id: &Option<String>) -> bool {
        self.topic_id.is_some() && id.is_some() && self.topic_id != *id
    }

    pub fn is_before_epoch(&self, epoch: Option<i32>) -> bool {
        self.leader_epoch.is_some() && self.leader_epoch < epoch
    }
}

/// How far one partition has been read, and its share of the current batch.
pub(super) struct Partition {
    pub index: i32,
    pub name: Arc<str>,
    pub position: Position,
    /// The offsets that it held when metadata was last fetched.
    pub held: Range<i64>,
    /// The offset at which reading ends, if it does.
    pub stop: Option<i64>,
    /// Its end before the consumer began. A follower can report an earlier one.
    known_end: i64,
    found_nothing_more: bool,
    moved: bool,
    reported: Option<PartitionStatus>,
    pieces: Vec<(Vec<KafkaRecord>, usize)>,
    piece: Vec<KafkaRecord>,
    piece_bytes: usize,
}

impl Partition {
    pub fn new(
        index: i32,
        name: String,
        position: Position,
        saved: Option<&Position>,
        held: Range<i64>,
        stop: Option<i64>,
    ) -> Self {
        Self {
            index,
            name: name.into(),
            moved: saved.is_none_or(|saved| Position { batch: None, ..saved.clone() } != position),
            position,
            known_end: held.end,
            held,
            stop,
            found_nothing_more: false,
            reported: None,
            pieces: Vec::new(),
            piece: Vec::new(),
            piece_bytes: 0,
        }
    }

    /// Ends the reading where the job has got to, for a state that is filled from history.
    pub fn stop_at(&mut self, end: &Positions) -> Result<(), Error> {
        let end: Option<Position> = end.get(&self.name)?;
        if end
            .as_ref()
            .is_some_and(|end| end.is_of_another_topic(&self.position.topic_id) || end.offset > self.held.end)
        {
            let message = format!(
                "a state is to be filled from history, but Kafka partition `{}` no longer has what the job read; drop \
                 that state",
                self.name
            );
            return Err(Error::new(ErrorKind::Input, message));
        }
        self.stop = Some(end.map_or(self.position.offset, |end| end.offset));
        Ok(())
    }

    pub fn has_ended(&self) -> bool {
        self.stop.is_some_and(|stop| self.position.offset >= stop)
    }

    pub fn has_new_leader(&self, epoch: Option<i32>) -> bool {
        !self.has_ended() && self.position.is_before_epoch(epoch)
    }

    /// Keeps the next record for the batch, unless it lies past the stop. Returns whether it was kept.
    pub fn take(&mut self, record: KafkaRecord) -> bool {
        let offset = record.offset;
        if offset < self.position.offset || self.stop.is_some_and(|stop| offset >= stop) {
            self.advance(offset);
            return false;
        }
        // Errors name a record by counting from its piece's first offset, so a piece holds no gap.
        if offset != self.position.offset
            || self.piece.len() >= RECORDS_PER_PIECE
            || self.piece_bytes >= BYTES_PER_PIECE
        {
            self.end_piece();
        }
        self.piece_bytes += record.size();
        self.piece.push(record);
        self.position.batch.get_or_insert(Taken { first: offset, records: 0 }).records += 1;
        self.found_nothing_more = false;
        self.advance(offset + 1);
        true
    }

    /// The consumer has passed all that a replica has, including transaction markers and aborted records.
    pub fn reach_end(&mut self, end: i64) {
        self.found_nothing_more = end >= self.known_end;
        self.advance(end);
    }

    fn advance(&mut self, offset: i64) {
        let offset = self.stop.map_or(offset, |stop| offset.min(stop));
        if offset > self.position.offset {
            self.position.offset = offset;
            self.moved = true;
        }
    }

    /// Pieces are added partition by partition, so that a replay has the same order whatever was fetched first.
    pub fn add_pieces<T: Send + 'static>(
        &mut self,
        batch: &mut Batch<T>,
        make: MakePiece<'_, T>,
    ) -> Result<(), Error> {
        self.end_piece();
        for (records, bytes) in self.pieces.drain(..) {
            let first = records.first().map_or(0, |record| record.offset.unsigned_abs());
            batch.add(make(self.name.clone(), records)?.bytes(bytes).at(self.name.clone(), first));
        }
        Ok(())
    }

    fn end_piece(&mut self) {
        if !self.piece.is_empty() {
            self.pieces.push((mem::take(&mut self.piece), mem::take(&mut self.piece_bytes)));
        }
    }

    /// How many offsets are still to be read.
    pub fn backlog(&self) -> u64 {
        match self.found_nothing_more {
            true => 0,
            false => (self.stop.unwrap_or(self.held.end) - self.position.offset).try_into().unwrap_or(0),
        }
    }

    /// `drained` says that the consumer has nothing more at hand.
    pub fn status(&self, drained: bool) -> PartitionStatus {
        if self.has_ended() {
            PartitionStatus::Ended
        } else if self.backlog() > 0
            || (!drained && self.position.batch.is_some() && !self.found_nothing_more)
        {
            PartitionStatus::Behind
        } else {
            PartitionStatus::CaughtUp
        }
    }

    /// Ends this partition's share of a batch, and returns its position if that has moved.
    pub fn finish<T: Send + 'static>(&mut self, drained: bool, batch: &mut Batch<T>) -> Option<Position> {
        let status = self.status(drained);
        // A partition with pieces and no report would count as caught up.
        if self.reported.replace(status) != Some(status) || self.position.batch.is_some() {
            batch.set_status(self.name.clone(), status);
        }
        let moved = mem::take(&mut self.moved).then(|| self.position.clone());
        self.position.batch = None;
        moved
    }
}

#[cfg(test)]
mod tests {
    use super::{Position, Taken};

    #[test]
    fn a_position_of_format_1_is_read() {
        let stored = r#"{"offset":9,"topic_id":"id","batch":{"first":5,"records":3}}"#;
        let batch = Some(Taken { first: 5, records: 3 });
        let position = Position { offset: 9, topic_id: Some("id".into()), leader_epoch: None, batch };
        assert_eq!(serde_json::from_str::<Position>(stored).unwrap(), position);
    }
}
