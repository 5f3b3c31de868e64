//! Keeps a bounded number of a stream's chunks ready, in the background.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use leister_core::Error;
use leister_core::bridge::Task;
use leister_core::remote::timed_out;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::MissedTickBehavior;

use crate::broker::BRIDGE;
use crate::protocol::chunk::Chunk;
use crate::protocol::commands::{Event, Leader};

/// How often the broker is asked where the stream ends, which also shows that it is there.
const STATS_INTERVAL: Duration = Duration::from_secs(1);

/// The broker sends a chunk for each credit, whatever its size.
const MIN_CREDIT: usize = 2;
const MAX_CREDIT: usize = 1024;

pub(super) struct Subscription {
    pub inbox: Arc<Inbox>,
    _task: Task,
}

pub(super) struct Inbox {
    state: Mutex<State>,
    /// No credit is given while it holds so many bytes. At twice that, the socket is not read either.
    capacity: usize,
    has_room: Notify,
}

#[derive(Default)]
struct State {
    chunks: VecDeque<Arc<Chunk>>,
    bytes: usize,
    /// Where the last batch ended.
    position: u64,
    /// The broker tells where its last chunk begins, so this is short by that chunk until it has come.
    end: u64,
    failure: Option<Error>,
}

pub(super) struct Settings {
    pub capacity: usize,
    pub timeout: Duration,
    pub waker: Waker,
}

impl Subscription {
    /// The leader has subscribed, with no credit.
    pub fn start(leader: Leader, position: u64, end: u64, settings: &Settings) -> Result<Self, Error> {
        let state = Mutex::new(State { position, end, ..State::default() });
        let inbox = Arc::new(Inbox { state, capacity: settings.capacity, has_room: Notify::new() });
        let (shared, timeout, waker) = (inbox.clone(), settings.timeout, settings.waker.clone());
        let task = BRIDGE.spawn(async move {
            let failure = shared.fill(leader, timeout, &waker).await.err();
            shared.state.lock().failure = failure;
            waker.wake();
        })?;
        Ok(Self { inbox, _task: task })
    }
}

impl Inbox {
    pub fn pop(&self) -> Result<Option<Arc<Chunk>>, Error> {
        let mut state = self.state.lock();
        let Some(chunk) = state.chunks.pop_front() else {
            return state.failure.clone().map_or(Ok(None), Err);
        };
        if state.bytes >= self.capacity {
            self.has_room.notify_one();
        }
        state.bytes -= chunk.size();
        Ok(Some(chunk))
    }

    pub fn set_position(&self, position: u64) {
        self.state.lock().position = position;
    }

    /// How many offsets follow the position.
    pub fn backlog(&self) -> u64 {
        let state = self.state.lock();
        state.end.saturating_sub(state.position)
    }

    pub fn has_failed(&self) -> bool {
        self.state.lock().failure.is_some()
    }

    async fn fill(&self, mut leader: Leader, timeout: Duration, waker: &Waker) -> Result<(), Error> {
        let mut ticks = tokio::time::interval(STATS_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut credit, mut chunk_size, mut heard) = (0, self.capacity / 8, Instant::now());
        loop {
            let held = self.state.lock().bytes;
            let window = (self.capacity / 4 / chunk_size.max(1)).clamp(MIN_CREDIT, MAX_CREDIT);
            if held < self.capacity && credit <= window / 2 {
                leader.credit((window - credit) as u16).await?;
                credit = window;
            }
            if held >= 2 * self.capacity {
                self.has_room.notified().await;
                heard = Instant::now();
                continue;
            }
            tokio::select! {
                biased;
                () = self.has_room.notified() => {}
                _ = ticks.tick() => {
                    if heard.elapsed() > timeout + STATS_INTERVAL {
                        return Err(timed_out(timeout));
                    }
                    leader.ask_for_stats().await?;
                }
                event = leader.next_event() => {
                    let event = event?;
                    heard = Instant::now();
                    if let Event::Chunk(chunk) = &event {
                        credit = credit.saturating_sub(1);
                        chunk_size = chunk.size().max(chunk_size - chunk_size / 8);
                    }
                    self.add(event, waker);
                }
            }
        }
    }

    fn add(&self, event: Event, waker: &Waker) {
        let mut state = self.state.lock();
        match event {
            Event::Stats(stats) => state.end = state.end.max(stats.last.map_or(0, |last| last + 1)),
            Event::Chunk(chunk) => {
                state.end = state.end.max(chunk.end);
                state.bytes += chunk.size();
                state.chunks.push_back(Arc::new(chunk));
                if state.chunks.len() == 1 {
                    waker.wake_by_ref();
                }
            }
        }
    }
}
