//! The commands about one stream.

use std::time::Duration;

use leister_core::Error;
use leister_core::remote::{config_error, timed_out};

use super::chunk::Chunk;
use super::connection::{Connection, Frame, RESPONSE, check};
use super::fields::{Content, Malformed};
use crate::broker::{Endpoint, outage};

const DECLARE_PUBLISHER: u16 = 0x01;
const PUBLISH: u16 = 0x02;
const PUBLISH_CONFIRM: u16 = 0x03;
const PUBLISH_ERROR: u16 = 0x04;
const QUERY_SEQUENCE: u16 = 0x05;
const SUBSCRIBE: u16 = 0x07;
const DELIVER: u16 = 0x08;
const CREDIT: u16 = 0x09;
const STORE_OFFSET: u16 = 0x0a;
const QUERY_OFFSET: u16 = 0x0b;
const UNSUBSCRIBE: u16 = 0x0c;
const METADATA: u16 = 0x0f;
const STATS: u16 = 0x1c;

const NO_STREAM: u16 = 0x02;
const NO_OFFSET: u16 = 0x13;

/// A connection has one subscription at a time.
const SUBSCRIPTION: u8 = 0;

/// What a frame of messages holds beside them.
const PUBLISH_HEAD: usize = 13;

/// Where a subscription starts. It gets whole chunks, so the first may begin earlier.
#[derive(Clone, Copy)]
pub(crate) enum Seek {
    First,
    Offset(u64),
    Millis(i64),
}

/// The first offsets of a stream's first and last chunks, unless it is empty.
#[derive(Default)]
pub(crate) struct Stats {
    pub first: Option<u64>,
    pub last: Option<u64>,
}

/// What the broker sends to a subscriber.
pub(crate) enum Event {
    Chunk(Chunk),
    Stats(Stats),
}

/// A connection to the node that leads a stream.
pub(crate) struct Leader {
    connection: Connection,
    stream: String,
}

pub(crate) fn no_stream() -> Error {
    config_error("there is no such stream; create it, or correct its name")
}

impl Leader {
    /// `None` if there is no such stream.
    ///
    /// Another node may have no copy to read, and might drop some of the messages that it passes on.
    pub async fn connect(endpoint: &Endpoint, stream: &str) -> Result<Option<Self>, Error> {
        let mut connection = Connection::open(endpoint, &endpoint.host, endpoint.port).await?;
        let metadata = connection.request(METADATA, Content::default().u32(1).string(stream)).await?;
        let mut fields = metadata.content();
        fields.u32()?;
        let nodes = (0..fields.u32()?).map(|_| Ok((fields.u16()?, fields.string()?, fields.u32()?)));
        let nodes: Vec<_> = nodes.collect::<Result<_, Malformed>>()?;
        fields.u32()?;
        fields.string()?;
        match fields.u16()? {
            NO_STREAM => return Ok(None),
            code => check(code)?,
        }
        let leader = fields.u16()?;
        let leader = nodes.into_iter().find(|(reference, ..)| *reference == leader);
        let (_, host, port) = leader.ok_or_else(|| outage("the stream has no leader"))?;
        if connection.advertised != (host.to_owned(), port.to_string()) {
            let opened = Connection::open(endpoint, host, port as u16).await;
            connection =
                opened.map_err(|error| error.at(format_args!("its leader, advertised as {host}:{port}")))?;
        }
        Ok(Some(Self { connection, stream: stream.to_owned() }))
    }

    pub async fn ask_for_stats(&mut self) -> Result<(), Error> {
        self.connection.output.ask(STATS, Content::default().string(&self.stream)).await
    }

    pub async fn stats(&mut self) -> Result<Stats, Error> {
        self.ask_for_stats().await?;
        read_stats(&self.connection.input.wait_for(STATS | RESPONSE).await?)
    }

    /// The broker's own chunks are delivered too. They take up offsets, and would otherwise look like losses.
    pub async fn subscribe(&mut self, seek: Seek, credit: u16) -> Result<(), Error> {
        let request = Content::default().u8(SUBSCRIPTION).string(&self.stream);
        let request = match seek {
            Seek::First => request.u16(1),
            Seek::Offset(offset) => request.u16(4).u64(offset),
            Seek::Millis(millis) => request.u16(5).u64(millis.cast_unsigned()),
        };
        let request = request.u16(credit).u32(1).string("chunk_selector").string("all");
        self.connection.request(SUBSCRIBE, request).await?.answer().map(drop)
    }

    /// Lets the broker send so many more chunks.
    pub async fn credit(&mut self, chunks: u16) -> Result<(), Error> {
        self.connection.output.send(CREDIT, &[&[SUBSCRIPTION], &chunks.to_be_bytes()]).await
    }

