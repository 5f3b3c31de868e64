//! Walks a map with a Redis cursor, without repeating a key.
//!
//! A cursor repeats keys when the server's table shrinks, but only those of the one merged bucket that it is
//! in. They were visited lately, unless the table shrank enormously, so a window of recent keys is enough.

use hashbrown::HashSet;
use leister_core::{Error, ErrorKind};
use redis::cmd;
use xxhash_rust::xxh3::xxh3_128;

use crate::map::{Entry, RedisMap};
use crate::pool::{Lease, Replies, Request};

const PAGE: usize = 2048;

/// How many of the latest keys are remembered, at least.
const WINDOW: usize = 400_000;

/// A table that shrinks by this factor has buckets that come near the window's size.
const MAX_SHRINK: u64 = WINDOW as u64 / 16;

type Fields = Vec<(Vec<u8>, Vec<u8>)>;

/// Entries with their names.
type Page = Vec<(Vec<u8>, Entry)>;

pub(crate) struct Pages<'a> {
    map: &'a RedisMap,
    /// A cursor means nothing to a restarted server, so a scan keeps to one connection.
    lease: Option<Lease<'a>>,
    cursor: Option<u64>,
    largest_size: u64,
    recent: HashSet<u128>,
    older: HashSet<u128>,
}

impl<'a> Pages<'a> {
    pub fn new(map: &'a RedisMap) -> Self {
        Self {
            map,
            lease: None,
            cursor: Some(0),
            largest_size: 0,
            recent: HashSet::new(),
            older: HashSet::new(),
        }
    }

    pub fn next_entries(&mut self) -> Result<Option<Page>, Error> {
        let names = if self.map.key_prefix.is_some() {
            let Some(names) = self.next_names()? else { return Ok(None) };
            names
        } else {
            let Some(cursor) = self.cursor else { return Ok(None) };
            let names = &self.map.names;
            let any_due = cmd("EXISTS").arg(&names.due).take();
            let mut request = Request::of(&any_due);
            request.push(cmd("HSCAN").arg(&names.entries).arg(cursor).arg(("COUNT", PAGE)));
            let mut replies = self.call(request.push(&any_due).push(cmd("HLEN").arg(&names.entries)))?;
            let due_before: bool = replies.take()?;
            let (cursor, mut page): (u64, Fields) = replies.take()?;
            let due_after: bool = replies.take()?;
            self.advance(cursor, replies.take()?, page.is_empty())?;
            page.retain(|(name, _)| self.is_new(name));
            if !due_before && !due_after {
                return Ok(Some(page.into_iter().map(|(name, value)| (name, (value, None))).collect()));
            }
            page.into_iter().map(|(name, _)| name).collect()
        };
        let entries = if names.is_empty() { Vec::new() } else { self.map.fetch(&names)? };
        Ok(Some(names.into_iter().zip(entries).filter_map(|(name, entry)| Some((name, entry?))).collect()))
    }

    /// The next names of a map whose entries are strings.
    pub fn next_names(&mut self) -> Result<Option<Vec<Vec<u8>>>, Error> {
        let (Some(cursor), Some(prefix)) = (self.cursor, &self.map.key_prefix) else { return Ok(None) };
        let pattern: Vec<u8> = prefix.bytes().flat_map(|byte| [b'\\', byte]).chain([b'*']).collect();
        let mut scan = cmd("SCAN");
        scan.arg(cursor).arg("MATCH").arg(pattern).arg(("COUNT", PAGE));
        let mut replies = self.call(Request::of(&scan).push(&cmd("DBSIZE")))?;
        let (cursor, mut names): (u64, Vec<Vec<u8>>) = replies.take()?;
        names.retain(|name| !self.map.is_reserved(name));
        self.advance(cursor, replies.take()?, names.is_empty())?;
        names.retain(|name| self.is_new(name));
        Ok(Some(names))
    }

    fn call(&mut self, request: &Request) -> Result<Replies, Error> {
        if let Some(lease) = &mut self.lease {
            return lease.call(request);
        }
        let (lease, replies) = self.map.pool.begin(request)?;
        self.lease = Some(lease);
        Ok(replies)
    }

    fn advance(&mut self, cursor: u64, size: u64, page_is_empty: bool) -> Result<(), Error> {
        self.cursor = Some(cursor).filter(|cursor| *cursor != 0);
        if let Some(lease) = self.lease.take_if(|_| cursor == 0) {
            lease.release();
        }
        self.largest_size = self.largest_size.max(size);
        if !page_is_empty && !self.older.is_empty() && self.largest_size / MAX_SHRINK > size {
            return Err(Error::new(
                ErrorKind::Failed,
                "nearly every key was removed during a scan; scan again",
            ));
        }
        Ok(())
    }

    fn is_new(&mut self, name: &[u8]) -> bool {
        if self.recent.len() == WINDOW {
            self.older = std::mem::take(&mut self.recent);
        }
        let hash = xxh3_128(name);
        self.recent.insert(hash) && !self.older.contains(&hash)
    }
}
