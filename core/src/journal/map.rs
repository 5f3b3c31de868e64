use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::rows::{decode_key, encode_key, part_key, row_key};
use super::table::{PART, Table};
use crate::remote::{SCAN_PAGE, bad_position, check_size, check_writable, describe, scan_in_pages};
use crate::store::{BackingMap, Changes, Codec, Cursor, Fence, Lane, Record, Role, Scan, Write};
use crate::{Error, ErrorKind};

const KEYS_PER_READ: usize = 16_384;

/// Starts a scan's position, so that the one after an empty key is not the start.
const AFTER: char = '>';

/// The [`BackingMap`] on a [`Table`].
#[derive(Debug)]
pub struct Journaled<T>(pub T);

/// By key, the one change that a journal has for it.
#[derive(Default)]
struct Overlay(BTreeMap<String, Changes>);

impl<T: Table> Journaled<T> {
    /// What a write changes in the table: each row once, in the order of their keys.
    pub fn rows(&self, write: &Write<'_>) -> Result<Changes, Error> {
        check_writable(self.0.spec())?;
        let mut last = Vec::new();
        for (key, record) in write.iter() {
            let key = encode_key(self.role(), key)?;
            // Removing a key that could never be stored changes nothing.
            if record.is_some() || key.len() <= T::MAX_KEY {
                last.push((key, record));
            }
        }
        last.reverse();
        last.sort_by(|a, b| a.0.cmp(&b.0));
        last.dedup_by(|a, b| a.0 == b.0);
        if self.role() == Role::Log {
            last = self.cut_into_parts(&last)?;
        }
        let mut rows = Changes::new();
        for (key, record) in last {
            check_size("key", key.len(), T::MAX_KEY)?;
            check_size("value", record.map_or(0, |record| record.value.len()), T::MAX_VALUE)?;
            rows.push(key.as_bytes(), record);
        }
        Ok(rows)
    }

