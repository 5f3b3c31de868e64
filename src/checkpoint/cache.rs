//! The key groups of one process, in a store of its own.
//!
//! Its status is where a job's head would be, and is written with every change. The cache gets only what has been
//! committed. Changes can be applied twice, so any work here can be cut short and done again.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::entry::Position;
use super::fetch::fetch;
use super::layout::{ALL, BATCH_LOG, Groups, Layout, MapLayout, Routing, around, overlap};
use super::manifest::{Manifest, Read, size_of_reads};
use super::policy::Policy;
use crate::objects::Objects;
use crate::store::{BackingMap, Changes, Lane, MapSpec, Scan, Store, Write};
use crate::{Error, ErrorKind, Guarantee};

#[derive(Clone, Default, Serialize, Deserialize)]
struct Status {
    /// Makes a release that knows no checkpoints refuse the store.
    format: u32,
    /// Only for messages: checkpoints may move.
    checkpoints: String,
    log: Option<u64>,
    position: Position,
    /// A map that is not listed has no records here.
    maps: BTreeMap<String, Held>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Held {
    /// As in the manifest; 0 if that has no such map.
    created: u64,
    /// These are whole as of the position.
    groups: Groups,
    /// It may have records of other groups too.
    has_strays: bool,
}

/// What the batch log's lane holds in a cache's store.
enum Found {
    Nothing,
    Status(Status),
    /// The head of a job that keeps its data here, with its digest.
    Job(u64),
}

/// Tells a job at one moment from every other job and moment.
pub(super) fn digest(log: &Lane) -> u64 {
    xxh3_64(&log.note) ^ log.sequence
}

/// A note for the batch log of a store whose job has moved to checkpoints.
pub(super) fn forwarding_note(objects: &dyn Objects) -> Result<Vec<u8>, Error> {
    Status::default().encode(objects.location())
}

pub(super) fn lane_of(map: &dyn BackingMap) -> Result<Option<Lane>, Error> {
    Ok(map.lanes()?.into_iter().find(|lane| lane.index == 0))
}

/// The lane of a store's batch log, if that holds a job of its own.
pub(super) fn job_in(log: &dyn BackingMap) -> Result<Option<Lane>, Error> {
    Ok(lane_of(log)?.filter(|lane| serde_json::from_slice::<Status>(&lane.note).is_err()))
}

fn spec_of(map: &str) -> MapSpec {
    if map == BATCH_LOG { MapSpec::log("cache") } else { MapSpec::state(map, Guarantee::Opaque) }
}

impl Status {
    fn encode(&self, checkpoints: String) -> Result<Vec<u8>, Error> {
        let status = Self { format: 2, checkpoints, ..self.clone() };
        Ok(serde_json::to_vec(&status).map_err(anyhow::Error::from)?)
    }
}

impl Found {
    fn in_store(store: &dyn Store) -> Result<Self, Error> {
        let Some(lane) = lane_of(&*store.open(&spec_of(BATCH_LOG))?)? else { return Ok(Self::Nothing) };
        Ok(serde_json::from_slice(&lane.note).map_or_else(|_| Self::Job(digest(&lane)), Self::Status))
    }
}

struct LocalMap {
    spec: MapSpec,
    map: Arc<dyn BackingMap>,
    epoch: u64,
    sequence: u64,
}

impl LocalMap {
    fn open(store: &dyn Store, name: &str) -> Result<Self, Error> {
        let spec = spec_of(name);
        let map = store.open(&spec)?;
        let sequence = lane_of(&*map)?.map_or(0, |lane| lane.sequence);
        Ok(Self { spec, epoch: map.fence()?.epoch, sequence, map })
    }

    fn next_write<'a>(&self, changes: &'a [Changes]) -> Write<'a> {
        Write::new(self.epoch, 0, self.sequence, changes)
    }

    fn write(&mut self, changes: &[Changes]) -> Result<(), Error> {
        self.map.write(&self.next_write(changes))?;
        self.sequence += 1;
        Ok(())
    }

    /// Removes the records of all other groups.
    fn keep_only(&mut self, groups: &Groups, routing: &Routing, part: u64) -> Result<(), Error> {
        let map = self.map.clone();
        let mut router = routing.router();
        let mut removals = [Changes::new()];
        let is_by_hash = matches!(routing, Routing::Whole);
        for scanned in around(&ALL, if is_by_hash { groups } else { &(0..0) }) {
            map.scan(&Scan::of(scanned), &mut |key, _| {
                if !groups.contains(&router(key)?) {
                    removals[0].push(key, None);
                }
                if removals[0].as_bytes().len() as u64 >= part {
                    self.write(&std::mem::take(&mut removals))?;
                }
                Ok(ControlFlow::Continue(()))
            })?;
        }
        if removals[0].is_empty() { Ok(()) } else { self.write(&removals) }
    }
}

