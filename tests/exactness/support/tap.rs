//! Sees every call to a test's stores, decides its fate, and records the writes that took effect.

use std::sync::Arc;

use leister::store::{Changes, Fence, MapSpec, MemoryStore, Role, Store, Write};
use leister::{Error, ErrorKind, Txid};
use parking_lot::Mutex;

/// A call to a store, as a step of the commit protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Read,
    Fence,
    Prepare(Txid),
    /// A state takes the first part of a batch.
    Apply(Txid),
    /// A state takes a further part of it.
    ApplyMore(Txid),
    Commit(Txid),
    /// Recovery writes to a state.
    Restore,
    /// Any other write to the log.
    Upkeep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    /// The call fails, and has no effect.
    Fail(ErrorKind),
    /// The call takes effect, and reports a failure.
    LoseReply(ErrorKind),
    /// The call reports an outage, and reaches the store after so many further writes have been tried.
    ArriveAfter(usize),
}

impl Verdict {
    /// An error of this kind is never retried, so the run writes nothing more, as if it had been killed.
    pub const DEATH: ErrorKind = ErrorKind::Config;
    pub const DIE_BEFORE: Self = Self::Fail(Self::DEATH);
    pub const DIE_AFTER: Self = Self::LoseReply(Self::DEATH);
    pub const ERROR: Self = Self::Fail(ErrorKind::Failed);
}

/// A call that changes a store, in a form that can be made again.
#[derive(Clone, Debug)]
pub enum Change {
    Fence(MapSpec, Fence),
    Writes(Vec<OwnedWrite>),
}

#[derive(Clone, Debug)]
pub struct OwnedWrite {
    map: MapSpec,
    bare: Write<'static>,
    note: Option<Vec<u8>>,
    changes: Vec<Changes>,
}

#[derive(Clone, Debug)]
pub struct Applied {
    pub step: Step,
    /// The first map that was written.
    pub map: MapSpec,
    pub epoch: u64,
    pub(super) store: String,
    pub(super) change: Change,
}

type Judge = Arc<dyn Fn(Step) -> Verdict + Send + Sync>;

#[derive(Default)]
pub struct Tap {
    pub(super) judge: Mutex<Option<Judge>>,
    pub(super) history: Mutex<Vec<Applied>>,
    delayed: Mutex<Vec<(usize, MemoryStore, Applied)>>,
}

impl Tap {
    pub fn read(&self) -> anyhow::Result<()> {
        match self.verdict(Step::Read) {
            Verdict::Pass => Ok(()),
            Verdict::Fail(kind) | Verdict::LoseReply(kind) => Err(injected(kind)),
            Verdict::ArriveAfter(_) => Err(injected(ErrorKind::Unavailable)),
        }
    }

    pub fn change(&self, store: &MemoryStore, change: Change) -> anyhow::Result<()> {
        self.deliver_delayed();
        let (step, map, epoch) = match &change {
            Change::Fence(map, fence) => (Step::Fence, map.clone(), fence.epoch),
            Change::Writes(writes) => (writes[0].step(store), writes[0].map.clone(), writes[0].bare.epoch),
        };
        let call = Applied { step, map, epoch, store: store.location(), change };
        match self.verdict(step) {
            Verdict::Pass => self.apply(store, call),
            Verdict::Fail(kind) => Err(injected(kind)),
            Verdict::LoseReply(kind) => self.apply(store, call).and(Err(injected(kind))),
            Verdict::ArriveAfter(writes) => {
                self.delayed.lock().push((writes, store.clone(), call));
                Err(injected(ErrorKind::Unavailable))
            }
        }
    }

    fn verdict(&self, step: Step) -> Verdict {
        // The judge may block, so it runs without the lock.
        let judge = self.judge.lock().clone();
        judge.map_or(Verdict::Pass, |judge| judge(step))
    }

    fn apply(&self, store: &MemoryStore, call: Applied) -> anyhow::Result<()> {
        let mut history = self.history.lock();
        call.change.apply_to(store).map(|()| history.push(call))
    }

    fn deliver_delayed(&self) {
        self.delayed.lock().retain_mut(|(writes, store, call)| match writes.checked_sub(1) {
            Some(fewer) => {
                *writes = fewer;
                true
            }
            None => {
                // Nobody is left to hear whether the store took it.
                let _ = self.apply(store, call.clone());
                false
            }
        });
    }
}

fn injected(kind: ErrorKind) -> anyhow::Error {
    Error::new(kind, "an injected fault").into()
}

impl Change {
    pub fn apply_to(&self, store: &MemoryStore) -> anyhow::Result<()> {
        match self {
            Self::Fence(map, fence) => store.open(map)?.raise_fence(*fence),
            Self::Writes(writes) => {
                store.transact(&writes.iter().map(|write| (&write.map, write.borrowed())).collect::<Vec<_>>())
            }
        }
    }
}

impl OwnedWrite {
    pub fn new(map: &MapSpec, write: &Write<'_>) -> Self {
        Self {
            map: map.clone(),
            bare: Write::new(write.epoch, write.lane, write.sequence, &[]),
            note: write.note.map(<[u8]>::to_vec),
            changes: write.changes.to_vec(),
        }
    }

    fn borrowed(&self) -> Write<'_> {
        let mut write: Write<'_> = self.bare;
        write.note = self.note.as_deref();
        write.changes = &self.changes;
        write
    }

    /// Tells the step from the stored format: the log's head, or a state's note.
    fn step(&self, store: &MemoryStore) -> Step {
        let stored = store.open(&self.map).unwrap().lanes().unwrap().pop().map(|lane| lane.note);
        if self.map.role == Role::Log {
            let txid = |head: &Option<Vec<u8>>, field: &str| {
                serde_json::from_slice::<serde_json::Value>(head.as_ref()?).unwrap()[field]["txid"].as_u64()
            };
            return match (txid(&self.note, "committed"), txid(&self.note, "prepared")) {
                (Some(committed), _) if committed > txid(&stored, "committed").unwrap_or(0) => {
                    Step::Commit(committed)
                }
                (_, Some(prepared)) => Step::Prepare(prepared),
                _ => Step::Upkeep,
            };
        }
        let mark_of_this_epoch = |note: &[u8]| {
            let [txid, epoch] = [8, 16].map(|at| u64::from_be_bytes(note[at..at + 8].try_into().unwrap()));
            (epoch == self.bare.epoch).then_some(txid)
        };
        match &self.note {
            Some(note) => mark_of_this_epoch(note).map_or(Step::Restore, Step::Apply),
            None => stored.as_deref().and_then(mark_of_this_epoch).map_or(Step::Restore, Step::ApplyMore),
        }
    }
}
