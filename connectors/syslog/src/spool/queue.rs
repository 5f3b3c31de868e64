//! What the sockets, the writer and the reader share.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::ops::Range;
use std::task::Waker;
use std::time::SystemTime;
use std::{fs, io};

use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

use super::folder::{Folder, Segment};
use super::frame::HEADER_BYTES;
use super::message::{Origin, Shape, put_entry};

/// Connections are not read while this much waits for the writer. Datagrams cannot wait, so they get as much again.
const PENDING_BYTES: usize = 4 << 20;

pub(crate) struct Queue {
    pub folder: Folder,
    pub(super) max_bytes: u64,
    pub(super) state: Mutex<State>,
    /// For the writer.
    pub(super) has_work: Condvar,
    /// For connections that wait for room or for a sync.
    pub(super) changed: Notify,
}

#[derive(Default)]
pub(super) struct State {
    /// Oldest first, as far as they are synced. The last one is written to.
    pub segments: VecDeque<Segment>,
    /// The next frame.
    pub pending: Vec<u8>,
    /// The size of the segments, and of the frame that is being written.
    pub bytes: u64,
    /// The number after the last message that is taken in, synced, and committed.
    pub accepted: u64,
    pub synced: u64,
    pub committed: u64,
    /// Why the last write failed.
    pub failure: Option<String>,
    pub is_closing: bool,
    pub waker: Option<Waker>,
}

impl Queue {
    pub(super) fn new(folder: Folder, segments: VecDeque<Segment>, end: u64, max_bytes: u64) -> Self {
        let bytes = segments.iter().map(|segment| segment.bytes).sum();
        let state = State { segments, bytes, accepted: end, synced: end, ..State::default() };
        Self { folder, max_bytes, state: Mutex::new(state), has_work: Condvar::new(), changed: Notify::new() }
    }

    /// The numbers of the messages that can be read.
    pub(crate) fn numbers(&self) -> Range<u64> {
        let state = self.state.lock();
        state.segments.front().map_or(state.synced, |segment| segment.first)..state.synced
    }

    pub(crate) fn set_waker(&self, waker: &Waker) {
        self.state.lock().waker = Some(waker.clone());
    }

    /// Takes in the messages that `add` gives, which have just come. Gives the number after the last.
    pub(crate) fn append(&self, sender: SocketAddr, add: impl FnOnce(&mut dyn FnMut(Shape, &[u8]))) -> u64 {
        let mut origin = Some(Origin { sender, received: SystemTime::now().into() });
        let state = &mut *self.state.lock();
        add(&mut |shape, bytes| {
            if let Some(origin) = origin.take() {
                state.pending.resize(state.pending.len().max(HEADER_BYTES), 0);
                origin.put(&mut state.pending);
            }
            put_entry(&mut state.pending, shape as u64, bytes);
            state.accepted += 1;
        });
        self.has_work.notify_one();
        state.accepted
    }

    pub(crate) fn takes_datagram(&self) -> bool {
        let state = self.state.lock();
        !self.is_full(&state) && state.pending.len() < 2 * PENDING_BYTES
    }

    pub(crate) fn has_room(&self) -> bool {
        self.takes_more(&self.state.lock())
    }

    pub(crate) async fn room(&self) {
        self.until(|state| self.takes_more(state)).await;
    }

    fn takes_more(&self, state: &State) -> bool {
        !self.is_full(state) && state.failure.is_none() && state.pending.len() < PENDING_BYTES
    }

    /// Waits until every message before this number is on disk.
    pub(crate) async fn synced(&self, end: u64) {
        self.until(|state| state.synced >= end).await;
    }

    async fn until(&self, holds: impl Fn(&State) -> bool) {
        loop {
            let changed = self.changed.notified();
            if holds(&self.state.lock()) {
                return;
            }
            changed.await;
        }
    }

    fn is_full(&self, state: &State) -> bool {
        state.bytes + state.pending.len() as u64 >= self.max_bytes
    }

    /// Why senders are held up.
    pub(crate) fn warning(&self) -> Option<String> {
        let state = self.state.lock();
        let full = || format!("the spool has reached its limit of {} bytes, so senders wait", self.max_bytes);
        state.failure.clone().or_else(|| self.is_full(&state).then(full))
    }

    /// Every message before this number has committed.
    pub(crate) fn commit(&self, end: u64) {
        self.state.lock().committed = end;
        self.delete_committed();
    }

    pub(super) fn delete_committed(&self) {
        while let Some(segment) = self.pop_committed() {
            let path = self.folder.path_of(segment.first);
            match fs::remove_file(&path) {
                // The next start finds it, and tries again.
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                    tracing::warn!("cannot delete {}: {cause}", path.display());
                }
                _ => {}
            }
            self.state.lock().bytes -= segment.bytes;
            self.changed.notify_waiters();
        }
    }

    fn pop_committed(&self) -> Option<Segment> {
        let mut state = self.state.lock();
        if state.segments.get(1)?.first <= state.committed { state.segments.pop_front() } else { None }
    }
}
