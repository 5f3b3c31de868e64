//! One connection of an attempt. It carries timely's bytes and the coordinator's messages, each as a frame: a tag, a
//! big-endian `u32` length and that many bytes.

use std::io::{self, Read};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Message;
use super::channel::{Channel, Reader, Writer, configure};
use crate::store::Codec;

/// A peer that sends nothing for this long, not even a heartbeat, is taken to be gone.
pub(super) const SILENCE: Duration = Duration::from_secs(6);

const TIMELY: u8 = 1;
const MESSAGE: u8 = 2;
/// The memory that a link keeps for its next frame.
const KEPT_BYTES: usize = 4 << 20;

pub(super) struct Link {
    socket: Arc<TcpStream>,
    /// With the frame that is being written.
    writer: Mutex<(Writer, Vec<u8>)>,
    bytes_sent: Arc<AtomicU64>,
    ended: AtomicBool,
    /// The peer has said that it leaves the cluster.
    leaves: AtomicBool,
    heard: Arc<Mutex<Instant>>,
}

pub(super) enum Frame {
    Timely(Vec<u8>),
    Message(Box<Message>),
}

impl Link {
    /// Also gives what [`read`](Self::read) needs.
    pub(super) fn new(channel: Channel, bytes_sent: Arc<AtomicU64>) -> io::Result<(Self, Reader)> {
        let Channel { socket, reader, writer } = channel;
        configure(&socket, SILENCE)?;
        let heard = reader.heard.clone();
        let writer = Mutex::new((writer, Vec::new()));
        Ok((Self { socket, writer, bytes_sent, ended: false.into(), leaves: false.into(), heard }, reader))
    }

    pub(super) fn send_timely(&self, bytes: &[u8]) {
        self.send(TIMELY, |buffer| {
            buffer.extend_from_slice(bytes);
            Ok(())
        });
    }

    pub(super) fn send_message(&self, message: &Message) {
        self.send(MESSAGE, |buffer| Codec::MessagePack.encode(message, buffer));
    }

    /// Skipped while a frame is being sent, since that too shows the peer that this process is alive. The reader reports a broken connection.
    pub(super) fn send_heartbeat(&self) {
        if self.writer.try_lock().is_some_and(|mut writer| writer.0.send(&[]).is_err()) {
            self.close(Shutdown::Write);
        }
    }

    /// Whether [`read`](Self::read) has handed over its last frame.
    pub(super) fn has_ended(&self) -> bool {
        self.ended.load(Ordering::SeqCst)
    }

    pub(super) fn is_leaving(&self) -> bool {
        self.leaves.load(Ordering::SeqCst)
    }

    /// Whether the peer has missed several heartbeats. Another process may then have given it up already.
    pub(super) fn is_quiet(&self) -> bool {
        self.heard.lock().elapsed() >= SILENCE / 2
    }

    pub(super) fn close(&self, how: Shutdown) {
        let _ = self.socket.shutdown(how);
    }

    /// Hands each frame to `take` until the connection ends, and returns why it did.
    pub(super) fn read(&self, mut reader: Reader, peer: &str, mut take: impl FnMut(Frame)) -> String {
        let error = loop {
            match read_frame(&mut reader) {
                Ok(frame) => {
                    if matches!(&frame, Frame::Message(message) if matches!(**message, Message::Leave)) {
                        self.leaves.store(true, Ordering::SeqCst);
                    }
                    take(frame);
                }
                Err(error) => break error,
            }
        };
        self.close(Shutdown::Both);
        self.ended.store(true, Ordering::SeqCst);
        match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
                // Logged here, since the attempt can take long to end if the store is out of reach as well.
                tracing::warn!("{peer} is silent");
                format!("it has been silent for {SILENCE:?}")
            }
            io::ErrorKind::UnexpectedEof => "it closed the connection".to_owned(),
            _ => error.to_string(),
        }
    }

    /// A write that fails closes the connection, and the reader then reports it.
    fn send(&self, tag: u8, fill: impl FnOnce(&mut Vec<u8>) -> anyhow::Result<()>) {
        let (writer, buffer) = &mut *self.writer.lock();
        buffer.extend([tag, 0, 0, 0, 0]);
        let sent = fill(buffer).and_then(|()| {
            let length = u32::try_from(buffer.len() - 5)?;
            buffer[1..5].copy_from_slice(&length.to_be_bytes());
            self.bytes_sent.fetch_add(writer.send(buffer)? as u64, Ordering::Relaxed);
            Ok(())
        });
        buffer.clear();
        buffer.shrink_to(KEPT_BYTES);
        if let Err(error) = sent {
            tracing::debug!(%error, "a frame could not be sent");
            self.close(Shutdown::Both);
        }
    }
}

fn read_frame(reader: &mut Reader) -> io::Result<Frame> {
    let mut head = [0; 5];
    reader.read_exact(&mut head)?;
    let [tag, length @ ..] = head;
    let length = u32::from_be_bytes(length);
    let mut bytes = Vec::with_capacity((length as usize).min(KEPT_BYTES));
    reader.take(length.into()).read_to_end(&mut bytes)?;
    match tag {
        TIMELY => Ok(Frame::Timely(bytes)),
        MESSAGE => Ok(Frame::Message(Codec::MessagePack.decode(&bytes).map_err(io::Error::other)?)),
        _ => Err(io::Error::other("it sent a frame of an unknown sort")),
    }
}
