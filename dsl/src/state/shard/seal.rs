//! Turning what a batch changed into bytes for the committer.

use anyhow::Context;

use super::{NO_PRIOR, Shard, WARMED};
use crate::exec::{CHUNK, StateReport};
use crate::plan::StateId;
use crate::store::{Changes, Codec, Record};
use crate::{Error, Key, Value};

/// Changes are handed over in lists of about this size, so that no buffer is copied as it grows.
const LIST_BYTES: usize = 1 << 20;

/// Where a seal has got to.
#[derive(Default)]
pub(crate) struct Sealer {
    next: usize,
    lists: Vec<Changes>,
    undo: Changes,
    for_subscribers: Vec<u8>,
    keys_added: i64,
}

impl<K: Key, V: Value> Shard<K, V> {
    /// Encodes some more of the open batch's changes, and shows each to `changed`. A key that the store would refuse
    /// is taken back, and shown to `refused` with the value that it is left with. At the end it gives the report.
    pub(crate) fn seal(
        &mut self,
        state: StateId,
        watched: bool,
        sealer: &mut Sealer,
        mut changed: impl FnMut(&K, Option<&V>),
        mut refused: impl FnMut(&K, Option<&V>, anyhow::Error),
    ) -> Result<Option<StateReport>, Error> {
        let count = self.layers.back().filter(|_| self.open).map_or(0, |layer| layer.places.len());
        if sealer.next < count && sealer.lists.last().is_none_or(|list| list.as_bytes().len() >= LIST_BYTES) {
            sealer.lists.push(Changes::new());
        }
        let newest = self.layers.len().wrapping_sub(1);
        let end = count.min(sealer.next + CHUNK);
        let codec = self.binding.map.as_ref().map(|map| map.codec());
        for turn in sealer.next..end {
            if turn % WARMED == 0 {
                self.warm(
                    self.layers[newest].places[turn..].iter().take(WARMED).map(|&place| place as usize),
                );
            }
            let place = self.layers[newest].places[turn] as usize;
            let was = self.layers[newest].replaced[turn].value.is_some();
            if !was && self.latest(place).is_none() {
                continue;
            }
            if let Some(Err(cause)) = codec.map(|codec| self.encode(codec, turn, place, sealer)) {
                let saved = self.restore_savepoint(place)
                    && (was || self.latest(place).is_some())
                    && codec.is_some_and(|codec| self.encode(codec, turn, place, sealer).is_ok());
                if !saved {
                    let before = self.layers[newest].replaced[turn].clone();
                    let undone = std::mem::replace(&mut self.entries[place].version, before);
                    self.reschedule(place, undone.due);
                }
                refused(self.key(place), self.latest(place), cause);
                if !saved {
                    continue;
                }
            }
            let is = self.latest(place).is_some();
            sealer.keys_added += i64::from(is) - i64::from(was);
            self.vacant = (self.vacant + usize::from(was)).saturating_sub(usize::from(is));
            if watched {
                Codec::MessagePack.encode(
                    &(self.key(place), self.entries[place].version.value.as_slice()),
                    &mut sealer.for_subscribers,
                )?;
            }
            changed(self.key(place), self.latest(place));
        }
        sealer.next = end;
        if end < count {
            return Ok(None);
        }
        self.open = false;
        self.savepoints.iter_mut().for_each(|savepoints| savepoints.clear());
        self.trim();
        let Sealer { lists: changes, undo, for_subscribers, keys_added, .. } = std::mem::take(sealer);
        let cache_bytes = self.bytes();
        let wide = self.round_trips.each_ref().map(|checked| checked.wide);
        Ok(Some(StateReport { state, changes, undo, for_subscribers, keys_added, cache_bytes, wide }))
    }

    /// Encodes the key and then the value into `scratch`, and gives the key's length. It refuses what the store would
    /// not take, or not give back.
    #[inline]
    pub(super) fn encode_record(&mut self, place: usize, is_new: bool) -> anyhow::Result<usize> {
        let Some(map) = &self.binding.map else { return Ok(0) };
        let entry = &self.entries[place];
        let codec = map.codec();
        let bytes = &mut self.scratch;
        bytes.clear();
        crate::encoding::encode_key(codec, &entry.key, bytes)?;
        let key_end = bytes.len();
        let Some(value) = &entry.version.value else { return Ok(key_end) };
        self.format.encode(codec, value, bytes)?;

        let (key_bytes, value_bytes) = bytes.split_at(key_end);
        let [keys, values] = &mut self.round_trips;
        map.check(key_bytes, value_bytes)?;
        if is_new {
            keys.check_key(codec, &entry.key, key_bytes).context("the key cannot be stored")?;
        }
        let read_back = || self.format.decode(codec, value_bytes);
        values.check(codec, value, read_back).context("its value cannot be stored")?;
        Ok(key_end)
    }

    #[inline]
    fn encode(&mut self, codec: Codec, turn: usize, place: usize, sealer: &mut Sealer) -> anyhow::Result<()> {
        let newest = self.layers.len() - 1;
        let key_end = self.encode_record(place, self.layers[newest].replaced[turn].value.is_none())?;
        let entry = &self.entries[place];
        let before = &self.layers[newest].replaced[turn];
        debug_assert_ne!(entry.version.prior, NO_PRIOR);
        let bytes = &mut self.scratch;
        let value_end = bytes.len();
        let undone = before.value.as_ref().filter(|_| self.binding.undo);
        if let Some(value) = undone {
            self.format.encode(codec, value, bytes)?;
        }

        let key = &bytes[..key_end];
        let value = entry.version.value.as_ref().map(|_| &bytes[key_end..value_end]);
        let previous = undone.map(|_| &bytes[value_end..]);
        let record = |value| Record::new(entry.version.txid, value).with_due(entry.version.due.get());
        if let Some(list) = sealer.lists.last_mut() {
            list.push(key, value.map(|value| record(value).with_previous(previous)));
        }
        if self.binding.undo {
            sealer
                .undo
                .push(key, previous.map(|value| Record::new(before.txid, value).with_due(before.due.get())));
        }
        self.note_size(value_end);
        Ok(())
    }
}
