//! The root of the stored data: which maps exist, and which blobs each is made of.
//!
//! Every commit rewrites it, as MessagePack with structs as arrays. The order of fields is part of the format.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::blobs::Writer;
use super::error::{Result, damaged};
use super::extent::Extent;
use super::journal::{Journal, Tail};
use super::run::Run;
use crate::store::{Fence, MapSpec, Role};

/// A state's name, or `None` for the log.
pub type Name = Option<Arc<str>>;

pub fn name_of(map: &MapSpec) -> Name {
    (map.role != Role::Log).then(|| map.name.as_str().into())
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Catalog {
    /// Counts commits. Format 1 compares it with the header's number.
    pub commit: u64,
    last_object: u64,
    pub maps: BTreeMap<Name, Map>,
    /// Blobs that belong to no map: a run that is being written, or garbage.
    pub loose: Vec<Extent>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Map {
    fence: (u64, u64),
    pub lanes: BTreeMap<u32, LaneEntry>,
    /// Its object tells this map from an earlier one of the same name.
    pub journal: Journal,
    /// Oldest first.
    pub runs: Vec<Arc<Run>>,
    #[serde(skip)]
    pub tail: Arc<Tail>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LaneEntry {
    pub sequence: u64,
    pub note: Extent,
}

impl Catalog {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        rmp_serde::from_slice(bytes).map_err(damaged)
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        rmp_serde::to_vec(self).map_err(damaged)
    }

    pub fn new_object(&mut self) -> u64 {
        self.last_object += 1;
        self.last_object
    }

    /// The map of this name, created if need be.
    pub fn map(&mut self, name: Name) -> &mut Map {
        self.maps.entry(name).or_insert_with(|| {
            self.last_object += 1;
            Map { journal: Journal::new(self.last_object), ..Map::default() }
        })
    }

    /// Marks an extent as garbage.
    pub fn discard(&mut self, extent: Extent) {
        self.loosen(extent, &Arc::new(()));
    }

    /// Marks an extent as garbage from the moment that the last clone of `pin` is dropped.
    pub fn loosen(&mut self, extent: Extent, pin: &Arc<()>) {
        if !extent.parts.is_empty() {
            self.loose.push(extent.pinned_by(pin));
        }
    }

    pub fn has_garbage(&self) -> bool {
        self.loose.iter().any(|extent| !extent.is_pinned())
    }

    /// Removes the garbage.
    pub fn sweep(&mut self, writer: &mut Writer<'_>) {
        for extent in self.loose.extract_if(.., |extent| !extent.is_pinned()) {
            writer.remove(extent.object, extent.parts);
        }
    }

    pub fn retire(&mut self, run: &Run) {
        run.extents().for_each(|extent| self.loosen(extent, &run.pin));
    }
}

impl Map {
    pub fn fence(&self) -> Fence {
        Fence::new(self.fence.0, self.fence.1)
    }

    pub fn set_fence(&mut self, fence: Fence) {
        self.fence = (fence.epoch, fence.run);
    }

    pub fn folded_bytes(&self) -> u64 {
        self.runs.iter().map(|run| run.bytes).sum()
    }

    /// Its journal and its notes.
    pub fn extents_besides_runs(&self) -> impl Iterator<Item = Extent> {
        self.lanes.values().map(|lane| lane.note.clone()).chain([self.journal.extent()])
    }

    pub fn extents(&self) -> impl Iterator<Item = Extent> {
        self.extents_besides_runs().chain(self.runs.iter().flat_map(|run| run.extents()))
    }
}
