//! Repeats a batch exactly.

use std::sync::Arc;

use hashbrown::HashMap;
use leister_core::spout::{Batch, Positions};
use leister_core::{Error, ErrorKind};
use leister_formats::Progress;

use super::{Batcher, Source, rejection};
use crate::spout::failure::Failure;
use crate::spout::matching::Matcher;
use crate::spout::position::Position;
use crate::spout::range::{Request, Room};
use crate::spout::reader::Reader;
use crate::spout::tracked::Tracked;

impl<T: Send + 'static> Batcher<T> {
    pub fn repeat_batch(
        &mut self,
        source: &Source<T>,
        end: &Positions,
        batch: &mut Batch<T>,
    ) -> anyhow::Result<()> {
        let mut files: HashMap<Arc<str>, Tracked> =
            self.files.drain(..).map(|file| (file.partition.clone(), file)).collect();
        let mut changes = Vec::new();
        for (partition, _) in end.iter() {
            let before = files.remove(partition);
            let Some(position) = end.get::<Position>(partition)? else {
                if before.is_some_and(|before| before.is_ours(&self.settings)) {
                    batch.forget_position(partition);
                }
                continue;
            };
            let file = Tracked::stored(partition, position.clone());
            if file.is_ours(&self.settings) {
                batch.set_position(partition, &position)?;
                changes.push((
                    self.files.len(),
                    before.map(|file| file.position).unwrap_or_default(),
                    position,
                ));
            }
            self.files.push(file);
        }
        self.files.extend(files.into_values());
        self.unsettled = true;

        let matches = Matcher::run(&mut self.files, &self.selection, &self.settings);
        matches.gaps.iter().for_each(|gap| self.warnings.log(gap));
        changes.sort_by_key(|(.., after)| after.last_range.order);
        for (at, before, after) in changes {
            let from = if before.skipped { Progress::default() } else { before.read };
            if let Some(cause) = after.refusal_cause().filter(|&cause| before.refusal_cause() != Some(cause))
            {
                batch.add(rejection(&self.files[at], cause));
            } else if after.read.is_after(&from) && !after.skipped {
                self.repeat_range(source, &self.files[at], &from, &after, batch)?;
            }
        }
        self.schedule(batch);
        self.queue.clear();
        self.report_statuses(batch);
        Ok(())
    }

    fn repeat_range(
        &self,
        source: &Source<T>,
        file: &Tracked,
        from: &Progress,
        position: &Position,
        batch: &mut Batch<T>,
    ) -> Result<(), Error> {
        let partition = &file.partition;
        let gone = || {
            let message = format!(
                "batch {} must be repeated exactly, but lines {} to {} of {} are gone or have changed; put the file back",
                batch.txid(),
                from.lines + 1,
                position.read.lines,
                position.path,
            );
            Error::new(ErrorKind::Input, message)
        };
        let entry = file.entry.as_ref().ok_or_else(gone)?;
        let failed = |cause| self.error(Failure::at(&entry.path)(cause));
        let request = Request { partition, entry, from, up_to: Some(&position.read), finishes: true };
        let reader = Reader::open(request, &source.format, &self.settings, &source.open_files);
        let mut room = Room::UNLIMITED;
        let range = reader.map_err(failed)?.ok_or_else(gone)?.read(&mut room).map_err(failed)?;
        let range = range.filter(|range| range.checksum == position.last_range.checksum).ok_or_else(gone)?;
        range.pieces.into_iter().for_each(|piece| batch.add(piece));
        Ok(())
    }
}
