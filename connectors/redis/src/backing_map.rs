//! A map as the engine sees it.

use std::ops::ControlFlow;

use leister_core::remote::{check_size, chunks, scan_in_pages};
use leister_core::store::{BackingMap, Codec, Cursor, Fence, Lane, Record, Scan, Write};
use leister_core::{Error, ErrorKind};
use redis::cmd;

use crate::layout::{RedisLayout, Shape};
use crate::map::{KEYS_PER_COMMAND, RedisMap};
use crate::pool::Request;
use crate::scan::Pages;

const KEY_BYTES_PER_COMMAND: usize = 16 << 20;

/// An opaque entry holds two values, and a Redis string 512 MiB.
const MAX_VALUE: usize = 128 << 20;
const MAX_KEY: usize = 16 << 20;

impl RedisMap {
    fn read_lanes(&self) -> Result<Vec<Lane>, Error> {
        let read = |index| {
            let request = Request::of(cmd("HMGET").arg(self.names.lane(index)).arg(&["sequence", "note"]));
            let (sequence, note): (u64, Option<Vec<u8>>) = self.route.call(&request)?.take()?;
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
        scan: &Scan,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<()> {
        scan_in_pages(self, scan, visit)
    }

    fn scan_page(
        &self,
        _: &Scan,
        cursor: &mut Cursor,
        limit: usize,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if cursor.done {
            return Ok(());
        }
        let skip = self.key_prefix.as_ref().map_or(0, String::len);
        let mut pages = Pages::resume(self, cursor, limit)?;
        for (name, (stored, due)) in self.placed(pages.next_entries())?.unwrap_or_default() {
            let key = self.placed(self.shape.decode_key(&name[skip..]))?;
            visit(&key, self.placed(self.shape.decode(&name, &stored))?.with_due(due))?;
        }
        pages.suspend(cursor);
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
