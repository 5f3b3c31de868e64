//! Writing one state through one lane.

use std::ops::ControlFlow;
use std::sync::Arc;

use crate::sink::CommitId;
use crate::store::{BackingMap, Changes, Fence, MapSpec, Record, Scan, Store, Write};
use crate::{Error, ErrorKind};

/// The most changes in one write when a whole state is filled or emptied.
const BULK: usize = 50_000;

/// A write that is being split ends at this size, since servers limit a transaction's bytes.
const WRITE_BYTES: usize = 16 << 20;

/// A lane's note. Its encoding is part of the stored format: the four numbers as big-endian `u64`s, then a 1 and the
/// undo record, or a 0.
#[derive(Debug)]
pub(crate) struct Note {
    pub log_id: u64,
    /// The last batch that the lane has begun to apply.
    pub commit: CommitId,
    /// The lane's sequence once it has all of that batch; 0 if the note is written only then.
    pub whole_at: u64,
    /// The changes that undo that batch.
    pub undo: Option<Changes>,
}

impl Note {
    pub(crate) fn encode(log_id: u64, commit: CommitId, whole_at: u64, undo: Option<&[Changes]>) -> Vec<u8> {
        let mut bytes = [log_id, commit.txid, commit.epoch, whole_at].map(u64::to_be_bytes).concat();
        bytes.push(u8::from(undo.is_some()));
        undo.into_iter().flatten().for_each(|undo| bytes.extend_from_slice(undo.as_bytes()));
        bytes
    }

    pub(crate) fn decode(mut bytes: Vec<u8>) -> Result<Self, Error> {
        let damaged = || Error::new(ErrorKind::Corrupt, "its note is damaged");
        let (&[id, txid, epoch, whole_at], &[has_undo]) = bytes.get(..33).ok_or_else(damaged)?.as_chunks()
        else {
            return Err(damaged());
        };
        let commit = CommitId::new(u64::from_be_bytes(txid), u64::from_be_bytes(epoch));
        let undo = (has_undo == 1).then(|| Changes::from_bytes(bytes.split_off(33))).transpose()?;
        Ok(Self { log_id: u64::from_be_bytes(id), commit, whole_at: u64::from_be_bytes(whole_at), undo })
    }
}

pub(crate) struct StateMap {
    pub spec: MapSpec,
    pub map: Arc<dyn BackingMap>,
    place: String,
    epoch: u64,
    /// By lane.
    sequences: Vec<u64>,
}

impl StateMap {
    pub(crate) fn open(store: &dyn Store, spec: &MapSpec, epoch: u64) -> Result<Self, Error> {
        let place = format!("state \"{}\" in {}", spec.name, store.location());
        let map = store.open(spec).map_err(|error| Error::from(error).at(&place))?;
        Ok(Self { spec: spec.clone(), map, place, epoch, sequences: Vec::new() })
    }

    /// Reads the note of each lane, by lane. Writes then follow on from what was read.
    pub(crate) fn read_notes(&mut self) -> Result<Vec<Option<Note>>, Error> {
        let mut notes = Vec::new();
        for lane in self.map.lanes().map_err(|error| self.blame(error))? {
            let index = lane.index as usize;
            notes.resize_with(notes.len().max(index + 1), || None);
            notes[index] = Some(Note::decode(lane.note).map_err(|error| self.blame(error))?);
            *self.sequence(lane.index) = lane.sequence;
        }
        Ok(notes)
    }

    /// Whether the lane, as last read, has taken every write of the batch that its note names.
    pub(crate) fn is_whole(&self, lane: usize, note: &Note) -> bool {
        self.sequences.get(lane).is_some_and(|&sequence| sequence >= note.whole_at)
    }

    pub(crate) fn raise_fence(&self, fence: Fence) -> Result<(), Error> {
        self.map.raise_fence(fence).map_err(|error| self.blame(error))
    }

    /// Applies a batch. The note, with its undo record, lands no later than the first value.
    pub(crate) fn apply(
        &mut self,
        lane: u32,
        log_id: u64,
        commit: CommitId,
        undo: Option<&[Changes]>,
        changes: &[Changes],
    ) -> Result<(), Error> {
        let lengths = self.write_lengths(changes);
        let writes = lengths.len().max(1);
        let note = Note::encode(log_id, commit, *self.sequence(lane) + writes as u64, undo);
        if writes == 1 {
            return self.write(lane, Some(&note), changes);
        }
        let mut note = Some(&note[..]);
        split(changes, &lengths, |part| self.write(lane, note.take(), part))
    }

