//! Connections to one server, and pipelines of commands over them.

use std::sync::Arc;

use leister_core::remote::MAX_IDLE;
use leister_core::{Error, ErrorKind};
use parking_lot::Mutex;
use redis::{Cmd, ConnectionInfo, FromRedisValue, RedisResult, Value, cmd};

use crate::connection::Connection;
use crate::error::classify;
use crate::settings::Settings;
use crate::term::Term;

pub(crate) struct Pool {
    server: ConnectionInfo,
    settings: Arc<Settings>,
    /// If sentinels named the server.
    term: Option<Arc<Term>>,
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
    pub fn new(server: ConnectionInfo, settings: Arc<Settings>, term: Option<Arc<Term>>) -> Arc<Self> {
        Arc::new(Self { server, settings, term, idle: Mutex::default() })
    }

    pub fn has_ended(&self) -> bool {
        self.term.as_ref().is_some_and(|term| term.has_ended())
    }

    /// Sends a request that is safe to repeat, and keeps the connection for more.
    pub fn begin(&self, request: &Request) -> Result<(Lease<'_>, Replies), Error> {
        let Some(term) = &self.term else { return self.send(&[request]) };
        if term.has_ended() {
            return Err(term.refusal());
        }
        term.review(&self.settings);
        // On the same connection, since a primary that is demoted may keep its clients.
        let role = Request::of(cmd("INFO").arg("replication"));
        let sent = self.send(&[&role, request]).map_err(|error| error.at(self.server.addr()));
        let confirmed = sent.and_then(|(lease, mut replies)| {
            term.confirm(&replies.take::<String>()?).map(|()| (lease, replies))
        });
        confirmed.map_err(|error| self.note(error))
    }

    fn send(&self, requests: &[&Request]) -> Result<(Lease<'_>, Replies), Error> {
        let idle = self.idle.lock().pop();
        if let Some(connection) = idle {
            let mut lease = Lease { pool: self, connection };
            match lease.exchange(requests) {
                Ok(replies) => return Ok((lease, replies)),
                // The server restarted or hung up while the connection lay idle.
                Err(error) if error.is_io_error() && !error.is_timeout() => self.idle.lock().clear(),
                Err(error) => return Err(classify(&error)),
            }
        }
        let mut lease = Lease { pool: self, connection: Connection::open(&self.server, &self.settings)? };
        let replies = lease.exchange(requests).map_err(|error| classify(&error))?;
        Ok((lease, replies))
    }

    /// After an outage, the sentinels are asked again.
    fn note(&self, error: Error) -> Error {
        if let Some(term) = self.term.as_ref().filter(|_| error.kind() == ErrorKind::Unavailable) {
            term.end();
            self.idle.lock().clear();
        }
        error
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
        self.exchange(&[request]).map_err(|error| self.pool.note(classify(&error)))
    }

    /// Waits until the replicas have what this connection has written, so that a failover keeps it.
    pub fn wait_for_replicas(&mut self) -> Result<(), Error> {
        let Pool { settings, term, .. } = self.pool;
        let wanted = settings.replicas.or(term.as_ref().map(|term| term.replicas())).unwrap_or(0);
        if wanted == 0 {
            return Ok(());
        }
        // The server must give up before the socket does, and reads zero as "never".
        let millis = (settings.timeout.as_millis() as u64).div_ceil(2);
        let reached: usize = self.call(&Request::of(cmd("WAIT").arg(wanted).arg(millis)))?.take()?;
        if reached >= wanted {
            return Ok(());
        }
        let message = format!(
            "a write reached {reached} of {wanted} replicas in {millis} ms; check them, or see `wait_for_replicas`"
        );
        Err(self.pool.note(Error::new(ErrorKind::Unavailable, message)))
    }

    pub fn release(self) {
        let mut idle = self.pool.idle.lock();
        if idle.len() < MAX_IDLE {
            idle.push(self.connection);
        }
    }

    /// Stops at the first error, where the client's own pipeline would wait out a time-out for each command.
    fn exchange(&mut self, requests: &[&Request]) -> RedisResult<Replies> {
        requests.iter().try_for_each(|request| self.connection.send(&request.bytes))?;
        let commands: usize = requests.iter().map(|request| request.commands).sum();
        let replies = (0..commands).map(|_| self.connection.receive());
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
