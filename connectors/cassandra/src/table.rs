//! One map in Cassandra: opening, fencing, writing and deleting it.

use std::sync::Arc;

use leister_core::journal::{INLINE_NOTE, LaneParts, Page, Table};
use leister_core::store::{Changes, Fence, MapSpec, Role, Write};
use leister_core::{Error, ErrorKind};

use crate::client::Client;
use crate::error::{Cause, Failure};
use crate::header::{self, Header, StoredLane};
use crate::parts::Folder;
use crate::rows::Rows;
use crate::schema::{self, MAPS};

/// How often to race other runs for the fence.
const TRIES: usize = 16;

pub(crate) struct Map {
    client: Arc<Client>,
    spec: MapSpec,
    /// Of its table, and of its partition of [`MAPS`].
    name: String,
    rows: Rows,
}

impl Map {
    pub fn new(client: &Arc<Client>, spec: &MapSpec) -> Result<Self, Error> {
        let name = schema::table_name(spec)?;
        Ok(Self { client: client.clone(), spec: spec.clone(), rows: Rows::new(client, &name), name })
    }

    fn header(&self) -> Result<Header, Failure> {
        Header::read(&self.client, &self.name)
    }

    fn journals_of(&self, lane: u32) -> Folder<'_> {
        Folder::journals(&self.client, &self.name, lane)
    }

    fn notes_of(&self, lane: u32) -> Folder<'_> {
        Folder::notes(&self.client, &self.name, lane)
    }

    /// Creates what is missing, unless the map is read-only, and refuses a map that has lost a part.
    pub fn prepare(&self) -> Result<(), Failure> {
        let existing = schema::existing_tables(&self.client)?;
        let header = self.header()?;
        if !existing.contains(&self.name) && !header.is_blank() {
            // Unless its first writer has come in between, this finds it missing.
            self.page(None, 1)?;
        } else if existing.contains(&self.name) {
            self.check_rows(&header)?;
        }
        if self.spec.read_only {
            return Ok(());
        }
        if self.spec.role != Role::Log {
            schema::warn_if_unsynced(&self.client);
        }
        schema::create(&self.client, &existing, &self.name, self.spec.role)
    }

    fn check_rows(&self, header: &Header) -> Result<(), Failure> {
        // The last write to change anything was some lane's last. If each of those left a key, one is there.
        let filled: Vec<_> = header.lanes.iter().filter_map(|lane| lane.filled).collect();
        let promises_a_key = !filled.is_empty() && !filled.contains(&false);
        let is_empty = || match self.rows.page(None, 1) {
            // Its first writer is still creating it.
            Err(failure) if failure.cause == Cause::MissingTable && header.is_blank() => Ok(true),
            Err(failure) if failure.error.kind() == ErrorKind::Config => Err(failure
                .error
                .at(format_args!("reading the table \"{}\", which must be Leister's own", self.name))
                .into()),
            page => page.map(|page| page.next.is_none()),
        };
        if promises_a_key && is_empty()? && self.unapplied(header)?.is_empty() && is_empty()? {
            return Err(self.lost("has been emptied").into());
        }
        if header.is_blank() && !is_empty()? && self.header()?.is_blank() {
            match header.floor {
                None => return Err(self.lost(&format!("has rows that {MAPS} does not know of")).into()),
                // Its deletion was cut short.
                Some(floor) if !self.spec.read_only => self.rows.clear(floor)?,
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn lost(&self, how: &str) -> Error {
        let message = format!(
            "the table \"{}\" {how}; restore a backup, or drop all of the job's tables and start again",
            self.name
        );
        Error::new(ErrorKind::Mismatch, message)
    }

    /// A table that is missing reads as empty, unless the map has been written.
    fn read<T>(&self, empty: T, read: impl Fn() -> Result<T, Failure>) -> Result<T, Error> {
        let is_missing =
            |outcome: &Result<T, Failure>| outcome.as_ref().is_err_and(|it| it.cause == Cause::MissingTable);
        let mut outcome = read();
        if is_missing(&outcome) {
            if self.header()?.is_blank() {
                return Ok(empty);
            }
            outcome = read();
        }
        if is_missing(&outcome) { Err(self.lost("has been dropped")) } else { Ok(outcome?) }
    }

    fn journal(&self, lane: &StoredLane) -> Result<Option<Changes>, Failure> {
        let bytes = self.journals_of(lane.index).load(lane.journal)?;
        Ok(bytes.filter(|bytes| !bytes.is_empty()).map(Changes::from_bytes).transpose()?)
    }

    fn unapplied(&self, header: &Header) -> Result<Vec<Changes>, Failure> {
        header.lanes.iter().filter_map(|lane| self.journal(lane).transpose()).collect()
    }

    fn apply(&self, lane: u32, changes: &Changes, stamp: i64) -> Result<(), Failure> {
        self.rows.apply(changes, stamp)?;
        self.journals_of(lane).clear(stamp)
    }

    /// Applies the journal that a lane's writer left, if it left one.
    fn finish(&self, lane: &StoredLane) -> Result<(), Failure> {
        self.journal(lane)?.map_or(Ok(()), |changes| self.apply(lane.index, &changes, lane.stamp))
    }

    /// Gives the header as it is once no older run can change it.
    fn raise(&self, fence: Fence) -> Result<Header, Failure> {
        let mut header = self.header()?;
        for _ in 0..TRIES {
            if header.fence.epoch >= fence.epoch {
                return Err(header.fence.refusal(fence.epoch).into());
            }
            let applied = header.raise(&self.client, &self.name, fence)?;
            header = self.header()?;
            if applied || header.fence == fence {
                return Ok(header);
            }
        }
        Err(overtaken().into())
    }

    /// The table stays, empty. If it were dropped, a late write could reach a new table of the same name.
    pub fn delete(&self) -> Result<(), Failure> {
        let mut header = self.header()?;
        if !header.is_blank() {
            header = self.raise(Fence::new(header.fence.epoch + 1, fastrand::u64(..1 << 53)))?;
            let floor = header.next_stamp();
            if !header.delete(&self.client, &self.name, floor)? && self.header()?.floor != Some(floor) {
                return Err(overtaken().into());
            }
            header.floor = Some(floor);
        }
        // A table that the store never fenced is somebody else's.
        let Some(floor) = header.floor else { return Ok(()) };
        for lane in &header.lanes {
            self.journals_of(lane.index).clear(floor)?;
            self.notes_of(lane.index).clear(floor)?;
        }
        self.rows
            .clear(floor)
            .or_else(|failure| if failure.cause == Cause::MissingTable { Ok(()) } else { Err(failure) })
    }
}

fn overtaken() -> Error {
    Error::new(ErrorKind::Unavailable, "another write came first")
}

impl Table for Map {
    /// The server's limit is 65,535 bytes.
    const MAX_KEY: usize = 65_000;
    /// An opaque state's row holds two values, and a mutation 16 MiB.
    const MAX_VALUE: usize = 7 << 20;
    const WRITE_SIZE: usize = 1 << 18;

    fn spec(&self) -> &MapSpec {
        &self.spec
    }

    fn location(&self) -> &str {
        &self.client.location
    }

    fn get(&self, keys: &[&str]) -> Result<Changes, Error> {
        self.read(Changes::new(), || self.rows.get(keys))
    }

    fn page(&self, after: Option<&str>, limit: usize) -> Result<Page, Error> {
        self.read(Page { rows: Changes::new(), next: None }, || self.rows.page(after, limit))
    }

    fn journals(&self) -> Result<Vec<Changes>, Error> {
        Ok(self.unapplied(&self.header()?)?)
    }

    fn fence(&self) -> Result<Fence, Error> {
        Ok(self.header()?.fence)
    }

    fn raise_fence(&self, fence: Fence) -> Result<(), Error> {
        Ok(self.raise(fence)?.lanes.iter().try_for_each(|lane| self.finish(lane))?)
    }

    fn lanes(&self) -> Result<Vec<LaneParts>, Error> {
        let mut lanes = Vec::new();
        for lane in &self.header()?.lanes {
            let rest = self.notes_of(lane.index).load(lane.long_note)?;
            lanes.push((lane.index, lane.sequence, rest.map(|rest| [&lane.note[..], &rest].concat())));
        }
        Ok(lanes)
    }

    fn write(&self, write: &Write<'_>) -> Result<(), Error> {
        let header = self.header()?;
        header.check(write)?;
        let lane = header.lane(write.lane);
        lane.map_or(Ok(()), |lane| self.finish(lane))?;

        let (id, stamp) = (fastrand::i64(..), header.next_stamp());
        let changes = &write.changes[0];
        let journal = self.journals_of(write.lane).save(id, stamp, changes.as_bytes())?;
        let notes = self.notes_of(write.lane);
        let long_note = write.note.filter(|note| note.len() > INLINE_NOTE);
        let long_note = long_note.map(|note| notes.save(id, stamp, note)).transpose()?;
        if !header::commit(&self.client, &self.name, write, stamp, journal, long_note)? {
            let header = self.header()?;
            if header.lane(write.lane).is_none_or(|lane| lane.journal.id != id) {
                header.check(write)?;
                return Err(overtaken());
            }
        }
        if !changes.is_empty() {
            self.apply(write.lane, changes, stamp)?;
        }
        if write.note.is_some() && lane.is_some_and(|lane| lane.long_note.length > 0) {
            notes.clear(stamp - 1)?;
        }
        Ok(())
    }
}
