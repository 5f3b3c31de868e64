//! The batch log's one record, as JSON. It is part of the stored format.

use std::collections::{BTreeMap, BTreeSet};

use leister_dsl::__private::WideIntegers;
use serde::{Deserialize, Serialize};

use crate::sink::CommitId;
use crate::spout::Positions;
use crate::store::KEY_GROUPS;
use crate::{Error, ErrorKind, Guarantee, Txid};

pub(super) const FORMAT: u32 = 2;
const KEY_HASH: &str = "xxh3-64 of MessagePack";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Head {
    pub format: u32,
    /// Random. Every state of this log carries it.
    pub id: u64,
    pub topology: String,
    pub key_hash: String,
    pub key_groups: u32,
    pub committed: CommitId,
    /// The batch after the committed one, if a state may hold a part of it.
    pub prepared: Option<Prepared>,
    /// How many processes write, each through its own lane of every state.
    pub lanes: u32,
    pub workers: usize,
    pub spouts: BTreeMap<String, Guarantee>,
    pub states: BTreeMap<String, StateEntry>,
    pub sinks: BTreeSet<String>,
    /// The epoch of the last run, if that run stopped cleanly.
    pub released: Option<u64>,
    /// Maps of the log's own store that are yet to be deleted, with their kinds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub garbage: Vec<(String, Guarantee)>,
    /// The epoch in which an operator let the sinks repeat rows, or 0. That holds until the next commit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restored: u64,
    /// What `Topology::describe` has given.
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StateEntry {
    pub kind: Guarantee,
    pub keys: u64,
    /// The user's own code keeps it.
    pub custom: bool,
    /// Its store, if that is not the log's. Only for messages: a store may move.
    pub elsewhere: Option<String>,
    /// Each `DecimalSum` in its keys is known to have no trailing zeros.
    #[serde(default, skip_serializing_if = "is_default")]
    pub normalized: bool,
    /// The 128-bit integers that have been written in its keys, and in its values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wide: [WideIntegers; 2],
    /// Its records are pages of rows, in a map of their own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rows: bool,
    /// It has a time index, which is for so many workers; 0 while that is being rebuilt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub indexed_for: Option<usize>,
    /// The durable view that it is a part of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub view: Option<String>,
    /// The verb of that view which keeps it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: Option<String>,
}

impl StateEntry {
    pub(super) fn new(kind: Guarantee, custom: bool, elsewhere: Option<String>) -> Self {
        Self {
            kind,
            keys: 0,
            custom,
            elsewhere,
            normalized: false,
            wide: Default::default(),
            rows: false,
            indexed_for: None,
            view: None,
            step: None,
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What a batch reads.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Prepared {
    pub txid: Txid,
    pub clock: i64,
    pub end_of_input: bool,
    /// By spout, the positions that it moves.
    pub moves: BTreeMap<String, Positions>,
    /// If the batch must be repeated exactly, the shape of the job that tried it.
    pub exact_shape: Option<u64>,
}

impl Head {
    pub(crate) fn new(id: u64, topology: &str) -> Self {
        Self {
            format: FORMAT,
            id,
            topology: topology.to_owned(),
            key_hash: KEY_HASH.to_owned(),
            key_groups: KEY_GROUPS,
            committed: CommitId::default(),
            prepared: None,
            lanes: 0,
            workers: 0,
            spouts: BTreeMap::new(),
            states: BTreeMap::new(),
            sinks: BTreeSet::new(),
            released: None,
            garbage: Vec::new(),
            restored: 0,
            description: None,
        }
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
            /// A store whose job has moved there has this in place of a head.
            checkpoints: Option<String>,
        }

        let damaged = |cause| Error::new(ErrorKind::Corrupt, format!("it cannot be read: {cause}"));
        let Version { format, checkpoints } = serde_json::from_slice(bytes).map_err(damaged)?;
        if let Some(place) = checkpoints {
            let message =
                format!("its job is kept in the checkpoints in {place}, and can only run with them");
            return Err(Error::new(ErrorKind::Config, message));
        }
        if format > FORMAT {
            let message =
                format!("it has format {format}, and this version of Leister reads up to {FORMAT}; upgrade");
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        let head: Self = serde_json::from_slice(bytes).map_err(damaged)?;
        if head.key_hash != KEY_HASH || head.key_groups != KEY_GROUPS {
            return Err(Error::new(ErrorKind::Mismatch, "its keys were dealt by another hash"));
        }
        Ok(head)
    }

    pub(crate) fn encode(&self) -> anyhow::Result<Vec<u8>> {
        Ok(serde_json::to_vec(self)?)
    }

    pub(crate) fn is_restored(&self) -> bool {
        self.committed.epoch < self.restored
    }

    /// No batch has touched any state, so there is nothing that a changed topology could lose.
    pub(crate) fn is_blank(&self) -> bool {
        self.committed.txid == 0 && self.prepared.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::{ErrorKind, Head};

    #[test]
    fn a_newer_format_is_refused_whatever_else_it_holds() {
        let error = Head::decode(br#"{"format":3,"id":"of another type"}"#).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Mismatch);
        assert!(error.to_string().ends_with("upgrade"), "{error}");
    }
}
