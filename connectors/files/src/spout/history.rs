//! Reads the files again, one after another, as far as the job has read them.

use std::sync::Arc;

use leister_core::spout::{Batch, Next, Positions};
use leister_core::{Error, ErrorKind};
use leister_formats::{Format, Progress};

use super::failure::Failure;
use super::listing::{Entry, Selection};
use super::matching::Matcher;
use super::open_files::OpenFiles;
use super::options::Settings;
use super::position::Position;
use super::range::{Request, Room};
use super::reader::Reader;
use super::tracked::Tracked;

pub(super) struct History<T> {
    /// The next is the last.
    parts: Vec<Part>,
    reader: Option<Reader<T>>,
}

/// What is left to read of one file.
struct Part {
    partition: Arc<str>,
    entry: Entry,
    position: Position,
    end: Progress,
}

impl<T: Send + 'static> History<T> {
    /// `reached` holds the positions that earlier batches of history have set.
    pub fn new(
        settings: &Settings,
        selection: &Selection,
        reached: &[Tracked],
        end: &Positions,
    ) -> Result<Self, Error> {
        let reached: hashbrown::HashMap<_, _> =
            reached.iter().map(|file| (&file.partition, file.position.read)).collect();
        let mut files = Vec::new();
        for (partition, _) in end.iter() {
            if partition.contains("://") {
                let message = format!(
                    "a state is to be filled from history, but the job has read {partition} as an object, and now reads \
                     local files; drop that state"
                );
                return Err(Error::new(ErrorKind::Input, message));
            }
            files.extend(end.get(partition)?.map(|position| Tracked::stored(partition, position)));
        }
        let ends: Vec<Position> = files.iter().map(|file| file.position.clone()).collect();
        Matcher::run(&mut files, selection, settings);
        let mut parts = Vec::new();
        for (file, end) in files.into_iter().zip(ends) {
            let read = reached.get(&file.partition).copied().unwrap_or_default();
            if !end.skipped && end.read.is_after(&read) {
                let entry = file.entry.ok_or_else(|| gone(&end))?;
                parts.push(Part {
                    partition: file.partition,
                    entry,
                    end: end.read,
                    position: Position { read, ..end },
                });
            }
        }
        parts.sort_by(|a, b| {
            (!b.position.rotated, &b.position.path).cmp(&(!a.position.rotated, &a.position.path))
        });
        Ok(Self { parts, reader: None })
    }

    pub fn next_batch(
        &mut self,
        settings: &Settings,
        format: &Format<T>,
        open_files: &OpenFiles,
        batch: &mut Batch<T>,
    ) -> anyhow::Result<Next> {
        let mut room = Room { records: batch.room(), bytes: batch.byte_room() };
        while let Some(Part { partition, entry, position, end }) =
            self.parts.last_mut().filter(|_| room.is_left())
        {
            let failed = |cause| Failure::at(&entry.path)(cause).into_error(ErrorKind::Config);
            if self.reader.is_none() {
                let request =
                    Request { partition, entry, from: &position.read, up_to: Some(end), finishes: true };
                self.reader = Reader::open(request, format, settings, open_files).map_err(failed)?;
            }
            let reader = self.reader.as_mut().ok_or_else(|| gone(position))?;
            let range = reader.read(&mut room).map_err(failed)?.ok_or_else(|| gone(position))?;
            if range.drained && (range.end.offset, range.end.tail) != (end.offset, end.tail) {
                return Err(gone(position).into());
            }
            position.read = range.end;
            batch.set_position(partition, position)?;
            range.pieces.into_iter().for_each(|piece| batch.add(piece));
            if range.drained {
                self.parts.pop();
                self.reader = None;
            }
        }
        batch.set_backlog(
            self.parts.iter().map(|part| part.end.offset.saturating_sub(part.position.read.offset)).sum(),
        );
        Ok(if self.parts.is_empty() { Next::Done } else { Next::Now })
    }
}

fn gone(position: &Position) -> Error {
    let message = format!(
        "a state is to be filled from history, but {} is gone or has changed; put the file back, or drop that state",
        position.path
    );
    Error::new(ErrorKind::Input, message)
}
