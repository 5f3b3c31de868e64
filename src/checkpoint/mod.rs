//! Commits that are kept in an object store, with each process's key groups cached in a store of its own.
//!
//! Every write of the coordinator is one `entry` of a `log`, made by a create-only put. The entries add up to a
//! `manifest`, which says which `piece`s of which objects make up each map. Each process has a `share`: its `cache`,
//! its uploads and its `snapshot`s. `garbage` deletes what no retained commit needs. `docs/checkpoints.md` says why
//! this is safe.

mod background;
mod cache;
mod entry;
mod fetch;
mod garbage;
mod history;
mod layout;
mod log;
mod manifest;
mod map;
mod names;
mod piece;
mod policy;
mod read_ahead;
mod share;
mod snapshot;
mod store;

#[cfg(test)]
pub(crate) use background::Task;
pub(crate) use entry::{Position, Uploaded};
pub(crate) use layout::{Layout, MapLayout, Routing};
pub(crate) use manifest::Manifest;
pub(crate) use map::CheckpointStore;
pub(crate) use policy::Policy;
pub(crate) use snapshot::each_record;
pub(crate) use store::{Checkpoints, Source};
