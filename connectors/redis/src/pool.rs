//! Connections, and pipelines of commands over them.

use std::sync::Arc;

use leister_core::remote::MAX_IDLE;
use leister_core::{Error, ErrorKind};
use parking_lot::Mutex;
use redis::{Cmd, FromRedisValue, RedisResult, Value};

use crate::connection::{Connection, Settings};
use crate::error::classify;

pub(crate) struct Pool {
    pub settings: Settings,
    idle: Mutex<Vec<Connection>>,
}

/// A connection in use. It closes when dropped, which ends any `WATCH` or `MULTI`, unless it is released.
pub(crate) struct Lease<'a> {
    pool: &'a Pool,
    connection: Connection,
}

/// Commands that are sent together.
#[derive(Default)]
pub(crate) struct Request {
    bytes: Vec<u8>,
    commands: usize,
}

/// The replies to a [`Request`], in order.
pub(crate) struct Replies(std::vec::IntoIter<Value>);

impl Pool {
    pub fn new(settings: Settings) -> Arc<Self> {
        Arc::new(Self { settings, idle: Mutex::default() })
    }

    /// Sends a request that is safe to repeat, and keeps the connection for more.
    pub fn begin(&self, request: &Request) -> Result<(Lease<'_>, Replies), Error> {
        let idle = self.idle.lock().pop();
        if let Some(connection) = idle {
            let mut lease = Lease { pool: self, connection };
            match lease.exchange(request) {
                Ok(replies) => return Ok((lease, replies)),
                // The server restarted or hung up while the connection lay idle.
                Err(error) if error.is_io_error() && !error.is_timeout() => self.idle.lock().clear(),
                Err(error) => return Err(classify(&error)),
            }
        }
        let mut lease = Lease { pool: self, connection: Connection::open(&self.settings)? };
        let replies = lease.call(request)?;
        Ok((lease, replies))
    }

    /// Sends a request that is safe to repeat.
    pub fn call(&self, request: &Request) -> Result<Replies, Error> {
        let (lease, replies) = self.begin(request)?;
        lease.release();
        Ok(replies)
    }
}

impl Lease<'_> {
    pub fn call(&mut self, request: &Request) -> Result<Replies, Error> {
        self.exchange(request).map_err(|error| classify(&error))
    }

    pub fn release(self) {
        let mut idle = self.pool.idle.lock();
        if idle.len() < MAX_IDLE {
            idle.push(self.connection);
        }
    }

    /// Stops at the first error, where the client's own pipeline would wait out a time-out for each command.
    fn exchange(&mut self, request: &Request) -> RedisResult<Replies> {
        self.connection.send(&request.bytes)?;
        let replies = (0..request.commands).map(|_| self.connection.receive());
        Ok(Replies(replies.collect::<RedisResult<Vec<_>>>()?.into_iter()))
    }
}

impl Request {
    pub fn of(command: &Cmd) -> Self {
        let mut request = Self::default();
        request.push(command);
        request
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn push(&mut self, command: &Cmd) -> &mut Self {
        command.write_packed_command(&mut self.bytes);
        self.commands += 1;
        self
    }
}

impl Replies {
    pub fn take<T: FromRedisValue>(&mut self) -> Result<T, Error> {
        convert(self.0.next())
    }

    pub fn take_last<T: FromRedisValue>(&mut self) -> Result<T, Error> {
        convert(self.0.next_back())
    }
}

fn convert<T: FromRedisValue>(reply: Option<Value>) -> Result<T, Error> {
    T::from_redis_value(reply.unwrap_or_default())
        .map_err(|error| Error::new(ErrorKind::Corrupt, format_args!("unexpected data in Redis: {error}")))
}
