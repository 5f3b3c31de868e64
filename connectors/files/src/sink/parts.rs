//! A file sink whose rows are written by the workers that have them: a file for each worker and batch.
//!
//! A worker writes and syncs its file in the staging folder. The commit's outbox names those files, and publishing
//! renames them into view. So one that is no longer in the staging folder has been shown.

use std::io::Write;
use std::path::PathBuf;

use leister_core::sink::{Delivery, PartSink, Publish, Recover, Sink, Stage, StagePart};
use leister_core::{Error, ErrorKind};
use leister_formats::CsvWriter;
use serde::Serialize;

use super::FileSink;
use super::folder::Folder;
use super::output::show_left_open;

struct Publisher {
    path: PathBuf,
    folder: Option<Folder>,
}

/// The files are named `<sink>-<txid>.<worker>.jsonl` or `.csv`, and show at their commit: they do not roll.
impl<T: Serialize + 'static> PartSink<T> for FileSink<T> {
    /// The file's name in the staging folder.
    type Part = String;

    fn split(
        self,
    ) -> (impl Fn(Vec<T>, &StagePart<'_>) -> anyhow::Result<String> + Send + Sync + 'static, impl Sink<String>)
    {
        let Self { path, csv, with_txid, split, .. } = self;
        let publisher = Publisher { path: path.clone(), folder: None };
        let allow_formulas = csv.map(|csv| csv.allow_formulas);
        let stage = move |rows: Vec<T>, context: &StagePart<'_>| {
            let folder = Folder::of_epoch(&path, context.name, context.id.epoch)?;
            // Each file has its own header.
            let csv = allow_formulas.map(|allowed| {
                let mut csv = CsvWriter::default();
                csv.allow_formulas = allowed;
                csv
            });
            let mut encoder = Self { csv, with_txid, split, ..Self::json_lines(&path) };
            let (extension, encoded) = encoder.encode(&rows, folder.number(context.id.txid))?;
            let name = folder.file_name(context.id.txid, &format!("{:06}.{extension}", context.worker));
            let written = folder.create_part(&name).and_then(|(part, mut file)| {
                file.write_all(&encoded.header)?;
                file.write_all(&encoded.rows)?;
                file.sync_data().map(|()| part)
            });
            Ok(written.map_err(|cause| folder.error(&cause))?)
        };
        (stage, publisher)
    }
}

impl Sink<String> for Publisher {
    fn delivery(&self) -> Delivery {
        Delivery::ExactlyOnce
    }

    fn recover(&mut self, context: &Recover<'_>) -> anyhow::Result<()> {
        let committed = unpack(context.outbox)?;
        self.folder = None;
        let mut folder = Folder::take_over(&self.path, context)?;
        let mut complete = || {
            let (owed, others): (Vec<_>, Vec<_>) =
                folder.parts()?.into_iter().partition(|part| committed.contains(part));
            folder.show_parts(&owed, context.committed.txid)?;
            others.iter().try_for_each(|part| folder.remove_part(part))?;
            let left_open = folder.open_files()?;
            show_left_open(&mut folder, &left_open, context)
        };
        complete().map_err(|cause| folder.error(&cause))?;
        self.folder = Some(folder);
        Ok(())
    }

    fn stage(&mut self, parts: Vec<String>, context: &mut Stage) -> anyhow::Result<()> {
        if !parts.is_empty() {
            rmp_serde::encode::write(&mut context.outbox, &(parts,))?;
        }
        Ok(())
    }

    fn publish(&mut self, context: &Publish<'_>) -> anyhow::Result<()> {
        let closed = || Error::new(ErrorKind::Stopped, "the file sink is not open");
        let folder = self.folder.as_mut().ok_or_else(closed)?;
        Ok(folder
            .show_parts(&unpack(context.outbox)?, context.id.txid)
            .map_err(|cause| folder.error(&cause))?)
    }
}

fn unpack(outbox: &[u8]) -> Result<Vec<String>, Error> {
    if outbox.is_empty() {
        return Ok(Vec::new());
    }
    let message =
        "the last commit was not staged in parts; stop the job cleanly before it changes to `sink_in_parts`";
    rmp_serde::from_slice(outbox).map(|(parts,)| parts).map_err(|_| Error::new(ErrorKind::Mismatch, message))
}
