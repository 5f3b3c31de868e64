//! The traits that a database implements to hold states and the batch log.
//!
//! A store knows nothing of batches. It offers maps from bytes to bytes whose writes are atomic and
//! conditional, and the engine builds the batch log, undo and recovery on those.

mod changes;
mod codec;
mod cursor;
mod key_group;
mod map;

use std::sync::Arc;

pub use changes::{Changes, Record};
pub use codec::Codec;
pub use cursor::Cursor;
pub use key_group::{KEY_GROUPS, first_hash, group_of_hash, key_group, key_hash};
pub use map::{BackingMap, Fence, Lane, Scan, Write};

use crate::{Error, ErrorKind, Guarantee};

/// A place that holds the batch log of a topology, its states, or both.
///
/// Errors should hold an [`Error`] of the right kind: [`ErrorKind::Unavailable`] for an outage,
/// [`ErrorKind::Corrupt`] for damaged data, [`ErrorKind::Config`] for what only the user can mend.
pub trait Store: Send + Sync + 'static {
    /// Where the data is, for messages; it must hold no secret. Two stores with one location are one store.
    fn location(&self) -> String;

    /// What this store can do.
    fn capabilities(&self) -> Capabilities;

    /// Opens a map. One that was never written is empty, with the zero [`Fence`] and no lanes.
    ///
    /// Every recovery calls this again, so it is the place to reconnect or reopen after a failure.
    fn open(&self, map: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>>;

    /// Deletes a map with its fence and lanes. Deleting one that does not exist succeeds.
    fn delete(&self, map: &MapSpec) -> anyhow::Result<()>;

    /// Applies writes to several maps that are open, all or none, on the terms of [`BackingMap::write`].
    /// Each map appears at most once. Called only if [`Capabilities::transactions`] is set.
    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> anyhow::Result<()> {
        let message = format!("{} cannot write {} maps in one transaction", self.location(), writes.len());
        Err(Error::new(ErrorKind::Config, message).into())
    }
}

/// What a [`Store`] can do. Start from the default and set what holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// An acknowledged write outlives the process.
    pub durable: bool,
    /// Other processes can reach the same data.
    pub shared: bool,
    /// Writes are atomic and conditional, as [`BackingMap::write`] asks. Without this, nothing is exact.
    pub fencing: bool,
    /// [`Store::transact`] works, which opens the fast commit path.
    pub transactions: bool,
}

/// Names one map of a store.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct MapSpec {
    /// The state's name; for a log, the topology's. At most 48 ASCII letters, digits, `_` and `-`.
    pub name: String,
    /// What the map holds.
    pub role: Role,
    /// The map will only be read, so opening it must create and change nothing.
    pub read_only: bool,
}

/// What a map holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// The batch log. Its keys and values are arbitrary bytes, whatever the map's codec; of each
    /// [`Record`], only the value need be kept. A store that serves one topology ignores the name.
    Log,
    /// A state of this kind. Its keys and values are in the map's [`Codec`]. The name alone identifies it.
    State(Guarantee),
}

impl MapSpec {
    /// The batch log of a topology.
    pub fn log(topology: impl Into<String>) -> Self {
        Self { name: topology.into(), role: Role::Log, read_only: false }
    }

    /// A state.
    pub fn state(name: impl Into<String>, kind: Guarantee) -> Self {
        Self { name: name.into(), role: Role::State(kind), read_only: false }
    }

    /// The same map, to be read only.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }
}

impl<S: Store + ?Sized> Store for Arc<S> {
    fn location(&self) -> String {
        S::location(self)
    }

    fn capabilities(&self) -> Capabilities {
        S::capabilities(self)
    }

    fn open(&self, map: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>> {
        S::open(self, map)
    }

    fn delete(&self, map: &MapSpec) -> anyhow::Result<()> {
        S::delete(self, map)
    }

    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> anyhow::Result<()> {
        S::transact(self, writes)
    }
}
