//! One process's handle on the checkpoints, as the coordinator or as a follower.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::{Mutex, MutexGuard};
use serde_bytes::ByteBuf;

use super::cache::{Cache, digest, forwarding_note, job_in, lane_of};
use super::entry::{Position, Segment, Step, Uploaded};
use super::garbage::Collector;
use super::layout::{ALL, Layout, name_of};
use super::log::{Log, has_newer_claim, superseded};
use super::manifest::{Manifest, MapManifest};
use super::names::DataName;
use super::policy::Policy;
use super::read_ahead::ReadAhead;
use super::share::Share;
use super::snapshot::{Copier, Put};
use crate::objects::Objects;
use crate::store::{BackingMap, Changes, Fence, Lane, MapSpec, Store, Write};
use crate::{Error, ErrorKind};

pub(crate) struct Checkpoints {
    pub(super) objects: Arc<dyn Objects>,
    pub(super) policy: Policy,
    /// Holds the cache.
    pub(super) local: Arc<dyn Store>,
    /// Where a job that is to move here may have its batch log, before the cache's own store.
    former: Option<Arc<dyn Store>>,
    attempt: Mutex<Attempt>,
}

pub(super) struct Attempt {
    pub log: Log,
    pub layout: Arc<Layout>,
    may_take_over: bool,
    /// From the moment that the cache is filled until any write fails.
    pub share: Option<Share>,
    /// While it recovers. The coordinator then also reads groups that it does not hold.
    pub read_ahead: Option<Arc<dyn Objects>>,
    collector: Collector,
}

/// A map of a job that moves to checkpoints.
pub(crate) struct Source<'a> {
    pub spec: MapSpec,
    pub map: Arc<dyn BackingMap>,
    /// Gives its records in MessagePack.
    #[allow(clippy::type_complexity)]
    pub read: Box<dyn Fn(&dyn BackingMap, &mut Put<'_>) -> anyhow::Result<()> + 'a>,
}

fn dropped() -> Error {
    Error::new(ErrorKind::Unavailable, "the attempt was dropped")
}

impl Attempt {
    /// A map whose keys the job deals otherwise is as good as gone.
    pub(super) fn map(&self, name: &str) -> Option<&MapManifest> {
        let fits = |map: &&MapManifest| {
            self.layout.maps.get(name).is_none_or(|it| it.routing.kind() == map.routed_by)
        };
        self.log.manifest.maps.get(name).filter(fits)
    }
}

impl Checkpoints {
    pub(crate) fn new(
        objects: Arc<dyn Objects>,
        policy: Policy,
        local: Arc<dyn Store>,
        former: Option<Arc<dyn Store>>,
    ) -> Self {
        let log = Log::new(objects.clone(), policy.readers);
        let attempt = Attempt {
            log,
            layout: Arc::default(),
            may_take_over: true,
            share: None,
            read_ahead: None,
            collector: Collector::default(),
        };
        Self { objects, policy, local, former, attempt: Mutex::new(attempt) }
    }

    pub(crate) fn location(&self) -> String {
        self.objects.location()
    }

