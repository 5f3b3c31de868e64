//! One stream, as far as batches have read it.

use std::sync::Arc;

use leister_core::spout::{Batch, PartitionStatus, StartAt};
use leister_core::{Error, ErrorKind};

use super::position::{self, Losses, Position};
use super::run::Run;
use super::subscription::{Inbox, Settings, Subscription};
use crate::broker::Endpoint;
use crate::decoding::{PIECE_BYTES, PIECE_RECORDS};
use crate::protocol::chunk::Chunk;
use crate::protocol::commands::{Leader, Seek, no_stream};

/// What the user has chosen.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Policy {
    pub start_at: StartAt,
    pub bounded: bool,
    pub skip_lost: bool,
    pub transactional: bool,
}

/// What the start and the bound first resolved to, which a retry reuses.
#[derive(Default)]
pub(super) struct FirstSeen {
    start: Option<Position>,
    stop: Option<u64>,
}

pub(super) struct Partition {
    pub name: Arc<str>,
    pub place: String,
    policy: Policy,
    /// `None` until the first chunk has come, if it reads from the earliest.
    position: Option<Position>,
    /// What the log has, or will have once the batches so far commit.
    saved: Option<Position>,
    /// The offset at which it ends.
    pub stop: Option<u64>,
    /// Where the batch that is being cut began.
    began: Option<u64>,
    /// Has been taken from the inbox, but not read to its end.
    current: Option<Arc<Chunk>>,
    subscription: Subscription,
}

impl Partition {
    pub fn open(
        endpoint: &Endpoint,
        name: &str,
        saved: Option<Position>,
        policy: Policy,
        first_seen: &mut FirstSeen,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let place = endpoint.place("stream", name);
        let saved = saved.map(|saved| Position { batch: None, ..saved });
        let losses = Losses { place: &place, are_skipped: policy.skip_lost };
        let opened = endpoint.call(async {
            let Some(mut leader) = Leader::connect(endpoint, name).await? else {
                let deleted =
                    Error::new(ErrorKind::Input, "it has been deleted; take it out of the spout's streams");
                return Err(if saved.is_some() { deleted } else { no_stream() });
            };
            let stats = leader.stats().await?;
            let position = match saved.or(first_seen.start) {
                Some(known) => Some(position::resume(&mut leader, &stats, known, losses).await?),
                None => {
                    first_seen.start = position::start(&mut leader, &stats, policy.start_at).await?;
                    first_seen.start
                }
            };
            let end = position::end(&mut leader, &stats).await?.offset;
            leader.subscribe(position.map_or(Seek::First, |it| Seek::Offset(it.offset)), 0).await?;
            let offset = position.map(|position| position.offset).or(stats.first).unwrap_or(0);
            Ok((position, end, Subscription::start(leader, offset, end, settings)?))
        });
        let (position, end, subscription) = opened.map_err(|error| error.at(&place))?;
        let stop = policy.bounded.then(|| end.min(*first_seen.stop.get_or_insert(end)));
        Ok(Self {
            name: name.into(),
            place,
            policy,
            position,
            saved,
            stop,
            began: None,
            current: None,
            subscription,
        })
    }

    pub fn inbox(&self) -> &Arc<Inbox> {
        &self.subscription.inbox
    }

    fn offset(&self) -> u64 {
        self.position.map_or(0, |position| position.offset)
    }

    pub fn has_ended(&self) -> bool {
        self.stop.is_some_and(|stop| self.offset() >= stop)
    }

    pub fn backlog(&self) -> u64 {
        let all = self.inbox().backlog();
        self.stop.map_or(all, |stop| all.min(stop.saturating_sub(self.offset())))
    }

    /// Takes one piece's worth of what has arrived, within this room.
    pub fn take(&mut self, records: usize, bytes: usize) -> Result<Run, Error> {
        let run = self.take_run(records.min(PIECE_RECORDS), bytes.min(PIECE_BYTES));
        run.map_err(|error| error.at(&self.place))
    }

    fn take_run(&mut self, records: usize, bytes: usize) -> Result<Run, Error> {
        let mut run = Run::default();
        while run.records < records && run.bytes < bytes && !self.has_ended() {
            if self.current.is_none() {
                self.current = self.inbox().pop()?;
            }
            let Some(chunk) = self.current.take() else { break };
            let expected = self.position.map_or(chunk.id.first, |position| position.offset);
            if chunk.id.first > expected {
                // A batch ends at a gap, so that it can be repeated. The next begins after it.
                if self.began.is_some() {
                    self.current = Some(chunk);
                    break;
                }
                let lost = format!(
                    "offsets {expected} to {} were dropped before they were read",
                    chunk.id.first - 1
                );
                Losses { place: &self.place, are_skipped: self.policy.skip_lost }.report(&lost)?;
            }
            if chunk.end <= expected {
                continue;
            }
            let from = expected.max(chunk.id.first);
            let until = self.stop.map_or(chunk.end, |stop| stop.clamp(from, chunk.end));
            let reached =
                if chunk.has_messages() { run.extend(&chunk, from..until, records, bytes) } else { until };
            self.began.get_or_insert(from);
            self.position =
                Some(if reached > from { Position::within(&chunk, reached) } else { Position::at(from) });
            self.current = (reached < chunk.end).then_some(chunk);
        }
        Ok(run)
    }

    pub fn is_at_gap(&self) -> bool {
        self.current.as_ref().is_some_and(|chunk| chunk.id.first > self.offset())
    }

    /// The position, with where the batch began.
    pub fn moved(&self) -> Option<Position> {
        self.position.map(|position| Position { batch: self.began.or(Some(position.offset)), ..position })
    }

    /// Tells a batch where it leaves the stream.
    pub fn finish(&mut self, batch: &mut Batch<impl Send + 'static>) -> anyhow::Result<()> {
        let position = if self.policy.transactional { self.moved() } else { self.position };
        if let Some(position) = position.filter(|_| self.position != self.saved) {
            batch.set_position(&self.name, &position)?;
            self.saved = self.position;
            self.inbox().set_position(position.offset);
        }
        self.began = None;
        self.report_status(batch);
        Ok(())
    }

    pub fn report_status(&self, batch: &mut Batch<impl Send + 'static>) {
        let status = match self.backlog() {
            _ if self.has_ended() => PartitionStatus::Ended,
            0 => PartitionStatus::CaughtUp,
            _ => PartitionStatus::Behind,
        };
        batch.set_status(self.name.clone(), status);
    }
}
