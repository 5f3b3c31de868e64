//! Turning what a batch changed into bytes for the committer.

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::cache::{AnyShard, WARMED};
use super::due::DueEdits;
use super::table::{At, Table};
use crate::Error;
use crate::encoding::WideIntegers;
use crate::ids::StateId;
use crate::store::{Changes, Codec, Record};
use crate::tuples::CHUNK;

/// Changes are handed over in lists of about this size, so that no buffer is copied as it grows.
const LIST_BYTES: usize = 1 << 20;

/// What one worker changed in one state.
#[derive(Default, Serialize, Deserialize)]
pub struct StateReport {
    pub state: StateId,
    /// It is about the state's time index.
    pub is_index: bool,
    #[serde(skip)]
    pub changes: Vec<Changes>,
    /// What puts every changed key back, if the state keeps an undo record.
    #[serde(skip)]
    pub undo: Changes,
    /// If the state is watched: each key with a list of one value or none, in MessagePack, one after another.
    #[serde(with = "serde_bytes")]
    pub for_subscribers: Vec<u8>,
    pub keys_added: i64,
    pub cache_bytes: usize,
    /// The memory that the changes take until they commit.
    pub changed_bytes: usize,
    /// In its keys, and in its values.
    pub wide: [WideIntegers; 2],
}

/// Where a seal has got to.
#[derive(Default)]
pub(crate) struct Sealer {
    next: usize,
    report: StateReport,
    /// For the caller to take.
    pub due_edits: DueEdits,
}

impl Sealer {
    /// Adds keys that were sealed before to the next report.
    #[cfg(feature = "views")]
    pub(crate) fn count_keys(&mut self, keys: i64) {
        self.report.keys_added += keys;
    }
}

impl AnyShard {
    /// Encodes some more of the open batch's changes, and shows the place of each to `changed`. A key that the store
    /// would refuse is taken back, and shown to `refused`. At the end it gives the report.
    pub(crate) fn seal(
        &mut self,
        state: StateId,
        watched: bool,
        sealer: &mut Sealer,
        changed: &mut dyn FnMut(&dyn Table, usize),
        refused: &mut dyn FnMut(&dyn Table, usize, anyhow::Error),
    ) -> Result<Option<StateReport>, Error> {
        let count = self.changed().len();
        let report = &mut sealer.report;
        if sealer.next < count && report.changes.last().is_none_or(|list| list.as_bytes().len() >= LIST_BYTES)
        {
            report.changes.push(Changes::new());
        }
        let newest = self.layers.len().wrapping_sub(1);
        let end = count.min(sealer.next + CHUNK);
        let codec = self.binding.map.as_ref().map(|map| map.codec());
        for index in sealer.next..end {
            if index % WARMED == 0 {
                let next = self.layers[newest].places[index..].iter().take(WARMED);
                std::hint::black_box(
                    next.fold(0, |all, &place| all ^ self.table.version(place as usize).txid),
                );
            }
            let place = self.layers[newest].places[index] as usize;
            let unindexed = std::mem::take(&mut self.table.version_mut(place).unindexed);
            if self.seal_change(index, codec, report, refused) {
                if watched {
                    self.encode_for_subscribers(place, &mut report.for_subscribers)?;
                }
                changed(&self.table, place);
            }
            if self.keeps_due_times {
                let old = self.layers[newest].replaced[index].due;
                self.note_due_change(place, old, unindexed, &mut sealer.due_edits);
            }
        }
        sealer.next = end;
        if end < count {
            return Ok(None);
        }
        let encoded: usize = report.changes.iter().map(|list| list.as_bytes().len()).sum();
        let changed_bytes = if codec.is_some() { self.changed_bytes() + encoded } else { 0 };
        self.open = false;
        self.batch_goes_first = false;
        sealer.next = 0;
        self.savepoints.iter_mut().for_each(|savepoints| savepoints.clear());
        self.table.clear_saved();
        self.trim();
        let wide = self.round_trips.each_ref().map(|checked| checked.wide);
        Ok(Some(StateReport {
            state,
            cache_bytes: self.bytes(),
            changed_bytes,
            wide,
            ..std::mem::take(report)
        }))
    }