    pub(super) fn attempt(&self) -> MutexGuard<'_, Attempt> {
        self.attempt.lock()
    }

    /// The records of this process's groups, for its workers.
    pub(crate) fn cached(&self, map: &MapSpec) -> Result<Arc<dyn BackingMap>, Error> {
        self.attempt().share.as_ref().and_then(|share| share.cache.map(name_of(map))).ok_or_else(dropped)
    }

    /// Prepares an attempt as the coordinator, which then raises the batch log's fence.
    pub(crate) fn lead(&self, layout: Layout, may_take_over: bool) {
        let attempt = &mut *self.attempt();
        attempt.share = None;
        attempt.layout = Arc::new(layout);
        attempt.may_take_over = may_take_over;
    }

    /// Raises the fence, and fills the cache.
    pub(super) fn begin(&self, fence: Fence) -> Result<(), Error> {
        let attempt = &mut *self.attempt();
        self.raise_fence(attempt, fence)?;
        let manifest = attempt.log.manifest.clone();
        self.open_share(attempt, &manifest)
    }

    pub(super) fn raise_fence(&self, attempt: &mut Attempt, fence: Fence) -> Result<(), Error> {
        attempt.share = None;
        Cache::check(&*self.local, &*self.objects, &attempt.log.manifest)?;
        let term = attempt.log.manifest.position.term;
        let raised = attempt.log.raise_fence(fence, attempt.may_take_over);
        // What a round found holds only within its term.
        if attempt.log.manifest.position.term != term || raised.is_err() {
            attempt.collector = Collector::default();
        }
        raised
    }

    fn open_share(&self, attempt: &mut Attempt, manifest: &Manifest) -> Result<(), Error> {
        let layout = attempt.layout.clone();
        let reader = Arc::new(ReadAhead::new(self.objects.clone(), &self.policy, manifest));
        attempt.read_ahead = Some(reader.clone());
        let cache = Cache::fill(&self.local, &*reader, &self.policy, manifest, &layout);
        attempt.share = match cache {
            // A newer run may have collected what this one set out to read.
            Err(error)
                if error.kind() == ErrorKind::Corrupt && has_newer_claim(&*self.objects, manifest)? =>
            {
                return Err(superseded());
            }
            cache => Some(Share::new(cache?, &self.objects, &self.policy, manifest, layout)),
        };
        Ok(())
    }

    /// What the followers start from.
    pub(crate) fn manifest(&self) -> Arc<Manifest> {
        self.attempt().log.manifest.clone()
    }

    /// Begins an attempt as a follower, and fills the cache.
    pub(crate) fn follow(&self, layout: Layout, manifest: &Manifest) -> Result<(), Error> {
        self.lead(layout, false);
        let attempt = &mut *self.attempt();
        attempt.collector = Collector::default();
        attempt.log.defer_to(manifest)?;
        self.open_share(attempt, manifest)?;
        attempt.read_ahead = None;
        Ok(())
    }

    /// Runs a write. If that fails, the cache may be behind the log, so the attempt can make no other.
    fn with_share<T>(
        &self,
        write: impl FnOnce(&mut Attempt, &mut Share) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let attempt = &mut *self.attempt();
        let mut share = attempt.share.take().ok_or_else(dropped)?;
        write(attempt, &mut share).inspect(|_| attempt.share = Some(share))
    }

    /// Puts a follower's changes where the coordinator can commit them.
    pub(crate) fn upload(&self, changes: &[(&MapSpec, &[Changes])]) -> Result<Uploaded, Error> {
        self.with_share(|_, share| {
            let mut steps = share.snapshot_steps()?;
            steps.extend(share.upload(&by_name(changes))?);
            Ok(Uploaded(steps))
        })
    }

    /// Caches what a follower last uploaded, now that it is committed.
    pub(crate) fn committed(
        &self,
        position: Position,
        changes: &[(&MapSpec, &[Changes])],
    ) -> Result<(), Error> {
        self.with_share(|_, share| {
            share.cache.apply(position, &by_name(changes)).and_then(|()| share.advance())
        })
    }

    /// Commits batches in one entry: the coordinator's writes, and what the followers have uploaded. They are told
    /// as soon as that is durable, so that all caches are written at once.
    pub(crate) fn commit(
        &self,
        writes: &[(&MapSpec, Write<'_>)],
        uploaded: Vec<Uploaded>,
        tell: &dyn Fn(Position),
    ) -> Result<(), Error> {
        self.with_share(|attempt, share| {
            attempt.read_ahead = None;
            let changes: Vec<_> = writes.iter().map(|(map, write)| (name_of(map), write.changes)).collect();
            let position = self.append(
                attempt,
                share,
                writes,
                uploaded.into_iter().flat_map(|it| it.0).collect(),
                true,
            )?;
            tell(position);
            share.cache.apply(position, &changes)?;
            share.advance()
        })
    }

    /// Makes a write that is no batch, and may be to any group.
    pub(super) fn write(&self, map: &MapSpec, write: &Write<'_>) -> Result<(), Error> {
        self.with_share(|attempt, share| {
            let is_heartbeat = write.note.is_none() && write.changes.is_empty();
            if is_heartbeat {
                attempt.read_ahead = None;
                attempt.log.check_claim()?;
            }
            let position = self.append(attempt, share, &[(map, *write)], Vec::new(), false)?;
            if is_heartbeat { Ok(()) } else { share.apply_held(position, name_of(map), write.changes) }
        })
    }

    fn append(
        &self,
        attempt: &mut Attempt,
        share: &mut Share,
        writes: &[(&MapSpec, Write<'_>)],
        uploaded: Vec<Step>,
        is_batch: bool,
    ) -> Result<Position, Error> {
        let mut steps = share.snapshot_steps()?;
        steps.extend(attempt.collector.step()?);
        let mut changes = Vec::new();
        for (spec, write) in writes {
            let name = name_of(spec);
            let known = attempt.map(name);
            write.check(attempt.log.manifest.fence(), known.map_or(0, |map| map.sequence))?;
            assert_eq!(write.lane, 0, "a map in the checkpoints has one lane");
            if known.is_none() {
                steps.push(Step::Create {
                    map: name.to_owned(),
                    routed_by: attempt.layout.of(name).routing.kind(),
                });
                share.cache.note_created(name, attempt.log.manifest.position.entry + 1);
            }
            let note = write.note.map(ByteBuf::from);
            steps.push(Step::Lane { map: name.to_owned(), sequence: write.sequence + 1, note });
            changes.push((name, write.changes));
        }
        let (own, body) = share.pack(attempt.log.next_object(), &changes, is_batch)?;
        steps.extend(own.into_iter().chain(uploaded));
        attempt.log.append(steps, &body)?;
        attempt.collector.advance(&self.objects, &self.policy, &mut attempt.log)?;
        Ok(attempt.log.manifest.position)
    }

    /// Deletes a map that the job does not have.
    pub(super) fn delete(&self, map: &MapSpec) -> Result<(), Error> {
        self.with_share(|attempt, _| match attempt.log.manifest.maps.contains_key(name_of(map)) {
            true => attempt.log.append(vec![Step::Delete { map: name_of(map).to_owned() }], &[]),
            false => Ok(()),
        })
    }

    /// Lets background work finish, so that the run's last write can carry its result.
    pub(crate) fn catch_up(&self) {
        let attempt = &mut *self.attempt();
        attempt.collector.wait();
        attempt.share.iter_mut().for_each(Share::catch_up);
    }

    /// A store that holds a job which has yet to move here, and its batch log.
    #[allow(clippy::type_complexity)]
    pub(crate) fn job_to_import(
        &self,
        log: &MapSpec,
    ) -> Result<Option<(Arc<dyn Store>, Arc<dyn BackingMap>)>, Error> {
        let store = self.former.as_ref().unwrap_or(&self.local);
        let map = store.open(log)?;
        let Some(lane) = job_in(&*map)? else { return Ok(None) };
        let attempt = &mut *self.attempt();
        attempt.log.refresh()?;
        let manifest = &attempt.log.manifest;
        if manifest.head().is_none() {
            return Ok(Some((store.clone(), map)));
        }
        if manifest.imported.as_ref().is_none_or(|imported| imported.digest != digest(&lane)) {
            let message = format!(
                "{} holds a job, and the checkpoints in {} hold another or a later copy; to move the job, use an \
                 empty place for checkpoints, and to go on from the checkpoints, an empty `data_dir` and no `store`",
                store.location(),
                self.objects.location()
            );
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        self.leave_former(&*map, &lane).map(|()| None)
    }

    /// Copies a job that nothing writes to any more, and commits it in one entry. The first source is its batch log.
    pub(crate) fn import(&self, fence: Fence, sources: &[Source<'_>]) -> Result<(), Error> {
        let attempt = &mut *self.attempt();
        let fence = Fence::new(fence.epoch.max(attempt.log.manifest.fence().epoch) + 1, fence.run);
        self.raise_fence(attempt, fence)?;
        let through = attempt.log.manifest.position.entry;
        if attempt.log.manifest.head().is_some() {
            return Err(attempt.log.manifest.fence().refusal(0));
        }
        let name = DataName::first(through, 0, true);
        let cancelled = AtomicBool::new(false);
        let mut copier =
            Copier { objects: &*self.objects, name, part: self.policy.part, cancelled: &cancelled };
        let mut steps = Vec::new();
        let mut lanes = Vec::new();
        for Source { spec, map: source, read } in sources {
            let Some(lane) = lane_of(&**source)? else { continue };
            let map = || name_of(spec).to_owned();
            let routing = attempt.layout.of(name_of(spec)).routing;
            let segment =
                Segment { groups: ALL, through, pieces: copier.copy(&routing, |put| read(&**source, put))? };
            steps.extend([
                Step::Create { map: map(), routed_by: routing.kind() },
                Step::Lane { map: map(), sequence: lane.sequence, note: Some(lane.note.clone().into()) },
                Step::Snapshot { map: map(), created: through + 1, segment },
            ]);
            lanes.push(lane);
        }
        let (Some(log), Some(lane)) = (sources.first(), lanes.first()) else { return Ok(()) };
        steps.push(Step::Imported(digest(lane)));
        attempt.log.append(steps, &[])?;
        self.leave_former(&*log.map, lane)
    }

    /// Has the former store refuse any run that would go on from it. A cache's own status does that too.
    fn leave_former(&self, log: &dyn BackingMap, lane: &Lane) -> Result<(), Error> {
        if self.former.is_some() {
            let note = forwarding_note(&*self.objects)?;
            log.write(&Write::new(log.fence()?.epoch, 0, lane.sequence, &[]).with_note(&note))?;
        }
        Ok(())
    }
}

fn by_name<'a>(changes: &[(&'a MapSpec, &'a [Changes])]) -> Vec<(&'a str, &'a [Changes])> {
    changes.iter().map(|&(map, lists)| (name_of(map), lists)).collect()
}