/// After any error it must be dropped.
pub(super) struct Cache {
    store: Arc<dyn Store>,
    checkpoints: String,
    status: Status,
    maps: BTreeMap<String, LocalMap>,
}

fn mismatch(store: &dyn Store, problem: impl std::fmt::Display) -> Error {
    let message = format!(
        "{} {problem}; check where the checkpoints are, or to go on from what they hold, use an empty `data_dir`",
        store.location()
    );
    Error::new(ErrorKind::Mismatch, message)
}

impl Cache {
    /// Refuses a store that has the data of other checkpoints.
    pub(super) fn check(store: &dyn Store, objects: &dyn Objects, manifest: &Manifest) -> Result<(), Error> {
        match Found::in_store(store)? {
            Found::Status(Status { log: Some(log), checkpoints, .. }) if Some(log) != manifest.id() => {
                let here = objects.location();
                let holds = if manifest.id().is_some() { "has others" } else { "has none" };
                Err(mismatch(
                    store,
                    format_args!("is a cache of the checkpoints in {checkpoints}, and {here} {holds}"),
                ))
            }
            _ => Ok(()),
        }
    }

    /// Makes the store hold what the layout says, as of the manifest. It fetches only what is not there.
    pub(super) fn fill(
        store: &Arc<dyn Store>,
        objects: &dyn Objects,
        policy: &Policy,
        manifest: &Manifest,
        layout: &Layout,
    ) -> Result<Self, Error> {
        let status = Self::status_in(&**store, objects, manifest, layout)?;
        let mut cache =
            Self { store: store.clone(), checkpoints: objects.location(), status, maps: BTreeMap::new() };
        cache.maps.insert(BATCH_LOG.to_owned(), LocalMap::open(&**store, BATCH_LOG)?);
        let had_strays = cache.give_up_groups(manifest, layout)?;
        for name in &had_strays {
            cache.remove_strays(name, layout, policy)?;
        }

        let since = cache.status.position.entry;
        let mut fetched = 0;
        for (name, MapLayout { held: wanted, .. }) in &layout.maps {
            let mut local = LocalMap::open(&**store, name)?;
            let held = &cache.status.maps[name];
            if let Some(map) = manifest.maps.get(name).filter(|map| map.created == held.created) {
                let mut reads = map.tail_reads(&held.groups, since);
                reads.extend(around(wanted, &held.groups).flat_map(|groups| map.reads(&groups)));
                fetched += size_of_reads(&reads);
                restore(&mut local, objects, policy, &reads)?;
            }
            cache.maps.insert(name.clone(), local);
        }
        if fetched > 0 {
            tracing::info!(bytes = fetched, "fetched from the checkpoints");
        }
        cache.status.maps.retain(|name, held| {
            *held = Held { created: held.created, groups: layout.of(name).held, has_strays: false };
            layout.maps.contains_key(name)
        });
        cache.apply(manifest.position, &[])?;
        Ok(cache)
    }

    fn status_in(
        store: &dyn Store,
        objects: &dyn Objects,
        manifest: &Manifest,
        layout: &Layout,
    ) -> Result<Status, Error> {
        Self::check(store, objects, manifest)?;
        let log = manifest.id();
        let here = objects.location();
        let has_own_job =
            || mismatch(store, format_args!("holds data that is not from the checkpoints in {here}"));
        match Found::in_store(store)? {
            Found::Status(status) if status.log.is_some() => {
                if !manifest.has_passed(status.position) {
                    let entry = status.position.entry;
                    return Err(mismatch(
                        store,
                        format_args!("has seen entry {entry}, which the checkpoints in {here} have lost"),
                    ));
                }
                Ok(status)
            }
            Found::Job(digest) => {
                let imported =
                    manifest.imported.as_ref().filter(|it| it.digest == digest).ok_or_else(has_own_job)?;
                let held = Held { created: imported.position.entry, groups: ALL, has_strays: false };
                let maps = imported.maps.iter().map(|name| (name.clone(), held.clone())).collect();
                Ok(Status { log, position: imported.position, maps, ..Status::default() })
            }
            Found::Nothing | Found::Status(_) => {
                for name in layout.maps.keys() {
                    if lane_of(&*store.open(&spec_of(name))?)?.is_some() {
                        return Err(has_own_job());
                    }
                }
                Ok(Status { log, position: manifest.position, ..Status::default() })
            }
        }
    }

