//! What process 0 and the others tell each other. Tuples do not go this way.

use leister_dsl::__private::{FunctionId, Header, Report, StateId};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf as Bytes;

use crate::checkpoint::{Manifest, Position, Uploaded};
use crate::commit::{BatchRequest, LogContents, Prepared};
use crate::sink::CommitId;
use crate::{Error, Txid};

#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    // From process 0.
    Begin(Begin),
    Fetch(BatchRequest),
    Hurry,
    /// Give the input that was last fetched to the workers.
    Open(Header),
    Permit(Txid),
    /// Write this process's changes, of every batch up to this one.
    Apply(CommitId),
    /// The checkpoints have those changes.
    Committed(Position),
    Announce {
        committed: Txid,
        floor: Txid,
    },
    Drained(Txid),
    /// The job is over.
    End(Result<(), Error>),
    /// The attempt has ended cleanly, and the processes meet again. To process 0, from itself: others wait to join.
    Regroup,
    /// To a query, with the txid that it read.
    Answer(QueryId, Result<(Txid, Bytes), Error>),
    /// For the subscribers of a state: what a batch changes. It holds once the batch is announced.
    Changes(StateId, Txid, Bytes),
    /// The job is paused or resumed, at the wish of this process, and has been so many times.
    Pausing(bool, usize, u64),
    /// The pause has taken effect.
    Paused(Txid),

    // To process 0.
    Part(Part),
    /// Without the changes, which stay where they were made.
    Processed(Txid, Report),
    Failed(Txid, Error),
    Applied(Uploaded),
    AttemptFailed(Error),
    /// With its argument.
    Query(QueryId, Bytes),
    /// All the states that have subscribers in the sender.
    Watch(Vec<StateId>),
    /// With the number of pauses and resumptions that the sender knows of.
    Pause(bool, u64),
    /// The sender is asked to stop, and waits for the attempt to end.
    Leave,
}

/// A function, and the number of a process's request to it within the attempt.
pub(crate) type QueryId = (FunctionId, u64);

/// The stores are recovered.
#[derive(Serialize, Deserialize)]
pub(crate) struct Begin {
    pub log_id: u64,
    pub epoch: u64,
    pub committed: Txid,
    pub contents: LogContents,
    /// For each of the job's maps, about how many keys it has, unless it is empty.
    pub sizes: Vec<Option<u64>>,
    /// What the checkpoints hold, if there are any.
    pub manifest: Option<std::sync::Arc<Manifest>>,
}

/// One process's share of a batch. Its pieces stay with it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Part {
    pub input: Prepared,
    /// By spout, the records and bytes.
    pub sizes: Vec<(u64, u64)>,
    pub range: String,
    /// It has more of a table that loads first.
    pub loading: bool,
}
