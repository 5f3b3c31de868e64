//! Walks a map with a Redis cursor, without repeating a key.
//!
//! A cursor repeats keys when the server's table shrinks, but only those of the one merged bucket that it is
//! in. They were visited lately, unless the table shrank enormously, so a window of recent keys is enough.

use hashbrown::HashSet;
use leister_core::remote::{SCAN_PAGE, bad_position};
use leister_core::store::Cursor;
use leister_core::{Error, ErrorKind};
use redis::cmd;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::map::{Entry, RedisMap};
use crate::pool::{Replies, Request};

/// How many of the latest keys are remembered, at least.
const WINDOW: usize = 400_000;

/// A table that shrinks by this factor has buckets that come near the window's size.
const MAX_SHRINK: u64 = WINDOW as u64 / 16;

type Fields = Vec<(Vec<u8>, Vec<u8>)>;

/// Entries with their names.
type Page = Vec<(Vec<u8>, Entry)>;

pub(crate) struct Pages<'a> {
    map: &'a RedisMap,
    count: usize,
    cursor: Option<u64>,
    /// A hash of the `run_id` of the server that gave the cursor, which means nothing to any other.
    server: Option<u64>,
    /// The cursor may come from a client.
    is_foreign: bool,
    window: Window,
}

#[derive(Default)]
struct Window {
    largest_size: u64,
    recent: HashSet<u128>,
    older: HashSet<u128>,
}

impl<'a> Pages<'a> {
    pub fn new(map: &'a RedisMap) -> Self {
        Self {
            map,
            count: SCAN_PAGE,
            cursor: Some(0),
            server: None,
            is_foreign: false,
            window: Window::default(),
        }
    }

    /// Takes the cursor's memory, so that a page that fails leaves none of its keys in the window.
    pub fn resume(map: &'a RedisMap, cursor: &mut Cursor, limit: usize) -> Result<Self, Error> {
        let start = Self { count: limit.clamp(1, SCAN_PAGE), ..Self::new(map) };
        let (at, server) = match cursor.position.as_chunks() {
            ([], []) => return Ok(start),
            ([at, server], []) => (u64::from_be_bytes(*at), u64::from_be_bytes(*server)),
            _ => return Err(bad_position()),
        };
        let window = cursor.memory.take().and_then(|memory| memory.downcast().ok()).map(|window| *window);
        let is_foreign = window.is_none();
        Ok(Self {
            cursor: Some(at),
            server: Some(server),
            is_foreign,
            window: window.unwrap_or_default(),
            ..start
        })
    }

    pub fn suspend(self, cursor: &mut Cursor) {
        match self.cursor.zip(self.server) {
            Some((at, server)) => {
                cursor.position = [at.to_be_bytes(), server.to_be_bytes()].concat();
                cursor.memory = Some(Box::new(self.window));
            }
            None => cursor.done = true,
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
            request.push(cmd("HSCAN").arg(&names.entries).arg(cursor).arg(("COUNT", self.count)));
            let mut replies = self.call(request.push(&any_due).push(cmd("HLEN").arg(&names.entries)))?;
            let due_before: bool = replies.take()?;
            let (cursor, mut page): (u64, Fields) = replies.take()?;
            let due_after: bool = replies.take()?;
            self.advance(cursor, replies.take()?, page.is_empty())?;
            page.retain(|(name, _)| self.window.is_new(name));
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
        scan.arg(cursor).arg("MATCH").arg(pattern).arg(("COUNT", self.count));
        let mut replies = self.call(Request::of(&scan).push(&cmd("DBSIZE")))?;
        let (cursor, mut names): (u64, Vec<Vec<u8>>) = replies.take()?;
        names.retain(|name| !self.map.is_reserved(name));
        self.advance(cursor, replies.take()?, names.is_empty())?;
        names.retain(|name| self.window.is_new(name));
        Ok(Some(names))
    }

    /// Asks who the server is in the same request, and so on the same connection.
    fn call(&mut self, request: &mut Request) -> Result<Replies, Error> {
        let mut replies = self.map.route.call(request.push(cmd("INFO").arg("server")))?;
        let info: String = replies.take_last()?;
        let server =
            xxh3_64(info.lines().find(|line| line.starts_with("run_id:")).unwrap_or_default().as_bytes());
        if *self.server.get_or_insert(server) == server {
            Ok(replies)
        } else if self.is_foreign {
            let message = "the server has restarted since the scan began, or the scan's position is not one that \
                           it gave; scan again from the start";
            Err(Error::new(ErrorKind::Failed, message))
        } else {
            Err(Error::new(ErrorKind::Unavailable, "the server restarted during a scan; scan again"))
        }
    }

    fn advance(&mut self, cursor: u64, size: u64, page_is_empty: bool) -> Result<(), Error> {
        self.cursor = Some(cursor).filter(|cursor| *cursor != 0);
        let window = &mut self.window;
        window.largest_size = window.largest_size.max(size);
        if !page_is_empty && !window.older.is_empty() && window.largest_size / MAX_SHRINK > size {
            return Err(Error::new(
                ErrorKind::Failed,
                "nearly every key was removed during a scan; scan again",
            ));
        }
        Ok(())
    }
}

impl Window {
    fn is_new(&mut self, name: &[u8]) -> bool {
        if self.recent.len() == WINDOW {
            self.older = std::mem::take(&mut self.recent);
        }
        let hash = xxh3_128(name);
        self.recent.insert(hash) && !self.older.contains(&hash)
    }
}
