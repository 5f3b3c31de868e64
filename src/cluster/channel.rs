//! A TCP connection that is encrypted and signed with Noise, under keys that only holders of the secret can derive.
//!
//! Each side first sends [`MAGIC`]. All that follows is records: a big-endian `u16` length, and a Noise message. A
//! record that is changed, dropped, repeated or out of order ends the connection. An empty one is a heartbeat.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use snow::{Builder, StatelessTransportState};

const MAGIC: [u8; 8] = *b"leister\x02";
/// The keys are fresh for each connection, so a secret that leaks later does not open a recording.
const PATTERN: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";
const TAG: usize = 16;
const MAX_RECORD: usize = u16::MAX as usize;
/// A public key and a tag.
const HANDSHAKE_BYTES: usize = 32 + TAG;
/// How much goes to the socket, or comes from it, in one call.
const BUFFER: usize = 4 * (2 + MAX_RECORD);
const MAX_GREETING: usize = 1 << 20;

pub(super) enum Failure {
    /// The connection broke, or the other end is no Leister process.
    Io(io::Error),
    Refused(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        // A read that times out says "try again" on Unix.
        let is_late = error.kind() == io::ErrorKind::WouldBlock;
        Self::Io(if is_late { io::Error::new(io::ErrorKind::TimedOut, "it does not answer") } else { error })
    }
}

pub(super) struct Channel {
    pub socket: Arc<TcpStream>,
    pub reader: Reader,
    pub writer: Writer,
}

/// What a connection has for its reader.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Readiness {
    Idle,
    Readable,
    Closed,
}

pub(super) struct Reader {
    socket: Arc<TcpStream>,
    keys: Arc<StatelessTransportState>,
    nonce: u64,
    sealed: Buffer,
    plain: Buffer,
    /// When the last record came, heartbeats included.
    pub heard: Arc<Mutex<Instant>>,
}

pub(super) struct Writer {
    socket: Arc<TcpStream>,
    keys: Arc<StatelessTransportState>,
    nonce: u64,
    sealed: Box<[u8]>,
}

struct Buffer {
    bytes: Box<[u8]>,
    unread: std::ops::Range<usize>,
}

impl Channel {
    /// The side that connected. `timeout` is for each read and write.
    pub(super) fn call(socket: TcpStream, secret: &[u8], timeout: Duration) -> Result<Self, Failure> {
        let mut noise = with_key(secret, |builder| builder.build_initiator())?;
        let mut first = [0; HANDSHAKE_BYTES];
        noise.write_message(&[], &mut first).map_err(noise_error)?;
        configure(&socket, timeout)?;
        (&socket).write_all(&[&MAGIC[..], &record(&first)].concat())?;
        expect_magic(&socket)?;
        let second = read_handshake(&socket)?.ok_or_else(another_secret)?;
        noise.read_message(&second, &mut []).map_err(noise_error)?;
        Ok(Self::new(socket, noise)?)
    }

    /// The side that listened. The caller's first message may be a recording, so only its next proves anything.
    pub(super) fn answer(socket: TcpStream, secret: &[u8], timeout: Duration) -> Result<Self, Failure> {
        let mut noise = with_key(secret, |builder| builder.build_responder())?;
        configure(&socket, timeout)?;
        (&socket).write_all(&MAGIC)?;
        expect_magic(&socket)?;
        if noise.read_message(&read_handshake(&socket)?.ok_or_else(not_leister)?, &mut []).is_err() {
            // Nothing that depends on the secret, or a stranger could guess at it.
            (&socket).write_all(&record(&[]))?;
            return Err(another_secret());
        }
        let mut second = [0; HANDSHAKE_BYTES];
        noise.write_message(&[], &mut second).map_err(noise_error)?;
        (&socket).write_all(&record(&second))?;
        Ok(Self::new(socket, noise)?)
    }

