//! A disk for tests that keeps written bytes apart from synced ones, and fails on demand.

use std::io;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use super::EmbeddedStore;
use super::database::Database;
use super::disk::Device;
use super::error::Result;
use super::policy::Policy;

/// What a disk writes whole or not at all.
const SECTOR: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// Nothing works any more. Go on with [`FakeDisk::after_kill`] or [`FakeDisk::after_power_loss`].
    Halt,
    /// Writes are cut short and the file cannot grow, until [`FakeDisk::heal`].
    Full,
    /// The next sync fails. As on Linux, what it lost stays readable, and no later sync writes it.
    FailedSync,
}

#[derive(Clone, Debug)]
enum Unsynced {
    Write(usize, Vec<u8>),
    Resize(usize),
}

/// Clones are the same disk.
#[derive(Clone, Debug)]
pub(crate) struct FakeDisk(Arc<Mutex<State>>);

#[derive(Clone, Debug)]
struct State {
    written: Vec<u8>,
    synced: Vec<u8>,
    unsynced: Vec<Unsynced>,
    /// A fault, and how many writes, resizes and syncs are still to succeed before it.
    fault: Option<(Fault, u64)>,
    syncs: u64,
    bytes_read: u64,
    rng: Rng,
}

/// Sizes at which a few kilobytes of changes are folded and merged, in several steps.
fn tiny_policy(in_background: bool) -> Policy {
    let least_fold = 2_000;
    let most_fold = 6_000;
    let most_unfolded = 8_000;
    let filters = 300;
    let table = 1_500;
    let step = 4_000;
    Policy { filters, least_fold, most_fold, most_unfolded, table, step, in_background }
}

impl FakeDisk {
    /// A disk that holds an empty store.
    pub(crate) fn new(seed: u64) -> Self {
        let disk = Self::holding(Vec::new(), seed);
        Database::create(Arc::new(disk.clone()), String::new(), tiny_policy(false)).unwrap().close();
        disk
    }

    pub(super) fn holding(bytes: Vec<u8>, seed: u64) -> Self {
        Self::of(State {
            written: bytes.clone(),
            synced: bytes,
            unsynced: Vec::new(),
            fault: None,
            syncs: 0,
            bytes_read: 0,
            rng: Rng::with_seed(seed),
        })
    }

    fn of(state: State) -> Self {
        Self(Arc::new(Mutex::new(state)))
    }

    /// Opens the store. Without background threads, the same calls make the same writes every time.
    pub(crate) fn open(&self, in_background: bool) -> Result<EmbeddedStore> {
        self.open_with(tiny_policy(in_background))
    }

    pub(super) fn open_with(&self, policy: Policy) -> Result<EmbeddedStore> {
        let disk = Arc::new(self.clone());
        let database = Database::open(disk.clone(), "the fake disk".into(), policy, true)?;
        EmbeddedStore::start(database, disk, None, false)
    }

    /// Lets this many more writes, resizes and syncs succeed, and then brings on the fault.
    pub(crate) fn fail_after(&self, operations: u64, fault: Fault) {
        self.0.lock().fault = Some((fault, operations));
    }

    pub(crate) fn heal(&self) {
        self.0.lock().fault = None;
    }

    pub(crate) fn syncs(&self) -> u64 {
        self.0.lock().syncs
    }

    pub(super) fn bytes_read(&self) -> u64 {
        self.0.lock().bytes_read
    }

    pub(super) fn bytes(&self) -> Vec<u8> {
        self.0.lock().written.clone()
    }

    /// Halts this disk, and gives the one that the next process finds: nothing is lost, or synced, yet.
    pub(crate) fn after_kill(&self) -> Self {
        let mut state = self.0.lock();
        state.fault = Some((Fault::Halt, 0));
        Self::of(State { fault: None, ..state.clone() })
    }

    /// Halts this disk, and gives one on which none, some or most of the unsynced sectors have survived.
    pub(crate) fn after_power_loss(&self) -> Self {
        let next = self.after_kill();
        let mut state = next.0.lock();
        let survival = [0.0, 0.5, 0.95][state.rng.usize(..3)];
        state.persist(survival, survival);
        state.written = state.synced.clone();
        drop(state);
        next
    }

    /// Flips a bit in a sector that is in use, in the system's cache and on the medium alike.
    pub(crate) fn flip_a_bit(&self) {
        let state = &mut *self.0.lock();
        let sectors = state.written.chunks(SECTOR).enumerate();
        let used: Vec<_> = sectors
            .filter(|(_, bytes)| *bytes != &[0; SECTOR][..bytes.len()])
            .map(|(index, _)| index)
            .collect();
        // The header and the slots are at the starts of sectors.
        let reach = if state.rng.bool() { 64 } else { SECTOR };
        let offset = state.rng.choice(used).unwrap() * SECTOR + state.rng.usize(..reach);
        let bit = state.rng.u8(..8);
        state.flip(offset, bit);
    }

