//! Conditional writes, as `WATCH`, a check, and `MULTI` … `EXEC`.
//!
//! A watch holds no lock, so a frozen writer blocks nobody. Unlike a script, a transaction runs at the speed
//! of plain commands. A server that is out of memory refuses it as a whole.

use leister_core::remote::{check_size, check_writable};
use leister_core::store::{Fence, Write};
use leister_core::{Error, ErrorKind};
use redis::{Cmd, Value, cmd};

use crate::header::{self, Header, Health};
use crate::map::{KEYS_PER_COMMAND, RedisMap};
use crate::pool::Request;

/// A watch fires only when a fence rises or the same lane is written, and then the next check fails or is
/// nearer to passing. So this is reached only if another program keeps touching the keys.
const MAX_TRIES: usize = 100;

/// The server's default `proto-max-bulk-len`; it hangs up on a longer argument.
const MAX_STRING: usize = 512 << 20;

/// The server's default `client-query-buffer-limit`, which counts all that a transaction has queued. It hangs
/// up on more, which would pass for an outage.
const MAX_TRANSACTION: usize = 1 << 30;

impl RedisMap {
    pub fn set_fence(&self, fence: Fence) -> Result<(), Error> {
        self.transact(0, |health, _, request| {
            let current = health.header.map(|header| header.fence).unwrap_or_default();
            if current.epoch >= fence.epoch {
                return Err(current.refusal(fence.epoch));
            }
            request.push(&self.save_header(fence));
            Ok(())
        })
    }

    pub fn apply(&self, write: &Write<'_>) -> Result<(), Error> {
        check_size("batch's undo record", write.note.map_or(0, <[u8]>::len), MAX_STRING)?;
        self.transact(write.lane, |health, sequence, request| {
            write.check(health.header.as_ref().map(|header| header.fence).unwrap_or_default(), sequence)?;
            if health.header.is_none() {
                request.push(&self.save_header(Fence::default()));
            }
            self.push_changes(write, health.has_due_times, request)?;
            let mut lane = cmd("HSET");
            lane.arg(self.names.lane(write.lane)).arg(("sequence", sequence + 1));
            if let Some(note) = write.note {
                lane.arg("note").arg(note);
            }
            request.push(&lane).push(cmd("SADD").arg(&self.names.lanes).arg(write.lane));
            Ok(())
        })
    }

    /// Runs the commands that `fill` gives, if the fence and the lane are still as it saw them.
    fn transact(
        &self,
        lane: u32,
        fill: impl Fn(Health, u64, &mut Request) -> Result<(), Error>,
    ) -> Result<(), Error> {
        check_writable(&self.spec)?;
        let lane = self.names.lane(lane);
        let mut look = Request::of(cmd("WATCH").arg(&self.names.header).arg(&lane));
        header::ask_health(&self.names, &mut look);
        // `MULTI` is answered before any change is sent: were it refused, they would apply one by one.
        look.push(cmd("HGET").arg(&lane).arg("sequence")).push(&cmd("MULTI"));

        let pool = self.route.pool()?;
        for _ in 0..MAX_TRIES {
            let (mut lease, mut replies) = pool.begin(&look)?;
            replies.take::<Value>()?;
            let health = header::read_health(&self.names, &mut replies)?;
            let mut request = Request::default();
            fill(health, replies.take::<Option<u64>>()?.unwrap_or(0), &mut request)?;
            check_size("write", request.push(&cmd("EXEC")).size(), MAX_TRANSACTION)?;
            let outcome: Value = lease.call(&request)?.take_last()?;
            if outcome != Value::Nil {
                return lease.wait_for_replicas().map(|()| lease.release());
            }
            lease.release();
        }
        Err(Error::new(ErrorKind::Failed, "another program keeps changing its keys; choose another prefix"))
    }

    fn save_header(&self, fence: Fence) -> Cmd {
        Header { shape: self.shape, key_prefix: self.key_prefix.clone(), fence }.save(&self.names)
    }

    fn push_changes(&self, write: &Write<'_>, mut any_due: bool, request: &mut Request) -> Result<(), Error> {
        let hash = self.key_prefix.is_none().then_some(self.names.entries.as_str());
        let mut entries = Runs::new(hash);
        let mut due_times = Runs::new(Some(&self.names.due));
        let mut name = Vec::new();
        let mut value = Vec::new();
        let mut ends_with_put = None;
        for (key, record) in write.iter() {
            self.name_of(key, &mut name);
            self.check_reserved(&name)?;
            value.clear();
            if let Some(record) = record {
                self.shape.encode(self.layout, record, &mut value);
                check_size("value", value.len(), MAX_STRING)?;
            }
            entries.push(&name, record.map(|_| &value[..]), request);
            let due = record.and_then(|record| record.due).map(|due| due.to_string());
            any_due |= due.is_some();
            if any_due {
                due_times.push(&name, due.as_deref().map(str::as_bytes), request);
            }
            ends_with_put = Some(record.is_some());
        }
        entries.flush(request);
        due_times.flush(request);
        match ends_with_put.filter(|_| hash.is_some()) {
            Some(true) => request.push(cmd("SET").arg(&self.names.filled).arg(1)),
            Some(false) => request.push(cmd("UNLINK").arg(&self.names.filled)),
            None => request,
        };
        Ok(())
    }
}

/// Gathers each run of puts, or of removals, into one command, which keeps their order.
struct Runs<'a> {
    /// The hash to change, or `None` for strings.
    hash: Option<&'a str>,
    command: Cmd,
    puts: bool,
    keys: usize,
}

impl<'a> Runs<'a> {
    fn new(hash: Option<&'a str>) -> Self {
        Self { hash, command: Cmd::new(), puts: false, keys: 0 }
    }

    fn push(&mut self, name: &[u8], value: Option<&[u8]>, request: &mut Request) {
        if self.puts != value.is_some() || self.keys == KEYS_PER_COMMAND {
            self.flush(request);
        }
        if self.keys == 0 {
            self.puts = value.is_some();
            match self.hash {
                Some(hash) => self.command.arg(if self.puts { "HSET" } else { "HDEL" }).arg(hash),
                None => self.command.arg(if self.puts { "MSET" } else { "UNLINK" }),
            };
        }
        self.command.arg(name).arg(value);
        self.keys += 1;
    }

    fn flush(&mut self, request: &mut Request) {
        if std::mem::take(&mut self.keys) > 0 {
            request.push(&self.command);
            self.command.clear();
        }
    }
}