    /// Encodes the change at this index of the open layer. Returns whether it stands.
    fn seal_change(
        &mut self,
        index: usize,
        codec: Option<Codec>,
        report: &mut StateReport,
        refused: &mut dyn FnMut(&dyn Table, usize, anyhow::Error),
    ) -> bool {
        let newest = self.layers.len() - 1;
        let place = self.layers[newest].places[index] as usize;
        let was = self.table.has_value(At::Replaced(newest, index));
        let mut is = self.has_value(place);
        if !was && !is {
            // A key that came and went leaves no version, so it need not wait in the cache for the commit.
            *self.table.version_mut(place) = self.layers[newest].replaced[index];
            return false;
        }
        if let Some(Err(cause)) = codec.map(|codec| self.encode(codec, index, was, report)) {
            let saved = self.restore_savepoint(place)
                && (was || self.has_value(place))
                && codec.is_some_and(|codec| self.encode(codec, index, was, report).is_ok());
            if !saved {
                self.table.restore(place, Some(At::Replaced(newest, index)));
                *self.table.version_mut(place) = self.layers[newest].replaced[index];
            }
            refused(&self.table, place, cause);
            if !saved {
                return false;
            }
            is = self.has_value(place);
        }
        if was != is {
            if self.table.page_of(place).is_none_or(|page| page.is_root) {
                report.keys_added += if is { 1 } else { -1 };
            }
            self.vacant = (self.vacant + usize::from(was)).saturating_sub(usize::from(is));
        }
        true
    }

    fn encode_for_subscribers(&self, place: usize, out: &mut Vec<u8>) -> anyhow::Result<()> {
        const LIST: u8 = 0x90;
        let value = self.table.plain_value(place);
        out.push(LIST | 2);
        self.table.key(place).encode(Codec::MessagePack, out)?;
        out.push(LIST | u8::from(value.is_some()));
        value.map_or(Ok(()), |value| value.encode(Codec::MessagePack, out))
    }

    /// Encodes the key and then any value into `scratch`. Gives the key's length, and whether there is a value. It
    /// refuses what the store would not take, or not give back.
    pub(super) fn encode_record(&mut self, place: usize, is_new: bool) -> anyhow::Result<(usize, bool)> {
        let Some(map) = &self.binding.map else { return Ok((0, false)) };
        let codec = map.codec();
        let bytes = &mut self.scratch;
        bytes.clear();
        self.table.key(place).encode_as_key(codec, bytes)?;
        let key_end = bytes.len();
        if !self.table.encode_value(At::Entry(place), codec, bytes)? {
            return Ok((key_end, false));
        }

        let (key, value) = bytes.split_at(key_end);
        let [keys, values] = &mut self.round_trips;
        map.check(key, value)?;
        if self.table.page_of(place).is_some() {
            return Ok((key_end, true));
        }
        if is_new {
            self.table.check_key(place, codec, key, keys).context("the key cannot be stored")?;
        }
        self.table.check_value(place, codec, value, values).context("its value cannot be stored")?;
        Ok((key_end, true))
    }

    /// Adds the change at this index of the open layer to the report.
    fn encode(
        &mut self,
        codec: Codec,
        index: usize,
        was: bool,
        report: &mut StateReport,
    ) -> anyhow::Result<()> {
        let newest = self.layers.len() - 1;
        let place = self.layers[newest].places[index] as usize;
        let (key_end, is) = self.encode_record(place, !was)?;
        let bytes = &mut self.scratch;
        let value_end = bytes.len();
        let undone =
            self.binding.undo && self.table.encode_value(At::Replaced(newest, index), codec, bytes)?;

        let key = &bytes[..key_end];
        let previous = undone.then(|| &bytes[value_end..]);
        let version = self.table.version(place);
        let record = Record::new(version.txid, &bytes[key_end..value_end]).with_due(version.due.get());
        if let Some(list) = report.changes.last_mut() {
            list.push(key, is.then_some(record.with_previous(previous)));
        }
        if self.binding.undo {
            let before = self.layers[newest].replaced[index];
            report
                .undo
                .push(key, previous.map(|value| Record::new(before.txid, value).with_due(before.due.get())));
        }
        self.note_size(value_end);
        Ok(())
    }
}
