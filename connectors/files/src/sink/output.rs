//! Appends commits to the open file, and rolls it.
//!
//! The outbox holds a commit's bytes with the file and offset at which they belong. Publishing writes them
//! there, so doing it twice, or again after half of it, changes nothing.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use leister_core::sink::{Publish, Recover, Stage};
use leister_core::{Error, ErrorKind, Txid};
use serde::{Deserialize, Serialize};

use super::folder::Folder;

/// The start of an outbox. The bytes follow.
#[derive(Debug, Serialize, Deserialize)]
struct Place {
    file: String,
    offset: u64,
}

#[derive(Debug)]
pub(super) struct Output {
    folder: Folder,
    open: Option<OpenFile>,
    /// A commit has been given a place in the open file, which must stay open until that is filled.
    promised: bool,
}

#[derive(Debug)]
struct OpenFile {
    name: String,
    file: File,
    len: u64,
    since: Instant,
}

impl Output {
    /// Takes the folder over, completes the last commit, and shows what earlier runs left open.
    pub fn recover(path: &Path, context: &Recover<'_>) -> Result<Self, Error> {
        let mut folder = Folder::take_over(path, context)?;
        let left_open = folder.open_files().map_err(|cause| folder.error(&cause))?;
        if let Some((place, bytes)) = unpack(context.outbox)?
            && left_open.contains(&place.file)
        {
            let mut file = folder.reopen(&place.file).map_err(|cause| folder.error(&cause))?;
            let len = file.metadata().map_err(|cause| folder.error(&cause))?.len();
            let has_later_rows = len > place.offset + bytes.len() as u64;
            if len < place.offset || has_later_rows && !context.restored {
                let path = path.display();
                let Place { file, offset } = place;
                let message = format!(
                    "{path}: the hidden file for {file} has {len} bytes, but the last commit starts at byte \
                     {offset}; restore it, or give the sink a new name"
                );
                return Err(Error::new(ErrorKind::Corrupt, message));
            }
            if !has_later_rows {
                let written = folder
                    .note_published(context.committed.txid)
                    .and_then(|()| write(&mut file, place.offset, bytes));
                written.map_err(|cause| folder.error(&cause))?;
            }
        }
        show_left_open(&mut folder, &left_open, context).map_err(|cause| folder.error(&cause))?;
        Ok(Self { folder, open: None, promised: false })
    }

    /// What stands for a txid in labels.
    pub fn number(&self, txid: Txid) -> u64 {
        self.folder.number(txid)
    }

    /// Gives rows their place. `header` goes before them if they start a file.
    pub fn stage(
        &mut self,
        extension: &str,
        header: &[u8],
        rows: &[u8],
        context: &mut Stage,
    ) -> anyhow::Result<()> {
        let open = match &mut self.open {
            Some(open) => open,
            none => {
                let name = self.folder.file_name(context.id.txid, extension);
                let file = self.folder.create(&name).map_err(|cause| self.folder.error(&cause))?;
                none.insert(OpenFile { name, file, len: 0, since: Instant::now() })
            }
        };
        self.promised = true;
        rmp_serde::encode::write(&mut context.outbox, &Place { file: open.name.clone(), offset: open.len })?;
        if open.len == 0 {
            context.outbox.extend(header);
        }
        context.outbox.extend(rows);
        Ok(())
    }

    pub fn publish(&mut self, context: &Publish<'_>) -> Result<(), Error> {
        let Some((place, bytes)) = unpack(context.outbox)? else { return Ok(()) };
        let Some(open) = self.open.as_mut().filter(|open| open.name == place.file) else {
            let message = format!("batch {} was not staged by this file sink", context.id.txid);
            return Err(Error::new(ErrorKind::Failed, message));
        };
        let written = self
            .folder
            .note_published(context.id.txid)
            .and_then(|()| write(&mut open.file, place.offset, bytes));
        written.map_err(|cause| self.folder.error(&cause))?;
        open.len = place.offset + bytes.len() as u64;
        self.promised = false;
        Ok(())
    }

    /// Shows the open file if it is this large or this old.
    pub fn roll_past(&mut self, bytes: u64, age: Duration) -> Result<(), Error> {
        match self.open.take_if(|open| !self.promised && (open.len >= bytes || open.since.elapsed() >= age)) {
            Some(open) => self.folder.finish(&open.name).map_err(|cause| self.folder.error(&cause)),
            None => Ok(()),
        }
    }

    pub fn roll(&mut self) -> Result<(), Error> {
        self.roll_past(0, Duration::ZERO)
    }
}

fn show_left_open(folder: &mut Folder, names: &[String], context: &Recover<'_>) -> io::Result<()> {
    for name in names {
        // A restored log cannot complete a later commit that a crash tore.
        if context.restored {
            cut_torn_row(&folder.reopen(name)?, name.ends_with(".csv"))?;
        }
        folder.finish(name)?;
    }
    if context.restored { folder.rewind(context) } else { Ok(()) }
}

fn cut_torn_row(file: &File, is_csv: bool) -> io::Result<()> {
    let (mut whole, mut quoted) = (0, false);
    for (byte, end) in BufReader::new(file).bytes().zip(1..) {
        match byte? {
            b'"' => quoted ^= is_csv,
            b'\n' if !quoted => whole = end,
            _ => {}
        }
    }
    file.set_len(whole)?;
    file.sync_data()
}

fn unpack(mut outbox: &[u8]) -> Result<Option<(Place, &[u8])>, Error> {
    if outbox.is_empty() {
        return Ok(None);
    }
    let place = rmp_serde::from_read(&mut outbox).map_err(|cause| {
        Error::new(ErrorKind::Corrupt, format_args!("the file sink's outbox cannot be read: {cause}"))
    })?;
    Ok(Some((place, outbox)))
}

fn write(file: &mut File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes)?;
    file.sync_data()
}