    /// Nothing is lost if this is cancelled.
    pub async fn next_event(&mut self) -> Result<Event, Error> {
        loop {
            let frame = self.connection.input.read().await?;
            match frame.key() {
                DELIVER => return read_chunk(frame).map(Event::Chunk),
                key if key == STATS | RESPONSE => return read_stats(&frame).map(Event::Stats),
                key if key == CREDIT | RESPONSE => check(frame.content().u16()?)?,
                _ => {}
            }
        }
    }

    /// Reads one chunk, which must exist.
    pub async fn peek(&mut self, seek: Seek) -> Result<Chunk, Error> {
        self.subscribe(seek, 1).await?;
        let chunk = read_chunk(self.connection.input.wait_for(DELIVER).await?)?;
        self.connection.request(UNSUBSCRIBE, Content::default().u8(SUBSCRIPTION)).await?.answer()?;
        Ok(chunk)
    }

    fn named(&self, name: &str) -> Content {
        Content::default().string(name).string(&self.stream)
    }

    pub async fn stored_offset(&mut self, name: &str) -> Result<Option<u64>, Error> {
        let response = self.connection.request(QUERY_OFFSET, self.named(name)).await?;
        if response.has_code(NO_OFFSET) { Ok(None) } else { Ok(Some(response.answer()?.u64()?)) }
    }

    pub async fn store_offset(&mut self, name: &str, offset: u64) -> Result<(), Error> {
        let command = self.named(name).u64(offset);
        self.connection.output.send(STORE_OFFSET, &[&command.0]).await?;
        // The command has no response.
        match self.stored_offset(name).await? == Some(offset) {
            true => Ok(()),
            false => Err(outage(format_args!("the broker did not store the offset of `{name}`"))),
        }
    }

    /// The last publishing id that the stream has from this producer, or 0.
    pub async fn sequence(&mut self, producer: &str) -> Result<u64, Error> {
        Ok(self.connection.request(QUERY_SEQUENCE, self.named(producer)).await?.answer()?.u64()?)
    }

    pub async fn declare_publisher(&mut self, publisher: u8, producer: &str) -> Result<(), Error> {
        let request = Content::default().u8(publisher).raw(&self.named(producer).0);
        self.connection.request(DECLARE_PUBLISHER, request).await?.answer().map(drop)
    }

    /// The most bytes of entries in a frame.
    pub fn frame_room(&self) -> usize {
        self.connection.frame_max.saturating_sub(PUBLISH_HEAD)
    }

    /// Sends frames, each so many entries and their bytes, and waits until all are confirmed. The time-out is for each
    /// confirmation.
    pub async fn publish(
        &mut self,
        publisher: u8,
        frames: &[(u32, &[u8])],
        timeout: Duration,
    ) -> Result<(), Error> {
        let Connection { input, output, .. } = &mut self.connection;
        let send = async {
            for (count, entries) in frames {
                output.send(PUBLISH, &[&[publisher], &count.to_be_bytes(), entries]).await?;
            }
            Ok(())
        };
        let confirm = async {
            let mut left: u32 = frames.iter().map(|(count, _)| count).sum();
            while left > 0 {
                let frame = tokio::time::timeout(timeout, input.read()).await.map_err(|_| {
                    outage(format_args!(
                        "{}; it blocks publishers when short of disk space",
                        timed_out(timeout)
                    ))
                })??;
                let mut fields = frame.content();
                match frame.key() {
                    PUBLISH_CONFIRM => left = left.saturating_sub(fields.u8().and_then(|_| fields.u32())?),
                    PUBLISH_ERROR => check(fields.take(13).and_then(|_| fields.u16())?)?,
                    _ => {}
                }
            }
            Ok::<(), Error>(())
        };
        tokio::try_join!(send, confirm).map(drop)
    }
}

fn read_chunk(frame: Frame) -> Result<Chunk, Error> {
    let mut content = frame.content();
    content.u8()?;
    let start = frame.0.len() - content.0.len();
    Chunk::read(frame.0, start)
}

fn read_stats(frame: &Frame) -> Result<Stats, Error> {
    let (mut fields, mut stats) = (frame.answer()?, Stats::default());
    for _ in 0..fields.u32()? {
        match (fields.string()?, u64::try_from(fields.u64()?.cast_signed()).ok()) {
            ("first_chunk_id", offset) => stats.first = offset,
            // A new leader does not know at once what is committed.
            ("committed_chunk_id" | "last_chunk_id", offset) => stats.last = stats.last.max(offset),
            _ => {}
        }
    }
    Ok(stats)
}