    /// Narrows the status to the groups that are wanted and can be brought up to date, before any record changes.
    /// Gives the maps that may have others.
    fn give_up_groups(&mut self, manifest: &Manifest, layout: &Layout) -> Result<Vec<String>, Error> {
        let since = self.status.position.entry;
        let mut with_strays = Vec::new();
        for name in layout.maps.keys() {
            self.status.maps.entry(name.clone()).or_insert(Held {
                created: 0,
                groups: 0..0,
                has_strays: false,
            });
        }
        for (name, held) in &mut self.status.maps {
            let MapLayout { routing, held: wanted } = layout.of(name);
            let map = manifest.maps.get(name).filter(|map| map.routed_by == routing.kind());
            let kept = overlap(&held.groups, &wanted);
            let is_current = map.is_some_and(|map| map.created == held.created && map.has_tail(&kept, since));
            let kept = if is_current { kept } else { 0..0 };
            if held.has_strays || kept != held.groups {
                with_strays.push(name.clone());
            }
            let has_strays = held.has_strays || kept != held.groups || kept != wanted;
            *held = Held { created: map.map_or(0, |map| map.created), groups: kept, has_strays };
        }
        self.apply(self.status.position, &[])?;
        Ok(with_strays)
    }

    fn remove_strays(&mut self, name: &str, layout: &Layout, policy: &Policy) -> Result<(), Error> {
        let groups = &self.status.maps[name].groups;
        // The batch log's map has the status, and so must stay.
        if groups.is_empty() && name != BATCH_LOG {
            return Ok(self.store.delete(&spec_of(name))?);
        }
        LocalMap::open(&*self.store, name)?.keep_only(groups, &layout.of(name).routing, policy.part)
    }

    pub(super) fn position(&self) -> Position {
        self.status.position
    }

    /// Each map, with the entry that made it.
    pub(super) fn maps(&self) -> impl Iterator<Item = (&str, u64, &Arc<dyn BackingMap>)> {
        self.maps.iter().map(|(name, local)| (&**name, self.status.maps[name].created, &local.map))
    }

    pub(super) fn map(&self, name: &str) -> Option<Arc<dyn BackingMap>> {
        self.maps.get(name).map(|local| local.map.clone())
    }

    /// Notes that the entry which is applied next has made a map.
    pub(super) fn note_created(&mut self, name: &str, entry: u64) {
        self.status.maps.get_mut(name).into_iter().for_each(|held| held.created = entry);
    }

    /// Moves on to a position, with all changes to the held groups since the last one.
    pub(super) fn apply(&mut self, position: Position, changes: &[(&str, &[Changes])]) -> Result<(), Error> {
        self.status.position = position;
        let status = self.status.encode(self.checkpoints.clone())?;
        let mut writes = Vec::new();
        let mut written = Vec::new();
        for (name, local) in &self.maps {
            let lists = changes.iter().find(|(map, _)| map == name).map_or(&[][..], |(_, lists)| lists);
            let write = local.next_write(lists);
            let is_written = name == BATCH_LOG || lists.iter().any(|list| !list.is_empty());
            if is_written {
                writes.push((&local.spec, if name == BATCH_LOG { write.with_note(&status) } else { write }));
            }
            written.push(u64::from(is_written));
        }
        self.store.transact(&writes)?;
        self.maps.values_mut().zip(written).for_each(|(local, writes)| local.sequence += writes);
        Ok(())
    }
}

fn restore(
    local: &mut LocalMap,
    objects: &dyn Objects,
    policy: &Policy,
    reads: &[Read],
) -> Result<(), Error> {
    let mut waiting = Vec::new();
    let mut bytes = 0;
    fetch(objects, policy, reads, &mut |lists| {
        for list in lists {
            bytes += list.as_bytes().len() as u64;
            waiting.push(list);
            if bytes >= policy.part {
                local.write(&std::mem::take(&mut waiting))?;
                bytes = 0;
            }
        }
        Ok(())
    })?;
    if bytes == 0 { Ok(()) } else { local.write(&waiting) }
}
