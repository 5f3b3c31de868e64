//! The sink's own record, as numbered notes. Only one writer can create the next, which is what fences older runs.

use leister_core::remote::check_format;
use leister_core::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

use super::calls::retry;
use super::layout::{Layout, file_name, leading_number};
use super::ledger::Ledger;
use crate::storage::Object;

const FORMAT: i64 = 1;

/// How often to look again when another writer gets in between.
pub(super) const RACES: usize = 20;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Note {
    format: i64,
    /// The attempt that wrote it.
    pub log_id: u64,
    pub epoch: u64,
    pub ledger: Ledger,
    /// The next one has a higher number.
    #[serde(skip)]
    pub number: u64,
}

#[derive(Deserialize)]
struct Versioned {
    format: i64,
}

impl Note {
    /// What would follow the note of this number.
    pub fn after(number: u64, log_id: u64, epoch: u64, ledger: Ledger) -> Self {
        Self { format: FORMAT, log_id, epoch, ledger, number }
    }

    pub fn latest(layout: &Layout) -> Result<Option<Self>, Error> {
        for _ in 0..RACES {
            let listed = layout.list(&layout.notes())?;
            let Some((number, object)) = highest(&listed) else { return Ok(None) };
            let Some(bytes) = read(layout, object)? else { continue };
            let damaged = |_| layout.damaged(&object.key);
            let Versioned { format } = serde_json::from_slice(&bytes).map_err(damaged)?;
            check_format(format, FORMAT).map_err(|error| error.at(&object.key))?;
            return Ok(Some(Self { number, ..serde_json::from_slice(&bytes).map_err(damaged)? }));
        }
        Err(contested(layout))
    }

    /// Writes it under the next number. Returns `false` if another writer has got that far.
    pub fn write(&mut self, layout: &Layout) -> Result<bool, Error> {
        let number = self.number + 1;
        let key = format!("{}{number:020}", layout.notes());
        let bytes = serde_json::to_vec(self).map_err(|cause| Error::new(ErrorKind::Failed, cause))?;
        let is_new = retry(|| layout.storage.create(&key, bytes.clone()))?;
        // The number may have been free only because its note is long deleted.
        let listed = layout.list(&layout.notes())?;
        let Some((_, object)) = highest(&listed).filter(|&(highest, _)| highest == number) else {
            return Ok(false);
        };
        // A request that was repeated can have lost to itself.
        if !is_new && read(layout, object)? != Some(bytes) {
            return Ok(false);
        }
        self.number = number;
        let older = listed.into_iter().map(|object| object.key);
        layout.delete(
            &older.filter(|key| leading_number(key).is_some_and(|own| own < number)).collect::<Vec<_>>(),
        )?;
        Ok(true)
    }
}

fn highest(listed: &[Object]) -> Option<(u64, &Object)> {
    let numbered = listed.iter().filter_map(|object| Some((file_name(&object.key).parse().ok()?, object)));
    numbered.max_by_key(|&(number, _)| number)
}

fn read(layout: &Layout, object: &Object) -> Result<Option<Vec<u8>>, Error> {
    if object.size == 0 {
        Ok(Some(Vec::new()))
    } else {
        retry(|| layout.storage.read(object, 0..object.size))
    }
}

pub(super) fn contested(layout: &Layout) -> Error {
    layout.error(ErrorKind::Unavailable, "is being written by another run")
}

pub(super) fn fenced(layout: &Layout) -> Error {
    layout.error(ErrorKind::Fenced, "has been taken over by a newer run")
}

/// What looks like damage to an attempt of `epoch` may be the work of a newer one.
pub(super) fn explain(layout: &Layout, epoch: u64, error: Error) -> Error {
    if error.kind() != ErrorKind::Corrupt {
        return error;
    }
    match Note::latest(layout) {
        Ok(Some(note)) if note.epoch > epoch => fenced(layout),
        Err(outage) if outage.kind() == ErrorKind::Unavailable => outage,
        _ => error,
    }
}
