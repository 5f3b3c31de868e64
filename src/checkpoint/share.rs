//! One process's part in one attempt: its cache, the objects that it makes, and its snapshots.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use super::background::Background;
use super::cache::Cache;
use super::entry::{Position, Segment, Step};
use super::layout::{Layout, overlap};
use super::manifest::{Manifest, size_of_reads};
use super::names::{DataName, Object};
use super::piece::Piece;
use super::policy::Policy;
use super::snapshot::{Copier, each_record};
use crate::objects::Objects;
use crate::store::Changes;
use crate::{Error, ErrorKind};

/// After any error it must be dropped.
pub(super) struct Share {
    objects: Arc<dyn Objects>,
    policy: Policy,
    layout: Arc<Layout>,
    pub cache: Cache,
    changes_name: DataName,
    snapshot_name: DataName,
    /// What a restore of these groups reads: the bytes of their snapshot, and the weight of the changes since.
    snapshot_size: u64,
    tail_weight: u64,
    snapshot: Option<Background<Snapshot>>,
    /// The weight that the snapshot under way will cut.
    covered: u64,
    /// No snapshot starts before this, or many small commits to a large state would keep a core busy.
    rested_at: Instant,
}

struct Snapshot {
    steps: Vec<Step>,
    size: u64,
    name: DataName,
    took: Duration,
}

impl Share {
    pub(super) fn new(
        cache: Cache,
        objects: &Arc<dyn Objects>,
        policy: &Policy,
        manifest: &Manifest,
        layout: Arc<Layout>,
    ) -> Self {
        let mut snapshot_size = 0;
        let mut tail = Vec::new();
        for (name, map) in &manifest.maps {
            let held = layout.of(name).held;
            snapshot_size += size_of_reads(&map.snapshot_reads(&held));
            tail.extend(map.tail_reads(&held, 0));
        }
        let tail_objects: std::collections::BTreeSet<Object> =
            tail.iter().map(|(piece, _)| piece.object).collect();
        Self {
            objects: objects.clone(),
            policy: policy.clone(),
            changes_name: DataName::first(manifest.attempt, layout.process, false),
            snapshot_name: DataName::first(manifest.attempt, layout.process, true),
            layout,
            cache,
            snapshot_size,
            tail_weight: size_of_reads(&tail) + tail_objects.len() as u64 * policy.object_weight,
            snapshot: None,
            covered: 0,
            rested_at: Instant::now(),
        }
    }

    /// Makes the steps and the bytes that put changes in an object. Those of a batch must all be to held groups.
    pub(super) fn pack(
        &mut self,
        object: Object,
        changes: &[(&str, &[Changes])],
        is_batch: bool,
    ) -> Result<(Vec<Step>, Vec<u8>), Error> {
        let mut bytes = Vec::new();
        let mut steps = Vec::new();
        for &(map, lists) in changes {
            let layout = self.layout.of(map);
            let Some(piece) = Piece::write(object, &mut bytes, &layout.routing, lists)? else { continue };
            if is_batch && overlap(&piece.groups, &layout.held) != piece.groups {
                let message = format!("state \"{map}\" was written by a process that does not hold the key");
                return Err(Error::new(ErrorKind::Topology, message));
            }
            steps.push(Step::Changes { map: map.to_owned(), piece });
        }
        if !bytes.is_empty() {
            self.tail_weight += bytes.len() as u64 + self.policy.object_weight;
        }
        Ok((steps, bytes))
    }

    /// Puts the changes of a commit in an object of their own.
    pub(super) fn upload(&mut self, changes: &[(&str, &[Changes])]) -> Result<Vec<Step>, Error> {
        let object = self.changes_name.advance();
        let (steps, bytes) = self.pack(object, changes, true)?;
        if !bytes.is_empty() {
            self.objects.put(&object.to_string(), bytes)?;
        }
        Ok(steps)
    }

    /// Caches committed changes, which may be to any group.
    pub(super) fn apply_held(
        &mut self,
        position: Position,
        map: &str,
        lists: &[Changes],
    ) -> Result<(), Error> {
        let layout = self.layout.of(map);
        let mut router = layout.routing.router();
        let mut held = [Changes::new()];
        for (key, record) in lists.iter().flat_map(Changes::iter) {
            if layout.held.contains(&router(key)?) {
                held[0].push(key, record);
            }
        }
        self.cache.apply(position, &[(map, &held)])
    }

    /// Starts a snapshot if the tail has grown long. Commits go on meanwhile.
    pub(super) fn advance(&mut self) -> Result<(), Error> {
        let is_due = self.tail_weight >= self.policy.longest_tail(self.snapshot_size);
        if !is_due || self.snapshot.is_some() || Instant::now() < self.rested_at {
            return Ok(());
        }
        let through = self.cache.position().entry;
        let maps = self
            .cache
            .maps()
            .map(|(name, created, map)| (name.to_owned(), created, self.layout.of(name), map.clone()));
        let maps: Vec<_> = maps.filter(|(_, _, layout, _)| !layout.held.is_empty()).collect();
        let (objects, name, part) = (self.objects.clone(), self.snapshot_name, self.policy.part);
        let work = move |cancelled: &AtomicBool| {
            let mut copier = Copier { objects: &*objects, name, part, cancelled };
            let began = Instant::now();
            let mut size = 0;
            let mut steps = Vec::new();
            for (map, created, layout, records) in maps {
                let pieces = copier.copy(&layout.routing, |put| each_record(&*records, put))?;
                size += pieces.iter().map(Piece::size).sum::<u64>();
                steps.push(Step::Snapshot {
                    map,
                    created,
                    segment: Segment { groups: layout.held, through, pieces },
                });
            }
            Ok(Snapshot { steps, size, name: copier.name, took: began.elapsed() })
        };
        self.snapshot = Some(Background::start("snapshot", self.policy.scheduler.as_deref(), work)?);
        self.covered = self.tail_weight;
        Ok(())
    }

    /// Waits for a snapshot that is long overdue, since a job that always ends first would never finish one.
    pub(super) fn catch_up(&mut self) {
        if self.tail_weight >= 2 * self.policy.longest_tail(self.snapshot_size) {
            self.snapshot.iter_mut().for_each(Background::wait);
        }
    }

    /// What a finished snapshot has for the next entry.
    pub(super) fn snapshot_steps(&mut self) -> Result<Vec<Step>, Error> {
        let Some(snapshot) = Background::poll(&mut self.snapshot).transpose()? else { return Ok(Vec::new()) };
        (self.snapshot_size, self.snapshot_name) = (snapshot.size, snapshot.name);
        self.tail_weight -= self.covered;
        if snapshot.size > self.policy.part {
            self.rested_at = Instant::now() + snapshot.took * self.policy.rest;
        }
        Ok(snapshot.steps)
    }
}
