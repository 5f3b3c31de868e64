//! What process 0 and the others tell each other. Tuples do not go this way.

use leister_dsl::__private::{Header, Report};
use serde::{Deserialize, Serialize};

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
    /// Write this process's changes.
    Apply(CommitId),
    Announce {
        committed: Txid,
        floor: Txid,
    },
    Drained(Txid),
    /// The job is over.
    End(Result<(), Error>),

    // To process 0.
    Part(Part),
    /// Without the changes, which stay where they were made.
    Processed(Txid, Report),
    Failed(Txid, Error),
    Applied,
    AttemptFailed(Error),
}

/// The stores are recovered.
#[derive(Serialize, Deserialize)]
pub(crate) struct Begin {
    pub log_id: u64,
    pub epoch: u64,
    pub committed: Txid,
    pub contents: LogContents,
    /// For each of the job's maps, about how many keys it has, unless it is empty.
    pub sizes: Vec<Option<u64>>,
}

/// One process's share of a batch. Its pieces stay with it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Part {
    pub input: Prepared,
    /// By spout, the records and bytes.
    pub sizes: Vec<(u64, u64)>,
    pub range: String,
}