    /// Flips a bit in every stored copy of these bytes.
    pub(crate) fn damage(&self, bytes: &[u8]) {
        let mut state = self.0.lock();
        let found: Vec<_> =
            (0..state.written.len()).filter(|at| state.written[*at..].starts_with(bytes)).collect();
        assert!(!found.is_empty(), "the bytes are not on the disk");
        found.into_iter().for_each(|offset| state.flip(offset, 0));
    }
}

impl State {
    fn flip(&mut self, offset: usize, bit: u8) {
        for image in [&mut self.written, &mut self.synced] {
            image.get_mut(offset).into_iter().for_each(|byte| *byte ^= 1 << bit);
        }
    }

    /// Counts an operation, and gives the fault that it meets.
    fn meets(&mut self) -> Option<Fault> {
        let (fault, left) = self.fault.as_mut()?;
        let met = (*left == 0).then_some(*fault);
        *left = left.saturating_sub(1);
        met
    }

    fn check_running(&self) -> io::Result<()> {
        if self.fault == Some((Fault::Halt, 0)) { Err(failure(Fault::Halt)) } else { Ok(()) }
    }

    /// Moves each unsynced sector, and each resizing, to the medium with these probabilities.
    fn persist(&mut self, sectors: f64, resizes: f64) {
        for change in std::mem::take(&mut self.unsynced) {
            match change {
                Unsynced::Resize(len) if self.rng.f64() < resizes => resize(&mut self.synced, len),
                Unsynced::Resize(_) => {}
                Unsynced::Write(offset, bytes) => {
                    let (first, rest) = bytes.split_at(bytes.len().min(SECTOR - offset % SECTOR));
                    let mut next = offset;
                    for sector in [first].into_iter().chain(rest.chunks(SECTOR)) {
                        let place = self.synced.get_mut(next..);
                        next += sector.len();
                        if let Some(place) = place.and_then(|place| place.get_mut(..sector.len()))
                            && self.rng.f64() < sectors
                        {
                            place.copy_from_slice(sector);
                        }
                    }
                }
            }
        }
    }
}

/// Much quicker than `Vec::resize` in a debug build.
fn resize(image: &mut Vec<u8>, len: usize) {
    image.truncate(len);
    image.append(&mut vec![0; len - image.len()]);
}

fn failure(fault: Fault) -> io::Error {
    match fault {
        Fault::Full => io::ErrorKind::StorageFull.into(),
        Fault::Halt | Fault::FailedSync => io::Error::other("input/output error"),
    }
}

impl Device for FakeDisk {
    fn len(&self) -> io::Result<u64> {
        let state = self.0.lock();
        state.check_running().map(|()| state.written.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let mut state = self.0.lock();
        state.check_running()?;
        state.bytes_read += out.len() as u64;
        let bytes = state.written.get(offset as usize..offset as usize + out.len());
        out.copy_from_slice(bytes.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?);
        Ok(())
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        let mut state = self.0.lock();
        let len = len as usize;
        match state.meets() {
            Some(Fault::Halt) => return Err(failure(Fault::Halt)),
            Some(Fault::Full) if len > state.written.len() => return Err(failure(Fault::Full)),
            _ => {}
        }
        resize(&mut state.written, len);
        state.unsynced.push(Unsynced::Resize(len));
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        let mut state = self.0.lock();
        let offset = offset as usize;
        let (data, outcome) = match state.meets() {
            Some(Fault::Halt) => return Err(failure(Fault::Halt)),
            Some(Fault::Full) => {
                (&data[..state.rng.usize(..data.len()) / SECTOR * SECTOR], Err(failure(Fault::Full)))
            }
            _ => (data, Ok(())),
        };
        let place = state.written.get_mut(offset..offset + data.len());
        place.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?.copy_from_slice(data);
        state.unsynced.push(Unsynced::Write(offset, data.to_vec()));
        outcome
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.0.lock();
        match state.meets() {
            Some(Fault::Halt) => return Err(failure(Fault::Halt)),
            Some(Fault::FailedSync) => {
                state.fault = None;
                let survival = [0.0, 0.5][state.rng.usize(..2)];
                state.persist(survival, 1.0);
                return Err(failure(Fault::FailedSync));
            }
            _ => state.persist(1.0, 1.0),
        }
        state.syncs += 1;
        Ok(())
    }
}
