//! A map's fence and lanes, and the conditional statements that change them.

use std::time::SystemTime;

use leister_core::remote::check_format;
use leister_core::store::{Fence, Write};
use scylla::value::MaybeUnset;

use crate::client::Client;
use crate::error::{Cause, Failure};
use crate::parts::Saved;
use crate::schema::MAPS;

const FORMAT: i32 = 1;

#[derive(Default)]
pub(crate) struct Header {
    pub fence: Fence,
    /// If the map was once deleted, the stamp of that. It outlives the map, so that stamps keep rising.
    pub floor: Option<i64>,
    pub lanes: Vec<StoredLane>,
}

pub(crate) struct StoredLane {
    pub index: u32,
    pub sequence: u64,
    /// Of the last write.
    pub stamp: i64,
    /// The last write's changes. They are deleted once they have been applied.
    pub journal: Saved,
    /// Whether the lane's last change left a key in the map.
    pub filled: Option<bool>,
    pub note: Vec<u8>,
    /// A note that is too long to be here, unless its length is 0.
    pub long_note: Saved,
}

type Number = Option<i64>;
type Columns<'a> = (
    Option<i32>,
    Number,
    Number,
    Number,
    Number,
    Number,
    Number,
    Number,
    Number,
    Option<bool>,
    Option<&'a [u8]>,
    Number,
    Number,
);

/// A condition takes what was never written as null.
fn or_null(number: u64) -> Number {
    Some(number as i64).filter(|number| *number != 0)
}

fn if_some<T>(value: Option<T>) -> MaybeUnset<T> {
    value.map_or(MaybeUnset::Unset, MaybeUnset::Set)
}

impl Header {
    pub fn read(client: &Client, map: &str) -> Result<Self, Failure> {
        let cql = format!(
            "SELECT format, epoch, run, floor, lane, sequence, stamp, write_id, journal_length, filled, note, note_id, \
             note_length FROM {} WHERE map = ?",
            client.table(MAPS)
        );
        let mut header = Self::default();
        let found = match client.select(&cql, (map,)) {
            Err(failure) if failure.cause == Cause::MissingTable => return Ok(header),
            found => found?,
        };
        for row in found.rows::<Columns<'_>>()? {
            let (
                format,
                epoch,
                run,
                floor,
                lane,
                sequence,
                stamp,
                id,
                length,
                filled,
                note,
                note_id,
                note_length,
            ) = row;
            check_format(format.unwrap_or(FORMAT).into(), FORMAT.into())?;
            let number = |number: Number| number.unwrap_or(0);
            header.fence = Fence::new(number(epoch) as u64, number(run) as u64);
            header.floor = floor;
            header.lanes.extend(lane.map(|lane| StoredLane {
                index: lane as u32,
                sequence: number(sequence) as u64,
                stamp: number(stamp),
                journal: Saved { id: number(id), length: number(length) },
                filled,
                note: note.unwrap_or_default().to_vec(),
                long_note: Saved { id: number(note_id), length: number(note_length) },
            }));
        }
        Ok(header)
    }

    pub fn is_blank(&self) -> bool {
        self.fence.epoch == 0 && self.lanes.is_empty()
    }

    pub fn lane(&self, index: u32) -> Option<&StoredLane> {
        self.lanes.iter().find(|lane| lane.index == index)
    }

    pub fn check(&self, write: &Write<'_>) -> Result<(), Failure> {
        Ok(write.check(self.fence, self.lane(write.lane).map_or(0, |lane| lane.sequence))?)
    }

    /// Above the stamp of every write that has returned, whatever the clocks say, and else the time in microseconds.
    pub fn next_stamp(&self) -> i64 {
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |now| now.as_micros() as i64);
        let used = self.lanes.iter().map(|lane| lane.stamp).chain(self.floor);
        used.map(|stamp| stamp.saturating_add(1)).fold(now, i64::max)
    }

    /// Replaces the fence, if it is still this header's.
    pub fn raise(&self, client: &Client, map: &str, fence: Fence) -> Result<bool, Failure> {
        let cql = format!(
            "UPDATE {} SET format = ?, epoch = ?, run = ? WHERE map = ? IF epoch = ?",
            client.table(MAPS)
        );
        client.applies(&cql, (FORMAT, fence.epoch as i64, fence.run as i64, map, or_null(self.fence.epoch)))
    }

    /// Removes the fence and the lanes, if the fence is still this header's.
    pub fn delete(&self, client: &Client, map: &str, floor: i64) -> Result<bool, Failure> {
        let maps = client.table(MAPS);
        let cql = format!(
            "BEGIN BATCH UPDATE {maps} SET epoch = null, run = null, floor = ? WHERE map = ? IF epoch = ?; \
             DELETE FROM {maps} WHERE map = ? AND lane >= 0; APPLY BATCH"
        );
        client.applies(&cql, (floor, map, or_null(self.fence.epoch), map))
    }
}

/// Commits a write, if the fence and its lane are as it expects.
pub(crate) fn commit(
    client: &Client,
    map: &str,
    write: &Write<'_>,
    stamp: i64,
    journal: Saved,
    long_note: Option<Saved>,
) -> Result<bool, Failure> {
    let cql = format!(
        "UPDATE {} SET format = ?, sequence = ?, stamp = ?, write_id = ?, journal_length = ?, filled = ?, note = ?, \
         note_id = ?, note_length = ? WHERE map = ? AND lane = ? IF epoch = ? AND sequence = ?",
        client.table(MAPS)
    );
    let filled = write.iter().next().map(|_| write.iter().any(|(_, record)| record.is_some()));
    let note = write.note.map(|note| long_note.map_or((note, Saved::default()), |saved| (&[][..], saved)));
    let values = (
        FORMAT,
        write.sequence as i64 + 1,
        stamp,
        journal.id,
        journal.length,
        if_some(filled),
        if_some(note.map(|(note, _)| note)),
        if_some(note.map(|(_, saved)| saved.id)),
        if_some(note.map(|(_, saved)| saved.length)),
        map,
        i64::from(write.lane),
        or_null(write.epoch),
        or_null(write.sequence),
    );
    client.applies(&cql, values)
}