    fn cut_into_parts<'a>(
        &self,
        entries: &[(String, Option<Record<'a>>)],
    ) -> Result<Vec<(String, Option<Record<'a>>)>, Error> {
        let mut rows = BTreeMap::new();
        let keys: Vec<_> = entries.iter().map(|(key, _)| key.as_str()).collect();
        for keys in keys.chunks(KEYS_PER_READ) {
            for (key, old) in self.0.get(keys)?.iter() {
                let key = row_key(key)?;
                rows.extend((0..old.map_or(0, |old| old.txid)).map(|part| (part_key(key, part), None)));
            }
        }
        for (key, record) in entries {
            rows.insert(key.clone(), None);
            let Some(Record { value, .. }) = *record else { continue };
            let parts = value.len().div_ceil(PART).max(1) as u64;
            for (part, bytes) in (0..parts).zip(value.chunks(PART).chain([&[][..]])) {
                rows.insert(part_key(key, part), Some(Record::new(parts, bytes)));
            }
        }
        Ok(rows.into_iter().collect())
    }

    fn role(&self) -> Role {
        self.0.spec().role
    }

    /// The engine says where a write failed, but not which store a read went to.
    fn placed<R>(&self, result: Result<R, Error>) -> Result<R, Error> {
        result.map_err(|error| error.at(format_args!("{} in {}", describe(self.0.spec()), self.0.location())))
    }

    /// A run that writes has raised the fence, and so has applied what others left.
    fn overlay(&self) -> Result<Overlay, Error> {
        let mut overlay = Overlay::default();
        if self.0.spec().read_only {
            for (key, record) in self.placed(self.0.journals())?.iter().flat_map(Changes::iter) {
                let mut change = Changes::new();
                change.push(key, record);
                overlay.0.insert(row_key(key)?.to_owned(), change);
            }
        }
        Ok(overlay)
    }

    fn read(&self, overlay: &Overlay, keys: &[&str]) -> Result<Changes, Error> {
        let stored = keys.iter().filter(|key| key.len() <= T::MAX_KEY && !overlay.0.contains_key(**key));
        let mut rows = self.placed(self.0.get(&stored.copied().collect::<Vec<_>>()))?;
        for (key, record) in keys.iter().filter_map(|key| overlay.0.get(*key)).flat_map(Changes::iter) {
            rows.push(key, record);
        }
        Ok(rows)
    }

    /// Gives `visit` the entry that starts with this row.
    fn whole(
        &self,
        overlay: &Overlay,
        key: &str,
        first: Record<'_>,
        visit: impl FnOnce(Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if self.role() != Role::Log {
            return visit(first);
        }
        let mut value = first.value.to_vec();
        for part in 1..first.txid {
            let rows = self.read(overlay, &[&part_key(key, part)])?;
            let Some((_, Some(record))) = rows.iter().next() else {
                let message = format!("the entry `{key}` lacks a part; it is being replaced, or is damaged");
                return Ok(self.placed(Err(Error::new(ErrorKind::Failed, message)))?);
            };
            value.extend_from_slice(record.value);
        }
        visit(Record::new(0, &value))
    }
}

impl<T: Table> BackingMap for Journaled<T> {
    fn codec(&self) -> Codec {
        Codec::Json
    }

    fn get(
        &self,
        keys: &[&[u8]],
        found: &mut dyn FnMut(usize, Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let overlay = self.overlay()?;
        let wanted = keys.iter().enumerate().map(|(index, key)| Ok((encode_key(self.role(), key)?, index)));
        let mut wanted = wanted.collect::<Result<Vec<_>, Error>>()?;
        wanted.sort_unstable();
        for wanted in wanted.chunks(KEYS_PER_READ) {
            let mut keys: Vec<_> = wanted.iter().map(|(key, _)| key.as_str()).collect();
            keys.dedup();
            for (key, record) in self.read(&overlay, &keys)?.iter() {
                let (key, Some(record)) = (row_key(key)?, record) else { continue };
                let from = &wanted[wanted.partition_point(|(other, _)| other.as_str() < key)..];
                for (_, index) in from.iter().take_while(|(other, _)| other == key) {
                    self.whole(&overlay, key, record, |record| found(*index, record))?;
                }
            }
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

    /// The keys of a journal come last. The cursor keeps the journal, which may be applied in the meantime.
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
        let after = match str::from_utf8(&cursor.position).map(|text| text.strip_prefix(AFTER)) {
            _ if cursor.position.is_empty() => None,
            Ok(Some(key)) if key.len() <= T::MAX_KEY => Some(key),
            _ => return Err(bad_position().into()),
        };
        let overlay = match cursor.memory.take().and_then(|memory| memory.downcast().ok()) {
            Some(overlay) => overlay,
            None => Box::new(self.overlay()?),
        };
        let page = self.placed(self.0.page(after, limit.clamp(1, SCAN_PAGE)))?;
        let is_current = |key| row_key(key).map_or(true, |key| !overlay.0.contains_key(key));
        let journaled = overlay.0.values().take_while(|_| page.next.is_none()).flat_map(Changes::iter);
        for (key, record) in page.rows.iter().filter(|(key, _)| is_current(key)).chain(journaled) {
            let text = row_key(key)?;
            if let (Some(key), Some(record)) = (self.placed(decode_key(self.role(), text))?, record) {
                self.whole(&overlay, text, record, |record| visit(&key, record))?;
            }
        }
        match &page.next {
            Some(key) => cursor.position = format!("{AFTER}{key}").into_bytes(),
            None => cursor.done = true,
        }
        cursor.memory = Some(overlay);
        Ok(())
    }

    fn fence(&self) -> anyhow::Result<Fence> {
        Ok(self.placed(self.0.fence())?)
    }

    fn raise_fence(&self, fence: Fence) -> anyhow::Result<()> {
        check_writable(self.0.spec())?;
        Ok(self.0.raise_fence(fence)?)
    }

    fn lanes(&self) -> anyhow::Result<Vec<Lane>> {
        let mut last_seen = None;
        loop {
            let stored = self.0.lanes()?;
            let writes: u64 = stored.iter().map(|(_, sequence, _)| sequence).sum();
            let lanes =
                stored.into_iter().map(|(index, sequence, note)| Some(Lane::new(index, sequence, note?)));
            if let Some(lanes) = lanes.collect() {
                return Ok(lanes);
            }
            // Only a later write deletes a note.
            if last_seen.replace(writes) == Some(writes) {
                return Ok(self.placed(Err(Error::new(ErrorKind::Corrupt, "a lane's note is gone")))?);
            }
        }
    }

    fn write(&self, write: &Write<'_>) -> anyhow::Result<()> {
        Ok(self.0.write(&Write { changes: &[self.rows(write)?], ..*write })?)
    }

    fn check(&self, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        let key = check_size("key", key.len(), T::MAX_KEY - "json:".len());
        let value_limit = if self.role() == Role::Log { usize::MAX } else { T::MAX_VALUE };
        Ok(self.placed(key.and(check_size("value", value.len(), value_limit)))?)
    }

    fn disk_bytes(&self) -> anyhow::Result<Option<u64>> {
        Ok(self.placed(self.0.disk_bytes())?)
    }

    fn preferred_write_size(&self) -> usize {
        T::WRITE_SIZE
    }
}