    /// Undoes a batch. The note, and with it the undo record, is replaced only after the last value.
    pub(crate) fn undo(&mut self, lane: u32, note: &[u8], undo: Changes) -> Result<(), Error> {
        let undo = [undo];
        split(&undo, &self.write_lengths(&undo), |part| self.write(lane, None, part))?;
        self.write(lane, Some(note), &[])
    }

    /// Writes whatever `source` gives, a part at a time.
    pub(crate) fn fill(
        &mut self,
        source: impl FnOnce(&mut dyn FnMut(&[u8], Option<Record<'_>>) -> anyhow::Result<()>) -> anyhow::Result<()>,
    ) -> Result<(), Error> {
        let size = self.map.preferred_write_size().clamp(1, BULK);
        let mut part = [Changes::new()];
        source(&mut |key, record| {
            record.map_or(Ok(()), |record| self.map.check(key, record.value))?;
            part[0].push(key, record);
            if part[0].len() == size || part[0].as_bytes().len() >= WRITE_BYTES {
                self.write(0, None, &part)?;
                part[0].clear();
            }
            Ok(())
        })?;
        if part[0].is_empty() { Ok(()) } else { self.write(0, None, &part) }
    }

    /// Removes every key by fenced writes, which an older run cannot make.
    pub(crate) fn clear(&mut self) -> Result<(), Error> {
        let map = self.map.clone();
        self.fill(|put| map.scan(&Scan::all(), &mut |key, _| put(key, None).map(ControlFlow::Continue)))
    }

    /// Some key and its value, if there is one.
    #[allow(clippy::type_complexity)]
    pub(crate) fn sample(&self) -> Result<Option<(Vec<u8>, Vec<u8>)>, Error> {
        let mut sample = None;
        let scanned = self.map.scan(&Scan::all(), &mut |key, record| {
            sample = Some((key.to_vec(), record.value.to_vec()));
            Ok(ControlFlow::Break(()))
        });
        scanned.map(|()| sample).map_err(|error| self.blame(error))
    }

    pub(crate) fn write(&mut self, lane: u32, note: Option<&[u8]>, changes: &[Changes]) -> Result<(), Error> {
        let write = self.next_write(lane, changes);
        self.map
            .write(&note.map_or(write, |note| write.with_note(note)))
            .map_err(|error| self.blame(error))?;
        self.wrote(lane);
        Ok(())
    }

    pub(crate) fn next_write<'a>(&self, lane: u32, changes: &'a [Changes]) -> Write<'a> {
        Write::new(self.epoch, lane, self.sequences.get(lane as usize).copied().unwrap_or(0), changes)
    }

    pub(crate) fn wrote(&mut self, lane: u32) {
        *self.sequence(lane) += 1;
    }

    pub(crate) fn blame(&self, error: impl Into<Error>) -> Error {
        error.into().at(&self.place)
    }

    /// How many changes each write takes. A map with no preferred size gets them all in one.
    fn write_lengths(&self, changes: &[Changes]) -> Vec<usize> {
        let size = self.map.preferred_write_size().max(1);
        if size == usize::MAX {
            return vec![changes.iter().map(Changes::len).sum()];
        }
        let mut lengths = Vec::new();
        let mut bytes = 0;
        for (key, record) in changes.iter().flat_map(Changes::iter) {
            match lengths.last_mut() {
                Some(length) if *length < size && bytes < WRITE_BYTES => *length += 1,
                _ => {
                    lengths.push(1);
                    bytes = 0;
                }
            }
            bytes += key.len() + record.map_or(0, |it| it.value.len() + it.previous.map_or(0, <[u8]>::len));
        }
        lengths
    }

    fn sequence(&mut self, lane: u32) -> &mut u64 {
        self.sequences.resize(self.sequences.len().max(lane as usize + 1), 0);
        &mut self.sequences[lane as usize]
    }
}

fn split(
    changes: &[Changes],
    lengths: &[usize],
    mut write: impl FnMut(&[Changes]) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut all = changes.iter().flat_map(Changes::iter);
    let mut part = [Changes::new()];
    for &length in lengths.iter().filter(|length| **length > 0) {
        part[0].clear();
        all.by_ref().take(length).for_each(|(key, record)| part[0].push(key, record));
        write(&part)?;
    }
    Ok(())
}
