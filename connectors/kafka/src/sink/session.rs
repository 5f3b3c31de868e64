//! Gets all of a commit's messages out: in several transactions if one would time out, and around those that a
//! broker refuses. Each transaction's mark says how many rows are out, so a recovery goes on after them.

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use leister_core::{Error, ErrorKind, Txid};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode as Code};

use super::KafkaMessage;
use super::mark::{Mark, Part};
use super::router::{Rejection, Routed, Router, now};
use super::writer::Writer;
use crate::client::Refusal;

/// Brokers forget a group's offsets after a week, by default, so a quiet sink writes its mark again.
const RENEW_MARK: Duration = Duration::from_secs(600);

/// The bounds on the bytes that are sent between two checks of the elapsed time.
const MIN_WINDOW: usize = 64 << 10;
const MAX_WINDOW: usize = 64 << 20;

/// Suspects are sent in this many groups, one after the other. A refusal costs far more than a round trip.
const SUSPECT_GROUPS: usize = 64;

pub(super) struct Session {
    pub router: Router,
    writer: Writer,
    mark: Mark,
    marked_at: Instant,
    /// Follows the speed of the link, so that a transaction can end well before its time-out.
    window: usize,
}

/// A commit that is being sent.
struct Outgoing<'a> {
    txid: Txid,
    messages: &'a [KafkaMessage],
    /// The time that messages' own are checked against.
    now: i64,
    rejections: HashMap<usize, Rejection>,
    /// Messages among which a broker has refused one. Those before them are committed first, so as not to be
    /// sent again with every refusal.
    suspects: Range<usize>,
}

impl Outgoing<'_> {
    fn route<'a>(&'a self, router: &'a Router, at: usize) -> Result<Routed<'a>, String> {
        router.route(&self.messages[at], self.rejections.get(&at), self.now)
    }

    /// Where a transaction that begins at `next` ends, and how many of its messages may be under way at once.
    fn plan_from(&self, next: usize) -> (usize, usize) {
        match &self.suspects {
            suspects if next < suspects.start => (suspects.start, usize::MAX),
            suspects if next < suspects.end => (suspects.end, suspects.len().div_ceil(SUSPECT_GROUPS)),
            _ => (self.messages.len(), usize::MAX),
        }
    }
}

impl Session {
    pub fn new(writer: Writer, router: Router, mark: Mark) -> Self {
        Self { router, writer, mark, marked_at: Instant::now(), window: MIN_WINDOW }
    }

    pub fn mark_is_old(&self) -> bool {
        self.marked_at.elapsed() >= RENEW_MARK
    }

    /// Sends what is left of a commit. Without a txid, it only writes the mark again.
    pub fn send(&mut self, txid: Option<Txid>, messages: &[KafkaMessage]) -> Result<(), Error> {
        let Some(txid) = txid else {
            let written = self.writer.begin().and_then(|()| self.commit(self.mark));
            return written.map_err(|error| self.writer.failure(error, self.mark));
        };
        if self.writer.sizes() != self.router.sizes() {
            self.writer.start_over(self.mark, self.router.sizes())?;
        }
        let mut outgoing =
            Outgoing { txid, messages, now: now(), rejections: HashMap::new(), suspects: 0..0 };
        let mut next = self.mark.part.filter(|part| part.txid == txid).map_or(0, |part| part.rows);
        while next < messages.len() {
            if let Err(violation) = outgoing.route(&self.router, next) {
                let topic = self.writer.topic();
                let message = format!(
                    "a row of batch {txid} cannot go to Kafka topic `{topic}`: {violation}. It waits in the batch log, \
                     and is sent at the next start"
                );
                return Err(Error::new(ErrorKind::Config, message));
            }
            match self.transact(&outgoing, next) {
                Ok(end) => next = end,
                Err(error) => match self.writer.refusal() {
                    Some(refusal) => self.learn_from(refusal, &mut outgoing)?,
                    None => return Err(self.writer.failure(error, self.mark)),
                },
            }
        }
        Ok(())
    }