    fn new(socket: TcpStream, noise: snow::HandshakeState) -> io::Result<Self> {
        let socket = Arc::new(socket);
        let keys = Arc::new(noise.into_stateless_transport_mode().map_err(noise_error)?);
        let buffer = |size| Buffer { bytes: vec![0; size].into(), unread: 0..0 };
        let (sealed, plain) = (buffer(BUFFER), buffer(MAX_RECORD));
        let heard = Arc::new(Mutex::new(Instant::now()));
        Ok(Self {
            reader: Reader { socket: socket.clone(), keys: keys.clone(), nonce: 0, sealed, plain, heard },
            writer: Writer { socket: socket.clone(), keys, nonce: 0, sealed: vec![0; BUFFER].into() },
            socket,
        })
    }

    /// Sends one of the few messages that come before an attempt.
    pub(super) fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let json = serde_json::to_vec(message)?;
        self.writer.send(&[&(json.len() as u32).to_be_bytes()[..], &json].concat()).map(drop)
    }

    pub(super) fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut length = [0; 4];
        self.reader.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length) as usize;
        if length > MAX_GREETING {
            return Err(io::Error::other("its greeting is too long"));
        }
        let mut json = vec![0; length];
        self.reader.read_exact(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }

    /// Does not wait. Heartbeats are skipped, since the connection's end may lie behind them.
    pub(super) fn readiness(&mut self) -> Readiness {
        let filled = self.socket.set_nonblocking(true).and_then(|()| self.reader.fill());
        match self.socket.set_nonblocking(false).and(filled) {
            Ok(()) => Readiness::Readable,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Readiness::Idle,
            Err(_) => Readiness::Closed,
        }
    }
}

impl Reader {
    /// Decrypts records until there is something to read. It can go on after a time-out.
    fn fill(&mut self) -> io::Result<()> {
        while self.plain.unread.is_empty() {
            let Buffer { bytes, unread } = &mut self.sealed;
            let whole = bytes[unread.clone()]
                .split_first_chunk()
                .and_then(|(length, rest)| rest.get(..usize::from(u16::from_be_bytes(*length))));
            if let Some(record) = whole {
                let opened = self.keys.read_message(self.nonce, record, &mut self.plain.bytes);
                self.plain.unread =
                    0..opened.map_err(|_| io::Error::other("its traffic has been altered"))?;
                self.nonce += 1;
                *self.heard.lock() = Instant::now();
                unread.start += 2 + record.len();
                continue;
            }
            bytes.copy_within(unread.clone(), 0);
            *unread = 0..unread.len();
            match (&*self.socket).read(&mut bytes[unread.end..]) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(read) => unread.end += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// The end of the connection is an error, since it is not signed.
impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill()?;
        let read = (&self.plain.bytes[self.plain.unread.clone()]).read(buffer)?;
        self.plain.unread.start += read;
        Ok(read)
    }
}

impl Writer {
    /// Sends the bytes, or a heartbeat if there are none. Gives how many went over the wire.
    pub(super) fn send(&mut self, mut plain: &[u8]) -> io::Result<usize> {
        let (mut sent, mut end) = (0, 0);
        loop {
            let (next, rest) = plain.split_at(plain.len().min(MAX_RECORD - TAG));
            let sealed = self.keys.write_message(self.nonce, next, &mut self.sealed[end + 2..]);
            let length = sealed.map_err(noise_error)?;
            self.nonce += 1;
            self.sealed[end..end + 2].copy_from_slice(&(length as u16).to_be_bytes());
            end += 2 + length;
            plain = rest;
            if plain.is_empty() || end == BUFFER {
                (&*self.socket).write_all(&self.sealed[..end])?;
                sent += std::mem::take(&mut end);
            }
            if plain.is_empty() {
                return Ok(sent);
            }
        }
    }
}

pub(super) fn configure(socket: &TcpStream, timeout: Duration) -> io::Result<()> {
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))
}

