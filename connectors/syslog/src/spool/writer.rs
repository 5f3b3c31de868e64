//! Mends the end of the spool, and then writes to it. Whatever arrives during one sync shares the next.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use leister_core::{Error, ErrorKind, threads};

use super::folder::{Folder, Segment};
use super::frame::SEAL_BYTES;
use super::queue::Queue;
use crate::monitor::SocketMonitor;
use crate::options::Options;

const SEGMENT_BYTES: u64 = 16 << 20;
const RETRY: Duration = Duration::from_millis(250);

pub(crate) struct Writer {
    pub queue: Arc<Queue>,
    /// The last segment.
    file: File,
    segment: Segment,
    end: u64,
}

/// The writer's thread. A drop waits until what was taken in is on disk.
pub(crate) struct Writing {
    queue: Arc<Queue>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    pub(crate) fn open(options: &Options) -> Result<Self, Error> {
        let (folder, mut segments) = Folder::open(&options.spool, options.skips_lost)?;
        let first = segments.pop_back().map_or(0, |last| last.first);
        let (file, segment, end) = recover(&folder, first)?;
        segments.push_back(segment);
        let queue = Arc::new(Queue::new(folder, segments, end, options.max_spool_bytes));
        Ok(Self { queue, file, segment, end })
    }

    /// Numbers the next message `first`, so that none gets a number that the batch log has seen.
    pub(crate) fn skip_to(&mut self, first: u64) -> io::Result<()> {
        self.end = first;
        self.roll()?;
        let mut state = self.queue.state.lock();
        (state.accepted, state.synced) = (first, first);
        Ok(())
    }

    pub(crate) fn start(mut self, monitor: SocketMonitor) -> io::Result<Writing> {
        monitor.figures().synced = self.end;
        let queue = self.queue.clone();
        let thread = threads::thread("spool");
        let thread = thread.spawn(move || {
            if let Err(cause) = self.run(&monitor) {
                let count = self.queue.state.lock().accepted - self.end;
                let what = format!("is closed with {count} messages not written: {cause}");
                tracing::error!("{}", self.queue.folder.error(ErrorKind::Unavailable, what));
            }
        })?;
        Ok(Writing { queue, thread: Some(thread) })
    }

    /// Ends early if the spool is closed while it cannot be written.
    fn run(&mut self, monitor: &SocketMonitor) -> io::Result<()> {
        let mut frame = Vec::new();
        loop {
            // Only a segment that has a successor is deleted, so the last must not fill the spool.
            if self.segment.bytes >= SEGMENT_BYTES.min(self.queue.max_bytes / 4) {
                self.persist(Self::roll)?;
            }
            let Some(numbers) = self.take(&mut frame) else { break };
            self.persist(|writer| writer.write(&mut frame, &numbers))?;
            self.end = numbers.end;
            self.segment.bytes += (frame.len() + SEAL_BYTES) as u64;
            monitor.figures().synced = self.end;
            self.publish();
        }
        let is_all_committed = self.queue.state.lock().committed == self.end;
        if is_all_committed { self.roll() } else { Ok(()) }
    }

    /// Waits for messages. `None` once there will be no more.
    fn take(&self, frame: &mut Vec<u8>) -> Option<Range<u64>> {
        let mut state = self.queue.state.lock();
        self.queue.has_work.wait_while(&mut state, |state| state.pending.is_empty() && !state.is_closing);
        if state.pending.is_empty() {
            return None;
        }
        frame.clear();
        std::mem::swap(frame, &mut state.pending);
        state.bytes += (frame.len() + SEAL_BYTES) as u64;
        self.queue.changed.notify_waiters();
        Some(self.end..state.accepted)
    }

    fn write(&mut self, frame: &mut [u8], numbers: &Range<u64>) -> io::Result<()> {
        let seal = self.queue.folder.seal_of(self.segment.first);
        seal.finish(frame, numbers);
        self.file.seek(SeekFrom::Start(self.segment.bytes))?;
        self.file.write_all(frame)?;
        self.file.sync_data()?;
        self.file.write_all(&seal.bytes())
    }

    fn publish(&self) {
        let mut state = self.queue.state.lock();
        state.segments.pop_back();
        state.segments.push_back(self.segment);
        state.synced = self.end;
        let waker = state.waker.clone();
        drop(state);
        self.queue.changed.notify_waiters();
        waker.into_iter().for_each(|waker| waker.wake());
    }

    /// Begins a new segment, unless the last is empty.
    fn roll(&mut self) -> io::Result<()> {
        if self.segment.first < self.end {
            self.file = self.queue.folder.create(self.end)?;
            self.segment = Segment { first: self.end, bytes: 0 };
            self.queue.state.lock().segments.push_back(self.segment);
            self.queue.delete_committed();
        }
        Ok(())
    }

    /// Tries until it succeeds or the spool is closed, and holds the senders back meanwhile.
    fn persist(&mut self, mut step: impl FnMut(&mut Self) -> io::Result<()>) -> io::Result<()> {
        let Err(mut cause) = step(self) else { return Ok(()) };
        loop {
            let what = format!("cannot be written, so senders wait: {cause}");
            let failure = self.queue.folder.error(ErrorKind::Unavailable, what).to_string();
            let mut state = self.queue.state.lock();
            if state.failure.replace(failure.clone()).is_none() {
                tracing::warn!("{failure}");
            }
            if state.is_closing {
                return Err(cause);
            }
            self.queue.has_work.wait_while_for(&mut state, |state| !state.is_closing, RETRY);
            drop(state);
            // A new segment lets commits free this one, and leaves behind a file whose sync has failed.
            let _ = self.file.set_len(self.segment.bytes);
            match self.roll().and_then(|()| step(self)) {
                Ok(()) => break,
                Err(again) => cause = again,
            }
        }
        self.queue.state.lock().failure = None;
        self.queue.changed.notify_waiters();
        Ok(())
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        self.queue.state.lock().is_closing = true;
        self.queue.has_work.notify_one();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// Cuts a torn frame off the last segment, and syncs the rest. Gives the number after its last message too.
fn recover(folder: &Folder, first: u64) -> Result<(File, Segment, u64), Error> {
    let unusable = |cause: io::Error| folder.error(ErrorKind::Config, format!("cannot be used: {cause}"));
    let (path, seal) = (folder.path_of(first), folder.seal_of(first));
    let bytes = fs::read(&path).map_err(unusable)?;
    let (mut at, mut end) = (0, first);
    while let Some(rest) = bytes.get(at..) {
        if let Some((length, numbers)) = seal.verify(rest) {
            at += length + SEAL_BYTES;
            end = numbers.end;
        } else if let Some(length) = seal.end_in(rest) {
            folder.damaged(first, at as u64)?;
            at += length;
        } else {
            break;
        }
    }
    let mend = || {
        let mut file = File::options().write(true).open(&path)?;
        file.set_len(at as u64)?;
        // A process that was killed may have written what it never synced.
        file.sync_all()?;
        folder.sync()?;
        if at > 0 && bytes.get(at - SEAL_BYTES..at) != Some(&seal.bytes()) {
            file.seek(SeekFrom::Start((at - SEAL_BYTES) as u64))?;
            file.write_all(&seal.bytes())?;
        }
        Ok(file)
    };
    Ok((mend().map_err(unusable)?, Segment { first, bytes: at as u64 }, end))
}