    /// Sends the messages from `first` on for as long as one transaction should last. Returns where it stopped.
    fn transact(&mut self, outgoing: &Outgoing<'_>, first: usize) -> KafkaResult<usize> {
        let began = Instant::now();
        let timeout = self.writer.transaction_timeout();
        let (mut end, at_once) = outgoing.plan_from(first);
        let mut next = first;
        let mut dead_letters = None;
        self.writer.begin()?;
        loop {
            let window_began = Instant::now();
            let window_first = next;
            let mut bytes = 0;
            while next < end && bytes < self.window && next - window_first < at_once {
                let Ok(routed) = outgoing.route(&self.router, next) else {
                    end = next;
                    break;
                };
                self.writer.send(&routed, next)?;
                next += 1;
                bytes += routed.message.record_size();
                if let Some(cause) = routed.cause {
                    dead_letters.get_or_insert((0, cause)).0 += 1;
                }
            }
            self.writer.deliver()?;
            self.resize_window(bytes, window_began.elapsed(), timeout);
            if next == end || began.elapsed() >= timeout / 2 {
                break;
            }
        }

        let txid = outgoing.txid;
        self.commit(match next == outgoing.messages.len() {
            true => Mark { txid, part: None, ..self.mark },
            false => Mark { part: Some(Part { txid, rows: next }), ..self.mark },
        })?;
        if let Some((count, cause)) = dead_letters {
            let topic = self.writer.topic();
            tracing::warn!(
                txid,
                count,
                "rows for Kafka topic `{topic}` went to the dead-letter topic: {cause}"
            );
        }
        Ok(next)
    }

    fn resize_window(&mut self, sent: usize, took: Duration, timeout: Duration) {
        let aim = (timeout / 8).min(Duration::from_secs(4));
        if took > aim {
            self.window = (self.window / 2).max(MIN_WINDOW);
        } else if took < aim / 4 && sent >= self.window {
            self.window = (self.window * 4).min(MAX_WINDOW);
        }
    }

    fn commit(&mut self, mark: Mark) -> KafkaResult<()> {
        self.writer.commit(mark)?;
        self.mark = mark;
        self.marked_at = Instant::now();
        Ok(())
    }

    /// Each refusal brings new settings, a rejection of a message, or fewer suspects, so sending comes to an end.
    fn learn_from(
        &mut self,
        Refusal { code, messages }: Refusal,
        outgoing: &mut Outgoing<'_>,
    ) -> Result<(), Error> {
        if self.router.refresh()? {
            outgoing.now = now();
            outgoing.suspects = 0..0;
        } else if messages.len() == 1 {
            let was_dead_letter =
                outgoing.route(&self.router, messages.start).is_ok_and(|routed| routed.cause.is_some());
            let rejection = outgoing.rejections.entry(messages.start).or_default();
            let cause = if was_dead_letter { &mut rejection.as_dead_letter } else { &mut rejection.in_topic };
            *cause = Some(explain(code));
            outgoing.suspects = messages.end..messages.end;
        } else {
            if let Code::MessageSizeTooLarge | Code::MessageBatchTooLarge = code {
                let bytes: usize =
                    outgoing.messages[messages.clone()].iter().map(KafkaMessage::record_size).sum();
                self.router.limit_batches(bytes / 2);
            }
            outgoing.suspects = messages;
        }
        self.writer.start_over(self.mark, self.router.sizes())
    }
}

fn explain(code: Code) -> String {
    match code {
        Code::MessageSizeTooLarge => {
            "the broker finds it too large for the topic's `max.message.bytes`".into()
        }
        Code::MessageBatchTooLarge => "the broker finds it too large for the topic's `segment.bytes`".into(),
        Code::InvalidTimestamp => {
            "the broker finds its time outside the topic's `message.timestamp.*`".into()
        }
        Code::InvalidRecord => {
            "the broker finds it invalid, as one without a key is in a compacted topic".into()
        }
        other => format!("the broker refuses it with {other}"),
    }
}
