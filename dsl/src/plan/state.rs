//! A state, as the plan knows it.

use std::ops::Range;
use std::sync::Arc;

use crate::ids::{NodeId, StreamId};
use crate::rows::Upgrade;
use crate::shard::EntryType;
use crate::state_spec::Placement;
use crate::store::Codec;
use crate::{Guarantee, Txid};

#[derive(Clone)]
pub struct StateDef {
    pub name: String,
    pub node: NodeId,
    pub storage: Storage,
    /// The types of its keys and values, if it is a map that lives in shards.
    pub entries: Option<Arc<dyn EntryType>>,
    /// How its rows are shown, if they mean something to a user.
    pub row_format: Option<RowFormat>,
}

/// Turns the keys and rows of a state with rows into text, and back.
#[derive(Clone, Copy)]
pub struct RowFormat {
    /// From JSON to MessagePack.
    pub pack_key: fn(&str) -> anyhow::Result<Vec<u8>>,
    pub show_key: fn(&[u8]) -> String,
    /// Takes the row's key and value.
    pub show_row: fn(&[u8], &[u8]) -> String,
}

impl StateDef {
    /// Only for a map.
    pub fn entry_type(&self) -> &dyn EntryType {
        self.entries.as_deref().expect("only a map has entries")
    }

    /// How many milliseconds a key lives after it was last written, if keys expire.
    pub(crate) fn ttl(&self) -> Option<i64> {
        match self.storage {
            Storage::Engine(StoredState { dues: Dues::Ttl(ttl), .. }) => Some(ttl),
            _ => None,
        }
    }
}

/// Who keeps a state's data.
#[derive(Clone)]
pub enum Storage {
    /// The engine, in a store.
    Engine(StoredState),
    /// The user's own `State`.
    Custom(Arc<dyn CustomStates>),
    /// Nobody: it is given, or rebuilt at every start.
    Memory,
}

/// Gives encoded keys and values to a callback.
pub type Seed = Arc<
    dyn Fn(Codec, &mut dyn FnMut(&[u8], &[u8]) -> anyhow::Result<()>) -> anyhow::Result<()> + Send + Sync,
>;

/// A state that the engine stores.
#[derive(Clone)]
pub struct StoredState {
    pub kind: Guarantee,
    pub placement: Placement,
    /// It only ever folds tuples into values, so a replay can skip the keys that it has written.
    pub replayable: bool,
    /// The stream of what it sets aside.
    pub rejected: StreamId,
    pub dues: Dues,
    pub seed: Option<Seed>,
    /// Its records are pages of rows.
    pub has_rows: bool,
    /// For rows that format 1 kept as one value for each key.
    pub upgrade: Option<Arc<dyn Upgrade>>,
    /// The durable view that it is a part of.
    pub view: Option<String>,
}

/// How the batch log's names for the progress of a durable view's rebuild begin. No state's name begins so.
pub fn view_progress(view: &str) -> String {
    format!(".view/{view}/")
}

/// What follows the name of a durable view that comes from a stream, in place of a version.
pub const STREAM_VIEW: &str = "-s";

/// What the due times of a state's keys mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dues {
    Unused,
    /// A key expires this many milliseconds after it was last written.
    Ttl(i64),
    /// The state's own operator sets them.
    Timers,
    /// Keys have none, but the time index lists them: they are a window's cells.
    Cells,
}

/// What a [`State`](crate::state::State) recovers with.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct StateRecover {
    /// The last batch that committed. Only the one after it can have been applied without committing.
    pub committed: Txid,
    /// The epoch that starts now.
    pub epoch: u64,
    /// The random id of the batch log.
    pub log_id: u64,
}

impl StateRecover {
    /// The context of a recovery.
    pub fn new(log_id: u64, epoch: u64, committed: Txid) -> Self {
        Self { committed, epoch, log_id }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct CustomTraits {
    pub guarantee: Guarantee,
    pub durable: bool,
    pub survives_rescaling: bool,
}

/// This process's partitions of a `State`, with the type erased.
pub trait CustomStates: Send + Sync {
    fn open(&self, workers: Range<usize>, of: usize) -> anyhow::Result<CustomTraits>;
    fn recover(&self, context: &StateRecover) -> anyhow::Result<()>;
    fn close(&self);
}
