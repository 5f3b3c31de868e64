//! How keys are dealt into groups, and which of those one process holds during one attempt.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::store::{KEY_GROUPS, MapSpec, Role, key_group};

pub(super) type Groups = Range<u32>;

pub(super) const ALL: Groups = 0..KEY_GROUPS;

/// The groups in both. If there are none, it is `0..0`.
pub(super) fn overlap(a: &Groups, b: &Groups) -> Groups {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|both| !both.is_empty()).unwrap_or(0..0)
}

/// The groups of `all` before `hole` and after it, where there are any.
pub(super) fn around(all: &Groups, hole: &Groups) -> impl Iterator<Item = Groups> + use<> {
    [0..hole.start, hole.end..KEY_GROUPS]
        .map(|side| overlap(all, &side))
        .into_iter()
        .filter(|it| !it.is_empty())
}

/// What the batch log's map is called here. No state has this name.
pub(super) const BATCH_LOG: &str = "";

pub(super) fn name_of(map: &MapSpec) -> &str {
    if map.role == Role::Log { BATCH_LOG } else { &map.name }
}

/// Gives the group of a key.
pub(crate) type Router = Box<dyn FnMut(&[u8]) -> Result<u32, Error>>;

/// What decides a key's group.
#[derive(Clone, Default)]
pub(crate) enum Routing {
    /// The hash of all of it.
    #[default]
    Whole,
    /// The hash of the user's key within it, as in a pane or a page of rows.
    Part(Arc<dyn Fn() -> Router + Send + Sync>),
    /// In a time index, the number of the worker whose page it is.
    Worker(Arc<dyn Fn() -> Router + Send + Sync>),
}

/// A [`Routing`], as it is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum RoutedBy {
    #[default]
    Whole,
    Part,
    Worker,
}

impl Routing {
    pub(super) fn kind(&self) -> RoutedBy {
        match self {
            Self::Whole => RoutedBy::Whole,
            Self::Part(_) => RoutedBy::Part,
            Self::Worker(_) => RoutedBy::Worker,
        }
    }

    pub(super) fn router(&self) -> Router {
        match self {
            Self::Whole => Box::new(|key| Ok(key_group(key))),
            Self::Part(make) | Self::Worker(make) => make(),
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct MapLayout {
    pub routing: Routing,
    /// Over all processes, these cover each group once.
    pub held: Groups,
}

#[derive(Clone, Default)]
pub(crate) struct Layout {
    pub(super) process: usize,
    pub(super) maps: BTreeMap<String, MapLayout>,
}

impl Layout {
    /// Process 0 holds the batch log.
    pub(crate) fn new(process: usize, states: impl IntoIterator<Item = (String, MapLayout)>) -> Self {
        let log = MapLayout { routing: Routing::Whole, held: if process == 0 { ALL } else { 0..0 } };
        Self { process, maps: states.into_iter().chain([(BATCH_LOG.to_owned(), log)]).collect() }
    }

    /// A map that the job does not have is only ever read whole, so any routing does.
    pub(super) fn of(&self, map: &str) -> MapLayout {
        self.maps.get(map).cloned().unwrap_or_default()
    }
}
