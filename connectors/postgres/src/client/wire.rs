//! A blocking connection that deals in the protocol's own messages, for replication and for rows in bulk.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes, BytesMut};
use leister_core::ErrorKind;
use leister_database::cells;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_postgres::error::SqlState;

use super::error::Failure;
use super::login::{Socket, login};
use super::pool::Pool;
use super::{connect, tls};

/// Values are read as text, so nothing may change how they are written. Nor may a policy hide rows without a word, or
/// a time limit end a query whose reader is only slow.
pub(crate) const TEXT_SETTINGS: [&str; 8] = [
    "DateStyle = ISO",
    "TimeZone = UTC",
    "IntervalStyle = iso_8601",
    "extra_float_digits = 3",
    "bytea_output = hex",
    "row_security = off",
    "statement_timeout = 0",
    "idle_in_transaction_session_timeout = 0",
];

/// Marks a transaction that only reads for a spout, so that no import waits for it.
pub(crate) const ONLY_READS: &str = "SET LOCAL application_name = 'leister reading'";

const READ_BYTES: usize = 128 << 10;
/// The server's own limit.
const MAX_MESSAGE_BYTES: usize = 1 << 30;
/// How long one look at the socket waits.
const LOOK: Duration = Duration::from_millis(50);

pub(crate) struct Wire {
    socket: Socket,
    buffer: BytesMut,
    /// When the server last sent something, or was given a command.
    heard: Instant,
    pool: Arc<Pool>,
}

pub(crate) struct Message {
    pub tag: u8,
    pub body: Bytes,
}

/// Told how long the server has been silent. An error ends the wait.
type Patience<'a> = &'a dyn Fn(Duration) -> Result<(), Failure>;

impl Wire {
    pub fn open(pool: &Arc<Pool>, replication: bool) -> Result<Self, Failure> {
        let tls = tls::connector(&pool.settings)?;
        let ((client, connection), config) =
            pool.bridge.block_on(connect::connect(&pool.settings, &tls))??;
        // With its client gone, the connection says goodbye, which keeps the server's log clean.
        drop(client);
        pool.wait(connection)??;
        let socket = pool.wait(login(config, tls, replication, pool.settings.timeout))??;
        Ok(Self { socket, buffer: BytesMut::new(), heard: Instant::now(), pool: pool.clone() })
    }

    pub fn send(&mut self, tag: u8, body: &[u8]) -> Result<(), Failure> {
        let message = [&[tag], &(body.len() as u32 + 4).to_be_bytes()[..], body].concat();
        let socket = &mut self.socket;
        Ok(self.pool.wait(async {
            socket.write_all(&message).await?;
            socket.flush().await
        })??)
    }

    /// The next message, or `None` if it has not come after a moment. The server's errors are failures.
    pub fn poll(&mut self) -> Result<Option<Message>, Failure> {
        loop {
            if let Some(&[tag, a, b, c, d]) = self.buffer.first_chunk() {
                let length = u32::from_be_bytes([a, b, c, d]) as usize;
                if !(4..=MAX_MESSAGE_BYTES).contains(&length) {
                    return Err(Failure::new(
                        ErrorKind::Failed,
                        "the server sent a message of no valid length",
                    ));
                }
                if self.buffer.len() > length {
                    let mut body = self.buffer.split_to(length + 1).freeze();
                    body.advance(5);
                    return if tag == b'E' { Err(refusal(&body)) } else { Ok(Some(Message { tag, body })) };
                }
            }
            if self.buffer.capacity() - self.buffer.len() < READ_BYTES / 8 {
                self.buffer.reserve(READ_BYTES);
            }
            let (socket, buffer) = (&mut self.socket, &mut self.buffer);
            match self
                .pool
                .bridge
                .block_on(async { tokio::time::timeout(LOOK, socket.read_buf(buffer)).await })?
            {
                Ok(Ok(0)) => {
                    return Err(Failure::new(ErrorKind::Unavailable, "the server closed the connection"));
                }
                Ok(read) => self.heard = read.map(|_| Instant::now())?,
                Err(_) => return Ok(None),
            }
        }
    }

    /// Fails if the server has been silent for longer than the time-out.
    pub fn check_silence(&self) -> Result<(), Failure> {
        within(self.pool.settings.timeout, self.heard.elapsed())
    }

    /// Runs commands, and gives `row` the cells of each row as it arrives. It returns when the server is ready again,
    /// or has begun to stream. After a failure the connection is of no more use.
    pub fn query_patiently(
        &mut self,
        sql: &str,
        patience: Patience<'_>,
        row: &mut dyn FnMut(&[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.send(b'Q', &[sql.as_bytes(), b"\0"].concat())?;
        self.heard = Instant::now();
        loop {
            match self.poll()? {
                Some(Message { tag: b'D', body }) => row(body.get(2..).unwrap_or_default())?,
                Some(Message { tag: b'Z' | b'W', .. }) => return Ok(()),
                Some(_) => {}
                None => patience(self.heard.elapsed())?,
            }
        }
    }

    /// The same within the time-out.
    pub fn query(
        &mut self,
        sql: &str,
        row: &mut dyn FnMut(&[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let timeout = self.pool.settings.timeout;
        self.query_patiently(sql, &|silence| within(timeout, silence), row)
    }

    /// The cells of the last row, if there is any.
    pub fn run(&mut self, sql: &str) -> Result<Vec<Option<String>>, Failure> {
        let mut last = Vec::new();
        self.query(sql, &mut |row| {
            last = cells::texts(row);
            Ok(())
        })?;
        Ok(last)
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        let goodbye = async {
            self.socket.write_all(b"X\0\0\0\x04").await?;
            self.socket.flush().await
        };
        let _ = self.pool.bridge.block_on_timeout(LOOK, goodbye);
    }
}

fn within(timeout: Duration, silence: Duration) -> Result<(), Failure> {
    if silence > timeout { Err(Failure::timed_out(timeout)) } else { Ok(()) }
}

/// An error's fields are each a letter, a text and a zero.
fn refusal(body: &[u8]) -> Failure {
    let field = |letter: u8| {
        let text = body.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(&[letter]));
        text.map(String::from_utf8_lossy)
    };
    let code = SqlState::from_code(&field(b'C').unwrap_or_default());
    Failure::from_reply(code, &field(b'M').unwrap_or_default(), field(b'D').as_deref())
}
