//! One map in Redis: opening, deleting and reading it.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use redis::cmd;

use super::header::{self, Header};
use super::layout::Shape;
use super::names::Names;
use super::pool::{Pool, Request};
use super::scan::Pages;
use super::{RedisLayout, RedisStore};
use crate::store::remote::{check_name, check_size, chunks, config};
use crate::store::{BackingMap, Codec, Fence, Lane, MapSpec, Record, Scan, Write};
use crate::{Error, ErrorKind};

/// The server runs one command at a time, and this many keys keep it for a few milliseconds.
pub(super) const KEYS_PER_COMMAND: usize = 8192;
const KEY_BYTES_PER_COMMAND: usize = 16 << 20;

/// An opaque entry holds two values, and a Redis string 512 MiB.
const MAX_VALUE: usize = 128 << 20;
const MAX_KEY: usize = 16 << 20;

pub(super) struct RedisMap {
    pub pool: Arc<Pool>,
    pub spec: MapSpec,
    pub names: Names,
    pub shape: Shape,
    pub layout: RedisLayout,
    /// What comes before each key, if the entries are strings and not a hash.
    pub key_prefix: Option<String>,
    pub store_prefix: String,
    place: String,
    /// Once set, reads ask for due times straight away.
    saw_due_times: AtomicBool,
}

/// A stored value and its due time.
pub(super) type Entry = (Vec<u8>, Option<i64>);

impl RedisMap {
    fn new(store: &RedisStore, spec: &MapSpec) -> Result<Self, Error> {
        check_name(&spec.name)?;
        let shape = Shape::of(spec.role);
        Ok(Self {
            pool: store.pool.clone(),
            spec: spec.clone(),
            names: Names::new(&store.prefix, spec),
            shape,
            layout: store.layout,
            key_prefix: store.string_keys.get(&spec.name).filter(|_| shape != Shape::Log).cloned(),
            store_prefix: store.prefix.clone(),
            place: store.place(spec),
            saw_due_times: AtomicBool::new(false),
        })
    }

    pub fn open(store: &RedisStore, spec: &MapSpec) -> Result<Self, Error> {
        let mut map = Self::new(store, spec)?;
        map.check_key_prefix(store)?;
        let mut request = Request::of(cmd("INFO").arg("persistence"));
        header::ask_health(&map.names, &mut request);
        let mut replies = map.pool.call(&request)?;
        if replies.take::<String>()?.contains("aof_enabled:0") && !spec.read_only {
            tracing::warn!("{}: `appendonly` is off, so a restart of the server can lose commits", map.place);
        }
        match header::read_health(&map.names, &mut replies)?.header {
            Some(header) if spec.read_only => (map.shape, map.key_prefix) = (header.shape, header.key_prefix),
            Some(header) => map.check_header(&header)?,
            None => map.check_no_strings()?,
        }
        Ok(map)
    }

    /// Without a header, nothing under the map's names is Leister's to delete. So the header goes last.
    pub fn delete(store: &RedisStore, spec: &MapSpec) -> Result<(), Error> {
        let mut map = Self::new(store, spec)?;
        let Some(header) = map.header()? else { return Ok(()) };
        map.key_prefix = header.key_prefix;
        if map.key_prefix.is_some() {
            let mut pages = Pages::new(&map);
            while let Some(page) = pages.next_names()? {
                if !page.is_empty() {
                    map.pool.call(&Request::of(cmd("UNLINK").arg(page)))?;
                }
            }
        }
        let Names { entries, header, due, lanes, filled } = &map.names;
        let each_lane: Vec<_> = map.lane_numbers()?.into_iter().map(|index| map.names.lane(index)).collect();
        map.pool
            .call(&Request::of(cmd("UNLINK").arg(&[entries, header, due, lanes, filled]).arg(each_lane)))?;
        Ok(())
    }

    fn check_key_prefix(&self, store: &RedisStore) -> Result<(), Error> {
        let Some(own) = &self.key_prefix else { return Ok(()) };
        let others = store.string_keys.iter().filter(|(state, _)| **state != self.spec.name);
        let mut overlaps =
            others.map(|(_, other)| other).filter(|it| it.starts_with(own) || own.starts_with(*it));
        match overlaps.next().or(own.starts_with(&store.prefix).then_some(&store.prefix)) {
            Some(other) => Err(config(format_args!("its key prefix {own:?} overlaps {other:?}; change one"))),
            None => Ok(()),
        }
    }

