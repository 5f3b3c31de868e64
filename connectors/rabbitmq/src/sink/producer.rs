//! The sink's connection, and what the stream says that it has published.

use std::time::{Duration, Instant};

use leister_core::sink::Recover;
use leister_core::{Error, ErrorKind};

use super::outbox::{self, Outbox, txid_of};
use crate::broker::{BRIDGE, Endpoint};
use crate::protocol::commands::{Leader, no_stream};

/// How long the connection may be quiet. Firewalls drop those that are for long.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// The connection's publishers: this run's, and one that an earlier run's outbox names.
const CURRENT: u8 = 0;
const EARLIER: u8 = 1;

/// Says which log writes to the stream, and how often it has been restored. Its producer is named after it, so a
/// restored log's ids count anew.
///
/// The stream keeps it as the offset of a consumer with the sink's name. It is far above any real offset, since the
/// broker forgets those that retention has passed.
#[derive(Clone, Copy, PartialEq)]
struct Mark(u64);

impl Mark {
    /// The lowest 16 bits count restores, and the next 46 are from the log's id.
    fn first_of(log_id: u64) -> Self {
        Self((1 << 62) | ((log_id % (1 << 46)) << 16))
    }

    fn is_of(self, log_id: u64) -> bool {
        self.0 >> 16 == Self::first_of(log_id).0 >> 16
    }

    fn next(self) -> Self {
        Self(self.0 + 1)
    }

    fn producer(self, name: &str) -> String {
        format!("{name}.{:x}", self.0)
    }
}

pub(super) struct Producer {
    pub place: String,
    endpoint: Endpoint,
    leader: Leader,
    name: String,
    /// The last publishing id that the stream has under that name, or 0.
    last: u64,
    used: Instant,
}

impl Producer {
    /// Checks that the stream belongs with the log, and publishes what the last commit left.
    pub fn recover(
        endpoint: Endpoint,
        stream: &str,
        name: &str,
        skip_lost: bool,
        context: &Recover<'_>,
    ) -> Result<Self, Error> {
        let place = endpoint.place("stream", stream);
        let mut leader = endpoint.call(Leader::connect(&endpoint, stream))?.ok_or_else(no_stream)?;
        let outbox = Outbox::read(context.outbox, leader.frame_room())?;
        let name = endpoint.call(async {
            let found = leader.stored_offset(name).await?.map(Mark);
            let mark = choose_mark(&mut leader, found, name, &place, context).await?;
            if let Some(outbox) = &outbox {
                check_earlier_rows(&mut leader, outbox, skip_lost, &place).await?;
            }
            leader.declare_publisher(CURRENT, &mark.producer(name)).await?;
            if found != Some(mark) {
                leader.store_offset(name, mark.0).await?;
            }
            Ok(mark.producer(name))
        })?;
        if let Some(outbox) = outbox {
            let publisher = if outbox.producer == name { CURRENT } else { EARLIER };
            if publisher == EARLIER {
                endpoint.call(leader.declare_publisher(EARLIER, outbox.producer))?;
            }
            BRIDGE.block_on(leader.publish(publisher, &outbox.frames, endpoint.timeout))??;
        }
        let last = endpoint.call(leader.sequence(&name))?;
        Ok(Self { place, endpoint, leader, name, last, used: Instant::now() })
    }

    /// What a commit's outbox starts with. A commit with no rows has it too, so that lost rows are noticed.
    pub fn outbox_head(&self, has_rows: bool) -> Vec<u8> {
        if has_rows || self.last > 0 { outbox::head(&self.name, self.last) } else { Vec::new() }
    }

    /// The most bytes in an encoded message.
    pub fn message_room(&self) -> usize {
        self.leader.frame_room().saturating_sub(outbox::ENTRY_HEAD)
    }

    pub fn publish(&mut self, outbox: &[u8]) -> Result<(), Error> {
        match Outbox::read(outbox, self.leader.frame_room())? {
            Some(outbox) if !outbox.frames.is_empty() => {
                BRIDGE.block_on(self.leader.publish(CURRENT, &outbox.frames, self.endpoint.timeout))??;
                self.last = outbox.last;
            }
            _ if self.used.elapsed() < KEEP_ALIVE => return Ok(()),
            _ => _ = self.endpoint.call(self.leader.stats())?,
        }
        self.used = Instant::now();
        Ok(())
    }
}

async fn choose_mark(
    leader: &mut Leader,
    found: Option<Mark>,
    name: &str,
    place: &str,
    context: &Recover<'_>,
) -> Result<Mark, Error> {
    let first = Mark::first_of(context.log_id);
    let Some(found) = found else { return Ok(first) };
    let (published, committed) =
        (txid_of(leader.sequence(&found.producer(name)).await?), context.committed.txid);
    let problem = match found.is_of(context.log_id) {
        false if published == 0 => return Ok(first),
        false => "the rows of another batch log".to_owned(),
        true if published <= committed => return Ok(found),
        true if context.restored => {
            let (sink, from) = (context.name, committed + 1);
            tracing::warn!("sink `{sink}` repeats the rows of batches {from} to {published}, in {place}");
            return Ok(found.next());
        }
        true => format!("batch {published}, but the batch log has only committed {committed}"),
    };
    let message = format!(
        "under the name `{name}` it has {problem}; restore the log that wrote to it or, to write on regardless, \
         choose another `RabbitSink::producer_name`"
    );
    Err(Error::new(ErrorKind::Mismatch, message))
}

/// Only the last commit's rows can be sent again.
async fn check_earlier_rows(
    leader: &mut Leader,
    outbox: &Outbox<'_>,
    skip_lost: bool,
    place: &str,
) -> Result<(), Error> {
    if leader.sequence(outbox.producer).await? >= outbox.previous {
        return Ok(());
    }
    let loss = format!(
        "it has lost rows that it had confirmed, up to batch {}, as after a power loss or if it was created again",
        txid_of(outbox.previous)
    );
    if skip_lost {
        tracing::warn!("{place}: {loss}; going on without them");
        return Ok(());
    }
    let message = format!("{loss}; to go on without them, use `RabbitSink::skip_lost_rows`");
    Err(Error::new(ErrorKind::Corrupt, message))
}