fn with_key<T>(secret: &[u8], build: impl FnOnce(Builder<'_>) -> Result<T, snow::Error>) -> io::Result<T> {
    let key: [u8; 32] = Sha256::new().chain_update(MAGIC).chain_update(secret).finalize().into();
    let built =
        PATTERN.parse().and_then(|pattern| build(Builder::new(pattern).prologue(&MAGIC)?.psk(0, &key)?));
    built.map_err(noise_error)
}

fn record(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u16).to_be_bytes(), message].concat()
}

fn expect_magic(mut socket: &TcpStream) -> Result<(), Failure> {
    let mut magic = [0; MAGIC.len()];
    socket.read_exact(&mut magic)?;
    match magic {
        MAGIC => Ok(()),
        _ if magic[..7] == MAGIC[..7] => {
            Err(Failure::Refused("it runs another version of Leister".to_owned()))
        }
        _ => Err(not_leister().into()),
    }
}

/// `None` for an empty record.
fn read_handshake(mut socket: &TcpStream) -> io::Result<Option<[u8; HANDSHAKE_BYTES]>> {
    let mut length = [0; 2];
    let mut message = [0; HANDSHAKE_BYTES];
    socket.read_exact(&mut length)?;
    match usize::from(u16::from_be_bytes(length)) {
        0 => Ok(None),
        HANDSHAKE_BYTES => socket.read_exact(&mut message).map(|()| Some(message)),
        _ => Err(not_leister()),
    }
}

fn another_secret() -> Failure {
    Failure::Refused("it has another secret".to_owned())
}

fn not_leister() -> io::Error {
    io::Error::other("it does not speak Leister's cluster protocol")
}

fn noise_error(cause: snow::Error) -> io::Error {
    io::Error::other(format!("the encryption failed: {cause}"))
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    fn pair() -> (Channel, Channel) {
        let (secret, timeout) = (b"sixteen or more bytes", Duration::from_secs(60));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let callee =
            std::thread::spawn(move || Channel::answer(listener.accept().unwrap().0, secret, timeout));
        (Channel::call(socket, secret, timeout).ok().unwrap(), callee.join().unwrap().ok().unwrap())
    }

    #[test]
    fn any_length_arrives_whole_between_heartbeats() {
        let (mut caller, mut callee) = pair();
        let full = MAX_RECORD - TAG;
        let messages = [1, full - 1, full, full + 1, 4 * full, 9 * full + 7]
            .map(|length| Vec::from_iter((0..length).map(|at| (at % 251) as u8)));
        assert!(callee.readiness() == Readiness::Idle);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for message in &messages {
                    caller.writer.send(message).and_then(|_| caller.writer.send(&[])).unwrap();
                }
                drop(caller);
            });
            for message in &messages {
                let mut read = vec![0; message.len()];
                callee.reader.read_exact(&mut read).unwrap();
                assert!(read == *message);
            }
        });
        harness::eventually("the end shows", || callee.readiness() == Readiness::Closed);
    }

    #[test]
    fn a_record_that_is_changed_repeated_or_left_out_is_refused() {
        let alterations: [fn(&mut Vec<u8>, usize); 3] = [
            |wire, record| wire[record + 5] ^= 1,
            |wire, record| wire.copy_within(..record, record),
            |wire, record| drop(wire.drain(record..2 * record)),
        ];
        for alter in alterations {
            let (mut caller, mut callee) = pair();
            let record = [b"first", b"other", b"third"].map(|text| caller.writer.send(text).unwrap())[0];
            let mut wire = vec![0; 3 * record];
            (&*callee.socket).read_exact(&mut wire).unwrap();
            assert!(!wire.windows(5).any(|window| window == b"first"));
            alter(&mut wire, record);
            (&*caller.socket).write_all(&wire).unwrap();

            let mut text = [0; 5];
            callee.reader.read_exact(&mut text).unwrap();
            assert_eq!(&text, b"first");
            assert!(callee.reader.read_exact(&mut text).unwrap_err().to_string().contains("altered"));
        }
    }
}
