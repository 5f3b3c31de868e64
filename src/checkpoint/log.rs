//! Reading the log, taking it over, and adding to it.
//!
//! A create-only put proves nothing about a name that garbage collection has freed. Two kinds of object are never
//! deleted, so that no writer mistakes such a put for a commit, however long it was frozen:
//!
//! - **The first entry of each term.** It has the very number that the writer before would try for its next commit.
//! - **Claims.** A run makes one before it lists the log, and a collector looks for a newer one before it deletes. So a
//!   run whose claim is still the last after it has raised the fence has seen the true end of the log.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::entry::{Entry, Framed, Position, Step};
use super::fetch::at_once;
use super::manifest::Manifest;
use super::names::{self, LOG, Object, ROOTS, Root};
use super::piece::damaged;
use crate::clock::unsigned_now;
use crate::objects::{Objects, create_own};
use crate::store::Fence;
use crate::{Error, ErrorKind};

/// How often to read the log again because its writer moved on meanwhile.
const TRIES: usize = 8;

pub(super) struct Log {
    objects: Arc<dyn Objects>,
    readers: usize,
    pub manifest: Arc<Manifest>,
    /// The last entry that a root is known to include.
    pub rooted: u64,
    /// The last term is this process's, as far as it knows.
    is_writer: bool,
}

pub(super) fn superseded() -> Error {
    Error::new(ErrorKind::Fenced, "another run has taken over; stop one of them")
}

/// Whether a run has set out to take the log over from the last term of this manifest.
pub(super) fn has_newer_claim(objects: &dyn Objects, manifest: &Manifest) -> Result<bool, Error> {
    Ok(objects.get(&names::claim(manifest.last_claim() + 1), None)?.is_some())
}

/// Oldest first.
pub(super) fn list_roots(objects: &dyn Objects) -> Result<Vec<Root>, Error> {
    let mut roots: Vec<Root> = objects.list(ROOTS)?.iter().filter_map(|name| Root::parse(name)).collect();
    roots.sort_unstable();
    Ok(roots)
}

pub(super) fn read_root(objects: &dyn Objects, root: Root) -> Result<Manifest, Error> {
    let found = Framed::<Manifest>::read(objects, &root.to_string())?;
    let manifest = found.ok_or_else(|| damaged(objects, root, "is missing"))?.record;
    if manifest.position.entry != root.entry {
        return Err(damaged(objects, root, "holds another root"));
    }
    Ok(manifest)
}

pub(super) fn read_entry(objects: &dyn Objects, entry: u64) -> Result<Option<Framed<Entry>>, Error> {
    Framed::read(objects, &Object::Entry(entry).to_string())
}

/// Applies the entries up to `last`, and shows the manifest after each.
pub(super) fn replay(
    objects: &dyn Objects,
    readers: usize,
    manifest: &mut Manifest,
    last: u64,
    mut show: impl FnMut(&Manifest),
) -> Result<(), Error> {
    while manifest.position.entry < last {
        let numbers: Vec<u64> = (manifest.position.entry + 1..=last).take(readers).collect();
        for found in at_once(&numbers, |&entry| read_entry(objects, entry))? {
            follow(objects, manifest, found)?;
            show(manifest);
        }
    }
    Ok(())
}

fn follow(objects: &dyn Objects, manifest: &mut Manifest, next: Option<Framed<Entry>>) -> Result<(), Error> {
    let name = Object::Entry(manifest.position.entry + 1);
    let next = next.ok_or_else(|| damaged(objects, name, "is missing"))?;
    if !manifest.is_followed_by(&next.record) {
        return Err(damaged(objects, name, "does not follow the entry before it"));
    }
    manifest.apply(next);
    Ok(())
}

impl Log {
    pub(super) fn new(objects: Arc<dyn Objects>, readers: usize) -> Self {
        Self { objects, readers, manifest: Arc::default(), rooted: 0, is_writer: false }
    }

