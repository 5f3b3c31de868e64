//! One connection. It carries timely's bytes, the coordinator's messages and heartbeats, each as a frame: a tag, and
//! for the first two a big-endian `u32` length and that many bytes.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use super::Message;
use crate::store::Codec;

/// A peer that sends nothing for this long, not even a heartbeat, is taken to be gone.
pub(super) const SILENCE: Duration = Duration::from_secs(6);

pub(super) const HEARTBEAT: u8 = 0;
const TIMELY: u8 = 1;
const MESSAGE: u8 = 2;

pub(super) struct Link {
    socket: TcpStream,
    /// Held while a frame is written.
    buffer: Mutex<Vec<u8>>,
    bytes_sent: Arc<AtomicU64>,
    ended: AtomicBool,
}

pub(super) enum Frame {
    Timely(Vec<u8>),
    Message(Box<Message>),
}

impl Link {
    pub(super) fn new(socket: TcpStream, bytes_sent: Arc<AtomicU64>) -> io::Result<Self> {
        configure(&socket, SILENCE)?;
        Ok(Self { socket, buffer: Mutex::default(), bytes_sent, ended: AtomicBool::new(false) })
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
        if let Some(_writing) = self.buffer.try_lock() {
            let _ = (&self.socket).write_all(&[HEARTBEAT]);
        }
    }

    /// Whether [`read`](Self::read) has handed over its last frame.
    pub(super) fn has_ended(&self) -> bool {
        self.ended.load(Ordering::SeqCst)
    }

    pub(super) fn close(&self, how: Shutdown) {
        let _ = self.socket.shutdown(how);
    }

    /// Hands each frame to `take` until the connection ends, and returns why it did.
    pub(super) fn read(&self, peer: &str, mut take: impl FnMut(Frame)) -> String {
        let mut reader = BufReader::with_capacity(1 << 16, &self.socket);
        let error = loop {
            match read_frame(&mut reader) {
                Ok(frame) => frame.into_iter().for_each(&mut take),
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
        let mut buffer = self.buffer.lock();
        buffer.clear();
        buffer.extend([tag, 0, 0, 0, 0]);
        let sent = fill(&mut buffer).and_then(|()| {
            let length = u32::try_from(buffer.len() - 5)?;
            buffer[1..5].copy_from_slice(&length.to_be_bytes());
            Ok((&self.socket).write_all(&buffer)?)
        });
        self.bytes_sent.fetch_add(buffer.len() as u64, Ordering::Relaxed);
        if let Err(error) = sent {
            tracing::debug!(%error, "a frame could not be sent");
            self.close(Shutdown::Both);
        }
    }
}

pub(super) fn configure(socket: &TcpStream, timeout: Duration) -> io::Result<()> {
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))
}

/// `None` for a heartbeat.
fn read_frame(reader: &mut impl Read) -> io::Result<Option<Frame>> {
    let mut tag = [0];
    let mut length = [0; 4];
    let mut bytes = Vec::new();
    reader.read_exact(&mut tag)?;
    if tag == [HEARTBEAT] {
        return Ok(None);
    }
    reader.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length) as usize;
    bytes.reserve(length.min(1 << 20));
    if reader.take(length as u64).read_to_end(&mut bytes)? < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    match tag {
        [TIMELY] => Ok(Some(Frame::Timely(bytes))),
        [MESSAGE] => Ok(Some(Frame::Message(Codec::MessagePack.decode(&bytes).map_err(io::Error::other)?))),
        _ => Err(io::Error::other("it sent a frame of an unknown sort")),
    }
}
