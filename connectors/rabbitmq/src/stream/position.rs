//! Decides where a stream is read from, and notices if it is no longer what was read.

use leister_core::spout::StartAt;
use leister_core::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

use crate::protocol::chunk::{Chunk, ChunkId};
use crate::protocol::commands::{Leader, Seek, Stats};

/// What the batch log keeps for a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Position {
    /// The next to read.
    pub offset: u64,
    /// The chunk of the offset before. A stream has no id, so only this shows that it is still the same one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chunk: Option<ChunkId>,
    /// For a transactional spout, where the batch that ended here began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<u64>,
}

impl Position {
    pub fn at(offset: u64) -> Self {
        Self { offset, ..Self::default() }
    }

    pub fn within(chunk: &Chunk, offset: u64) -> Self {
        Self { offset, chunk: Some(chunk.id), batch: None }
    }
}

/// What follows the last message.
pub(super) async fn end(leader: &mut Leader, stats: &Stats) -> Result<Position, Error> {
    let Some(last) = stats.last else { return Ok(Position::at(0)) };
    let chunk = leader.peek(Seek::Offset(last)).await?;
    Ok(Position::within(&chunk, chunk.end))
}

async fn at_time(leader: &mut Leader, stats: &Stats, millis: i64) -> Result<Position, Error> {
    let end = end(leader, stats).await?;
    if end.chunk.is_none_or(|last| last.millis < millis) {
        return Ok(end);
    }
    Ok(Position::at(leader.peek(Seek::Millis(millis.max(0))).await?.id.first))
}

/// `None` stands for whichever message is the first when reading begins.
pub(super) async fn start(
    leader: &mut Leader,
    stats: &Stats,
    start: StartAt,
) -> Result<Option<Position>, Error> {
    match start {
        StartAt::Latest => end(leader, stats).await.map(Some),
        StartAt::Timestamp(time) => at_time(leader, stats, time.as_millis()).await.map(Some),
        _ => Ok(None),
    }
}

/// Where to go on from a saved position.
pub(super) async fn resume(
    leader: &mut Leader,
    stats: &Stats,
    saved: Position,
    losses: Losses<'_>,
) -> Result<Position, Error> {
    let Some(read) = saved.chunk else { return Ok(saved) };
    if stats.last >= Some(read.first) {
        let found = leader.peek(Seek::Offset(read.first)).await?.id;
        // If retention has taken the chunk, reading shows whether it took more.
        if found == read || found.first >= saved.offset {
            return Ok(saved);
        }
    }
    losses.report(&format!(
        "it was read up to offset {}, but has been cut back, or deleted and created again",
        saved.offset
    ))?;
    // Either way, what is new has been stored since.
    at_time(leader, stats, read.millis.saturating_add(1)).await
}

#[derive(Clone, Copy)]
pub(super) struct Losses<'a> {
    pub place: &'a str,
    pub are_skipped: bool,
}

impl Losses<'_> {
    /// An error, unless the user has accepted losses.
    pub fn report(self, loss: &str) -> Result<(), Error> {
        if self.are_skipped {
            tracing::warn!("{}: {loss}; going on with what is left", self.place);
            return Ok(());
        }
        let message =
            format!("{loss}; to go on with what is left, use `RabbitStreamSpout::skip_lost_offsets`");
        Err(Error::new(ErrorKind::Input, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_positions_are_read_and_written() {
        let chunk = Some(ChunkId { first: 5, millis: 1000, crc: 77 });
        for (stored, position) in [
            (r#"{"offset":9}"#, Position::at(9)),
            (
                r#"{"offset":9,"chunk":{"first":5,"millis":1000,"crc":77},"batch":3}"#,
                Position { offset: 9, chunk, batch: Some(3) },
            ),
        ] {
            assert_eq!(serde_json::from_str::<Position>(stored).unwrap(), position);
            assert_eq!(serde_json::to_string(&position).unwrap(), stored);
        }
    }
}
