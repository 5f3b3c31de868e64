//! Turning what a batch changed into bytes for the committer.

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
    scratch: Vec<u8>,
}

impl<K: Key, V: Value> Shard<K, V> {
    /// Encodes some more of the open batch's changes, and shows each to `changed`. A key that the store would refuse
    /// is put back as it was, and shown to `refused`. At the end it gives the report.
    pub(crate) fn seal(
        &mut self,
        state: StateId,
        watched: bool,
        sealer: &mut Sealer,
        mut changed: impl FnMut(&K, Option<&V>),
        mut refused: impl FnMut(&K, anyhow::Error),
    ) -> Result<Option<StateReport>, Error> {
        let count = self.layers.back().filter(|_| self.open).map_or(0, |layer| layer.places.len());
        if sealer.next < count && sealer.lists.last().is_none_or(|list| list.as_bytes().len() >= LIST_BYTES) {
            sealer.lists.push(Changes::new());
        }
        let (newest, end) = (self.layers.len().wrapping_sub(1), count.min(sealer.next + CHUNK));
        let codec = self.binding.map.as_ref().map(|map| map.codec());
        for turn in sealer.next..end {
            if turn % WARMED == 0 {
                self.warm(
                    self.layers[newest].places[turn..].iter().take(WARMED).map(|&place| place as usize),
                );
            }
            let place = self.layers[newest].places[turn] as usize;
            let (was, is) =
                (self.layers[newest].replaced[turn].value.is_some(), self.latest(place).is_some());
            if !was && !is {
                continue;
            }
            if let Some(Err(cause)) = codec.map(|codec| self.encode(codec, turn, place, sealer)) {
                self.entries[place].version = self.layers[newest].replaced[turn].clone();
                self.book(place);
                refused(self.key(place), cause);
                continue;
            }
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
        self.trim();
        let Sealer { lists: changes, undo, for_subscribers, keys_added, .. } = std::mem::take(sealer);
        Ok(Some(StateReport { state, changes, undo, for_subscribers, keys_added, cache_bytes: self.bytes() }))
    }

    #[inline]
    fn encode(&mut self, codec: Codec, turn: usize, place: usize, sealer: &mut Sealer) -> anyhow::Result<()> {
        let (entry, before) = (&self.entries[place], &self.layers[self.layers.len() - 1].replaced[turn]);
        debug_assert_ne!(entry.version.prior, NO_PRIOR);
        let bytes = &mut sealer.scratch;
        bytes.clear();
        codec.encode(&entry.key, bytes)?;
        let key_end = bytes.len();
        if let Some(value) = &entry.version.value {
            self.format.encode(codec, value, bytes)?;
        }
        let value_end = bytes.len();
        // JSON has null for a float that is not finite, which would commit and never be read again.
        if codec == Codec::Json && bytes[key_end..].windows(4).any(|word| word == b"null") {
            let read_back = self.format.decode(codec, &bytes[key_end..]);
            read_back
                .map_err(|cause| cause.context("its value has no JSON, as NaN or an infinity has none"))?;
        }
        let undone = before.value.as_ref().filter(|_| self.binding.undo);
        if let Some(value) = undone {
            self.format.encode(codec, value, bytes)?;
        }

        let (key, value) =
            (&bytes[..key_end], entry.version.value.as_ref().map(|_| &bytes[key_end..value_end]));
        let previous = undone.map(|_| &bytes[value_end..]);
        if let (Some(map), Some(value)) = (&self.binding.map, value) {
            map.check(key, value)?;
        }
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