    /// Stops being the writer, and checks that the one with this manifest writes to the same place.
    pub(super) fn defer_to(&mut self, manifest: &Manifest) -> Result<(), Error> {
        *self = Self::new(self.objects.clone(), self.readers);
        let first = manifest.terms.last().map(|term| term.first).unwrap_or_default();
        if read_entry(&*self.objects, first.entry)?.is_none_or(|found| found.record.position != first) {
            let location = self.objects.location();
            let message =
                format!("{location} does not hold the checkpoints of process 0; give every process the same");
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        Ok(())
    }

    /// Reads what has been added. Without a claim, the result may be out of date.
    pub(super) fn refresh(&mut self) -> Result<(), Error> {
        while self.is_writer {
            match read_entry(&*self.objects, self.manifest.position.entry + 1)? {
                Some(entry) => self.absorb(entry)?,
                None => return Ok(()),
            }
        }
        self.load(false)
    }

    /// Takes the next entry, if that is one whose put had failed. Any other ends this process's term.
    fn absorb(&mut self, entry: Framed<Entry>) -> Result<(), Error> {
        self.is_writer = entry.record.position.term == self.manifest.position.term;
        if !self.is_writer {
            return Ok(());
        }
        follow(&*self.objects, Arc::make_mut(&mut self.manifest), Some(entry))
    }

    fn load(&mut self, has_claim: bool) -> Result<(), Error> {
        let objects = &*self.objects;
        let mut failed_with = None;
        for _ in 0..TRIES {
            let root = list_roots(objects)?.pop();
            let entries: BTreeSet<_> =
                objects.list(LOG)?.iter().filter_map(|name| Object::parse(name)).collect();
            let last = if let Some(&Object::Entry(last)) = entries.last() { last } else { 0 };
            let loaded = match self.load_from(root, last) {
                // A collector may have overtaken the reading, unless the listings stand still.
                Err(error) if error.kind() == ErrorKind::Corrupt => {
                    let listed = Some((root, entries));
                    if failed_with == listed {
                        return Err(error);
                    }
                    failed_with = listed;
                    continue;
                }
                loaded => loaded?,
            };
            if has_claim || loaded.position.entry >= self.manifest.position.entry {
                self.manifest = loaded;
                self.rooted = root.map_or(0, |root| root.entry);
            }
            return Ok(());
        }
        Err(Error::new(ErrorKind::Unavailable, "another run changes the log faster than it can be read"))
    }

    fn load_from(&self, root: Option<Root>, last: u64) -> Result<Arc<Manifest>, Error> {
        let objects = &*self.objects;
        let first = root.map_or(0, |root| root.entry);
        if last < first {
            return Err(damaged(objects, Object::Entry(first), "is missing"));
        }
        let known = &self.manifest;
        let is_known_good = (first.max(1)..=last).contains(&known.position.entry)
            && read_entry(objects, known.position.entry)?
                .is_some_and(|found| found.checksum == known.checksum);
        let mut manifest = match root {
            _ if is_known_good => known.clone(),
            Some(root) => Arc::new(read_root(objects, root)?),
            None => Arc::default(),
        };
        if manifest.position.entry < last {
            replay(objects, self.readers, Arc::make_mut(&mut manifest), last, |_| {})?;
        }
        Ok(manifest)
    }

    /// Begins an attempt: in this process's term if that still stands, and otherwise in a new one, if it `may_take_over`.
    pub(super) fn raise_fence(&mut self, fence: Fence, may_take_over: bool) -> Result<(), Error> {
        let step = Step::Fence { epoch: fence.epoch, run: fence.run };
        while self.is_writer {
            self.check_below(fence)?;
            if self.try_append(self.manifest.position.term, vec![step.clone()], &[])? {
                // A write that had failed may have taken this number, and been collected by a newer run.
                return self.check_claim();
            }
        }
        self.check_below(fence)?;
        if !may_take_over {
            return Err(superseded());
        }

        let (claim, id) = self.claim()?;
        // The old writer stops once it sees the claim.
        loop {
            self.load(true)?;
            if self.manifest.last_claim() > claim {
                return Err(superseded());
            }
            self.check_below(fence)?;
            if self.try_append(id, vec![Step::Term(claim), step.clone()], &[])? {
                break;
            }
        }
        if has_newer_claim(&*self.objects, &self.manifest)? {
            return Err(superseded());
        }
        self.is_writer = true;
        Ok(())
    }

    fn check_below(&self, fence: Fence) -> Result<(), Error> {
        let current = self.manifest.fence();
        if current.epoch < fence.epoch { Ok(()) } else { Err(current.refusal(fence.epoch)) }
    }

    /// Makes the next claim. Gives its number, and a random id for the term.
    fn claim(&self) -> Result<(u64, u64), Error> {
        let objects = &*self.objects;
        let id = getrandom::u64().map_err(|cause| Error::new(ErrorKind::Unavailable, cause))?;
        let bytes = id.to_le_bytes();
        let mut claim = self.manifest.last_claim() + 1;
        while !create_own(objects, &names::claim(claim), &bytes)? {
            claim += 1;
        }
        if objects.create(&names::claim(claim), bytes.to_vec())? {
            let message = format!(
                "{} let a create-only put replace an object, so it cannot keep two runs apart; use a store that \
                 honours `If-None-Match`",
                objects.location()
            );
            return Err(Error::new(ErrorKind::Config, message));
        }
        Ok((claim, id))
    }

    /// The object that [`append`](Self::append) would make.
    pub(super) fn next_object(&self) -> Object {
        Object::Entry(self.manifest.position.entry + 1)
    }

    /// Commits. After an error it may have all the same, and only [`raise_fence`](Self::raise_fence) may follow.
    pub(super) fn append(&mut self, steps: Vec<Step>, body: &[u8]) -> Result<(), Error> {
        if self.is_writer && self.try_append(self.manifest.position.term, steps, body)? {
            return Ok(());
        }
        Err(if self.is_writer {
            Error::new(ErrorKind::Unavailable, "a write that had failed has arrived after all")
        } else {
            superseded()
        })
    }

    /// Fails if another run has set out to take over.
    pub(super) fn check_claim(&mut self) -> Result<(), Error> {
        self.is_writer = self.is_writer && !has_newer_claim(&*self.objects, &self.manifest)?;
        if self.is_writer { Ok(()) } else { Err(superseded()) }
    }

    /// Whether the next entry is now this one.
    fn try_append(&mut self, term: u64, steps: Vec<Step>, body: &[u8]) -> Result<bool, Error> {
        let position = Position { term, entry: self.manifest.position.entry + 1 };
        let entry = Entry {
            position,
            previous: self.manifest.checksum,
            time: unsigned_now().max(self.manifest.time),
            steps,
        };
        let (own, bytes) = Framed::encode(entry, body)?;
        if !self.objects.create(&self.next_object().to_string(), bytes)? {
            match read_entry(&*self.objects, position.entry)? {
                // The put has lost to its own repetition.
                Some(found) if found.checksum == own.checksum => {}
                Some(found) if self.is_writer => return self.absorb(found).map(|()| false),
                Some(_) => return Ok(false),
                None => return Err(Error::new(ErrorKind::Unavailable, "an entry of the log came and went")),
            }
        }
        Arc::make_mut(&mut self.manifest).apply(own);
        Ok(true)
    }
}
