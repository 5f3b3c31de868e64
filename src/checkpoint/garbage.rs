//! Writing roots, and deleting what no retained commit needs.
//!
//! A root becomes the floor through an entry of the log. Only the round after that deletes what lies below it, so the
//! log itself says which commits can be gone back to.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::background::Background;
use super::entry::{Framed, Step};
use super::log::{Log, has_newer_claim, list_roots, read_root, superseded};
use super::manifest::Manifest;
use super::names::{DATA, LOG, Object, Root};
use super::policy::Policy;
use crate::objects::Objects;
use crate::{Error, ErrorKind};

/// Rounds are at least one entry apart for so many objects, since each lists them all.
const OBJECTS_PER_ENTRY: u64 = 16;

/// S3 deletes so many objects in one request.
const DELETIONS: usize = 1000;

/// The coordinator's background work.
#[derive(Default)]
pub(super) struct Collector {
    running: Option<Background<Round>>,
    objects: u64,
}

struct Round {
    floor: Option<Root>,
    /// How many are left.
    objects: u64,
}

impl Collector {
    /// Starts a round if one is due.
    pub(super) fn advance(
        &mut self,
        objects: &Arc<dyn Objects>,
        policy: &Policy,
        log: &mut Log,
    ) -> Result<(), Error> {
        let apart = policy.entries_per_root.max(self.objects / OBJECTS_PER_ENTRY);
        if self.running.is_none() && log.manifest.position.entry >= log.rooted + apart {
            log.rooted = log.manifest.position.entry;
            let (objects, manifest) = (objects.clone(), log.manifest.clone());
            let retention = u64::try_from(policy.retention.as_millis()).unwrap_or(u64::MAX);
            let work = move |cancelled: &AtomicBool| round(&*objects, &manifest, retention, cancelled);
            self.running = Some(Background::start("collect", policy.scheduler.as_deref(), work)?);
        }
        Ok(())
    }

    pub(super) fn wait(&mut self) {
        self.running.iter_mut().for_each(Background::wait);
    }

    /// What a finished round has for the next entry.
    pub(super) fn step(&mut self) -> Result<Option<Step>, Error> {
        match Background::poll(&mut self.running).transpose() {
            Ok(round) => Ok(round.and_then(|round| {
                self.objects = round.objects;
                round.floor.map(Step::Floor)
            })),
            Err(error) if error.kind() == ErrorKind::Fenced => Err(error),
            Err(error) => {
                tracing::warn!(%error, "old checkpoints are kept for now");
                Ok(None)
            }
        }
    }
}

fn round(
    objects: &dyn Objects,
    manifest: &Manifest,
    retention: u64,
    cancelled: &AtomicBool,
) -> Result<Round, Error> {
    let own = Root { entry: manifest.position.entry, time: manifest.time };
    objects.put(&own.to_string(), Framed::encode(manifest.clone(), &[])?.1)?;
    let roots = list_roots(objects)?;
    let names = [LOG, DATA].map(|folder| objects.list(folder)).into_iter().collect::<Result<Vec<_>, _>>()?;
    let listed: BTreeSet<Object> = names.iter().flatten().filter_map(|name| Object::parse(name)).collect();
    // This root was there before any newer claim, so whoever makes one will find it.
    if has_newer_claim(objects, manifest)? {
        return Err(superseded());
    }
    if let Some(missing) = manifest.objects().difference(&listed).next() {
        let location = objects.location();
        tracing::error!(
            "the checkpoint object {missing} in {location} is missing; keep every `data_dir` until a snapshot has replaced it"
        );
    }

    let mut garbage = Vec::new();
    if let Some(floor) = manifest.floor {
        garbage.extend(roots.iter().filter(|root| root.entry < floor.entry).map(Root::to_string));
        let kept = read_root(objects, floor)?;
        let mut needed = kept.objects();
        needed.extend(kept.terms.iter().map(|term| Object::Entry(term.first.entry)));
        let is_past = |object: &&Object| match object {
            Object::Entry(entry) => *entry < floor.entry,
            Object::Data(name) => kept.has_settled(*name),
        };
        garbage.extend(listed.difference(&needed).filter(is_past).map(Object::to_string));
    }
    for names in garbage.chunks(DELETIONS).take_while(|_| !cancelled.load(Ordering::Relaxed)) {
        objects.delete(names)?;
    }

    // After going back, the maps are in objects that the roots in between do not name.
    let may_be_floor = |root: &Root| {
        (manifest.went_back..own.entry).contains(&root.entry)
            && own.time.saturating_sub(root.time) >= retention
    };
    let floor = roots.into_iter().rfind(may_be_floor).filter(|&root| Some(root) > manifest.floor);
    Ok(Round { floor, objects: listed.len().saturating_sub(garbage.len()) as u64 })
}