    fn check_header(&self, header: &Header) -> Result<(), Error> {
        let message = if header.shape != self.shape {
            format!("it is stored as {}, not {}; keep the kind", header.shape.name(), self.shape.name())
        } else if header.key_prefix != self.key_prefix {
            match &header.key_prefix {
                Some(prefix) => format!("it is stored as strings; open it with `string_keys` and {prefix:?}"),
                None => "it is stored as a hash; open it without `string_keys`".to_owned(),
            }
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Mismatch, message))
    }

    /// A new state must not take over the strings of another program.
    fn check_no_strings(&self) -> Result<(), Error> {
        let Some(prefix) = &self.key_prefix else { return Ok(()) };
        let mut pages = Pages::new(self);
        while let Some(page) = pages.next_names()? {
            if !page.is_empty() && self.header()?.is_none() {
                let message =
                    format!("keys that start with {prefix:?} exist already; choose another key prefix");
                return Err(Error::new(ErrorKind::Mismatch, message));
            }
        }
        Ok(())
    }

    fn header(&self) -> Result<Option<Header>, Error> {
        Header::read(&mut self.pool.call(&Request::of(&Header::ask(&self.names)))?)
    }

    fn lane_numbers(&self) -> Result<Vec<u32>, Error> {
        self.pool.call(&Request::of(cmd("SMEMBERS").arg(&self.names.lanes)))?.take()
    }

    /// Sets `name` to the field or Redis key that holds `key`.
    pub fn name_of(&self, key: &[u8], name: &mut Vec<u8>) {
        name.clear();
        name.extend_from_slice(self.key_prefix.as_deref().unwrap_or_default().as_bytes());
        self.shape.encode_key(key, name);
    }

    /// Whether a string of this name would be among the store's own keys.
    pub fn is_reserved(&self, name: &[u8]) -> bool {
        self.key_prefix.is_some() && name.starts_with(self.store_prefix.as_bytes())
    }

    pub fn check_reserved(&self, name: &[u8]) -> Result<(), Error> {
        if !self.is_reserved(name) {
            return Ok(());
        }
        let message =
            format!("a key starts with the store's own prefix {:?}; use a key prefix", self.store_prefix);
        Err(Error::new(ErrorKind::Input, message))
    }

    /// The entries under these names, of which there is at least one.
    pub fn fetch(&self, names: &[Vec<u8>]) -> Result<Vec<Option<Entry>>, Error> {
        let values = match self.key_prefix {
            Some(_) => cmd("MGET").arg(names).take(),
            None => cmd("HMGET").arg(&self.names.entries).arg(names).take(),
        };
        if !self.saw_due_times.load(Ordering::Relaxed) {
            // No `MULTI` here, since a server that is out of memory refuses it.
            let any_due = cmd("EXISTS").arg(&self.names.due).take();
            let mut replies = self.pool.call(Request::of(&any_due).push(&values).push(&any_due))?;
            let before: bool = replies.take()?;
            let values: Vec<Option<Vec<u8>>> = replies.take()?;
            let after: bool = replies.take()?;
            if !before && !after {
                return Ok(values.into_iter().map(|value| Some((value?, None))).collect());
            }
            self.saw_due_times.store(true, Ordering::Relaxed);
        }
        let mut request = Request::of(&cmd("MULTI"));
        request.push(&values).push(cmd("HMGET").arg(&self.names.due).arg(names)).push(&cmd("EXEC"));
        let (values, due): (Vec<Option<Vec<u8>>>, Vec<Option<i64>>) =
            self.pool.call(&request)?.take_last()?;
        Ok(values.into_iter().zip(due).map(|(value, due)| Some((value?, due))).collect())
    }

    fn read_lanes(&self) -> Result<Vec<Lane>, Error> {
        let read = |index| {
            let request = Request::of(cmd("HMGET").arg(self.names.lane(index)).arg(&["sequence", "note"]));
            let (sequence, note): (u64, Option<Vec<u8>>) = self.pool.call(&request)?.take()?;
            Ok(Lane::new(index, sequence, note.unwrap_or_default()))
        };
        self.lane_numbers()?.into_iter().map(read).collect()
    }

    /// The engine says where a write failed, but not which store a read went to.
    fn placed<T>(&self, result: Result<T, Error>) -> anyhow::Result<T> {
        Ok(result.map_err(|error| error.at(&self.place))?)
    }
}

impl BackingMap for RedisMap {
    fn codec(&self) -> Codec {
        Codec::Json
    }

    fn get(
        &self,
        keys: &[&[u8]],
        found: &mut dyn FnMut(usize, Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut names = Vec::new();
        let mut first = 0;
        for keys in chunks(keys, KEYS_PER_COMMAND, KEY_BYTES_PER_COMMAND, |key| key.len()) {
            names.resize(keys.len(), Vec::new());
            keys.iter().zip(&mut names).for_each(|(key, name)| self.name_of(key, name));
            for (index, (name, entry)) in names.iter().zip(self.placed(self.fetch(&names))?).enumerate() {
                if let Some((stored, due)) = entry.filter(|_| !self.is_reserved(name)) {
                    let record = self.placed(self.shape.decode(name, &stored))?;
                    found(first + index, record.with_due(due))?;
                }
            }
            first += keys.len();
        }
        Ok(())
    }

    fn scan(
        &self,
        _: &Scan,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<()> {
        let skip = self.key_prefix.as_ref().map_or(0, String::len);
        let mut pages = Pages::new(self);
        while let Some(page) = self.placed(pages.next_entries())? {
            for (name, (stored, due)) in page {
                let key = self.placed(self.shape.decode_key(&name[skip..]))?;
                if visit(&key, self.placed(self.shape.decode(&name, &stored))?.with_due(due))?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn fence(&self) -> anyhow::Result<Fence> {
        Ok(self.placed(self.header())?.map(|header| header.fence).unwrap_or_default())
    }

    fn raise_fence(&self, fence: Fence) -> anyhow::Result<()> {
        Ok(self.set_fence(fence)?)
    }

    fn lanes(&self) -> anyhow::Result<Vec<Lane>> {
        Ok(self.read_lanes()?)
    }

    fn write(&self, write: &Write<'_>) -> anyhow::Result<()> {
        Ok(self.apply(write)?)
    }

    fn check(&self, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        self.placed(check_size("key", key.len(), MAX_KEY).and(check_size("value", value.len(), MAX_VALUE)))?;
        if self.shape != Shape::Log && self.layout == RedisLayout::Storm && value == b"null" {
            let message =
                "a value encodes as null, which Storm's layout reads as absent; use `RedisLayout::Tagged`";
            return self.placed(Err(Error::new(ErrorKind::Input, message)));
        }
        if self.key_prefix.is_some() {
            let mut name = Vec::new();
            self.name_of(key, &mut name);
            self.placed(self.check_reserved(&name))?;
        }
        Ok(())
    }

    fn preferred_write_size(&self) -> usize {
        KEYS_PER_COMMAND
    }
}
