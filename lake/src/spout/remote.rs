//! One version of an object, read by ranges.

use std::collections::VecDeque;
use std::io::{self, BufRead, ErrorKind as Io};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use leister_core::{Error, ErrorKind};
use leister_formats::RangeRead;
use parking_lot::Mutex;

use super::ahead;
use super::failure::Failure;
use crate::retry::with_pauses;
use crate::storage::{Object, Storage};

/// The first request takes this much, so a small object needs no other.
const FIRST_BLOCK: u64 = 256 << 10;
const LAST_BLOCK: u64 = 8 << 20;
/// How many blocks of one object are downloaded at once.
const MAX_DEPTH: usize = 4;
/// So many blocks fill the queue of a reader that nobody reads from, so they say nothing about its speed.
const IDLE_BLOCKS: usize = 4;

/// A request that fails at once is tried again after these pauses, which spares the job a recovery.
const PAUSES_MS: [u64; 4] = [1, 10, 50, 250];
const QUICK: Duration = Duration::from_secs(2);

pub(super) struct Remote {
    pub storage: Arc<dyn Storage>,
    pub object: Object,
    /// Its first block.
    pub head: Vec<u8>,
    /// Where the last range that was read ends.
    pub reached: AtomicU64,
    /// Decoders wrap or drop the errors of their input, and an outage must not pass for damage.
    failure: Mutex<Option<Failure>>,
}

impl Remote {
    pub fn open(storage: Arc<dyn Storage>, object: Object) -> Result<Arc<Self>, Failure> {
        let mut remote =
            Self { storage, object, head: Vec::new(), reached: 0.into(), failure: Mutex::new(None) };
        remote.head = remote.read(0..FIRST_BLOCK).map_err(|error| remote.blame(&error))?;
        Ok(Arc::new(remote))
    }

    fn fetch(&self, range: Range<u64>) -> Result<Vec<u8>, Failure> {
        let unavailable = |what| {
            let message = format!("reading {}{}: {what}", self.storage.root(), self.object.key);
            Error::new(ErrorKind::Unavailable, message)
        };
        let fetch = || match self.storage.read(&self.object, range.clone())? {
            Some(bytes) if bytes.len() as u64 == range.end - range.start => Ok(Ok(bytes)),
            Some(_) => Err(unavailable("the reply was cut short")),
            None => match self.storage.head(&self.object.key)? {
                Some(now) if (&now.version, now.size) == (&self.object.version, self.object.size) => {
                    Err(unavailable("it is listed, but not served"))
                }
                now => Ok(Err(Failure::Changed(now.filter(|object| object.size > 0)))),
            },
        };
        retrying(fetch)?
    }

    fn fail(&self, failure: Failure) -> io::Error {
        self.failure.lock().get_or_insert(failure);
        io::Error::other("the object cannot be downloaded")
    }

    /// What lies behind an error of something that reads this object.
    pub fn blame(&self, error: &io::Error) -> Failure {
        self.failure.lock().clone().unwrap_or_else(|| {
            Failure::Damaged(match error.kind() {
                Io::FileTooLarge | Io::Unsupported => error.to_string(),
                _ => format!("the object is damaged or cut short ({error}); replace or remove it"),
            })
        })
    }

    /// Like a failure of the object's own download.
    pub fn excuse(&self, error: Error) -> io::Error {
        self.fail(error.into())
    }
}

pub(super) fn retrying<R>(call: impl Fn() -> Result<R, Error>) -> Result<R, Error> {
    with_pauses(&PAUSES_MS, QUICK, call)
}

impl RangeRead for Remote {
    fn size(&self) -> u64 {
        self.object.size
    }

    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let range = range.start..range.end.min(self.object.size);
        if range.is_empty() {
            return Ok(Vec::new());
        }
        self.reached.store(range.end, Relaxed);
        if range.end <= self.head.len() as u64 {
            return Ok(self.head[range.start as usize..range.end as usize].to_vec());
        }
        self.fetch(range).map_err(|failure| self.fail(failure))
    }
}

/// A range of an object as a stream. It downloads further ahead each time that its reader has had to wait.
pub(super) struct Download {
    remote: Arc<Remote>,
    /// What has not been asked for yet.
    rest: Range<u64>,
    block: u64,
    depth: usize,
    given: usize,
    pending: VecDeque<JoinHandle<io::Result<Vec<u8>>>>,
    current: io::Cursor<Vec<u8>>,
}

impl Download {
    /// An `eager` one starts at full speed.
    pub fn new(remote: &Arc<Remote>, range: Range<u64>, eager: bool) -> Self {
        let (block, depth) = if eager { (LAST_BLOCK, MAX_DEPTH) } else { (FIRST_BLOCK, 1) };
        let rest = range.start..range.end.min(remote.object.size);
        let (pending, current) = Default::default();
        Self { remote: remote.clone(), rest, block, depth, given: 0, pending, current }
    }

    pub fn next_block(&mut self) -> io::Result<Option<Vec<u8>>> {
        self.given += 1;
        let held = self.rest.start..self.rest.end.min(self.remote.head.len() as u64);
        if !held.is_empty() {
            self.rest.start = held.end;
            return self.remote.read(held).map(Some);
        }
        while self.pending.len() < self.depth && !self.rest.is_empty() {
            // Servers store objects in chunks, which aligned ranges do not straddle.
            let range = self.rest.start..self.rest.end.min((self.rest.start / self.block + 1) * self.block);
            self.rest.start = range.end;
            let remote = self.remote.clone();
            let request = ahead::spawn(move || {
                ahead::contain(|| Ok(remote.read(range))).unwrap_or_else(|error| Err(remote.excuse(error)))
            });
            self.pending.push_back(request.map_err(|error| self.remote.excuse(error))?);
        }
        let Some(request) = self.pending.pop_front() else { return Ok(None) };
        if self.given > IDLE_BLOCKS && !request.is_finished() {
            self.depth = MAX_DEPTH.min(self.depth + 1);
            self.block = LAST_BLOCK.min(2 * self.block);
        }
        request.join().unwrap_or_else(|_| Err(self.remote.excuse(ahead::panicked()))).map(Some)
    }
}

impl BufRead for Download {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.current.fill_buf()?.is_empty() {
            self.current = io::Cursor::new(self.next_block()?.unwrap_or_default());
        }
        self.current.fill_buf()
    }

    fn consume(&mut self, bytes: usize) {
        self.current.consume(bytes);
    }
}

impl io::Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.current.read(buffer)
    }
}
