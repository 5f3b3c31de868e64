//! Joins pieces into sealed files, with a bounded part of them in memory.

use std::borrow::Cow;
use std::io::{self, Cursor, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use leister_core::remote::chunks;
use leister_core::{Error, ErrorKind};
use leister_formats::WriteFormat;

use super::backlog::Draft;
use super::calls::{WIDTH, retry, side_by_side};
use super::layout::Layout;
use super::ledger::Sealed;
use super::segment::Segments;
use crate::storage::Upload;

/// About so many bytes of pieces are fetched at a time.
const WINDOW: usize = 16 << 20;

type Bodies<'a> = dyn Iterator<Item = Result<Cow<'a, [u8]>, Error>> + 'a;

pub(super) struct Joiner<'a> {
    pub layout: &'a Layout,
    pub format: &'a WriteFormat,
    pub segments: &'a Segments<'a>,
    /// The run that joins, which need not be that of the segments.
    pub run: u64,
    pub shift: u64,
    pub stop: &'a AtomicBool,
}

impl Joiner<'_> {
    /// `lanes` is how many large files are written at once.
    pub fn join(&self, drafts: &[Draft], lanes: usize) -> Result<Vec<Sealed>, Error> {
        let (large, small): (Vec<_>, Vec<_>) = drafts.iter().partition(|draft| draft.bytes >= WINDOW as u64);
        let mut files = side_by_side(&large, lanes, |draft| retry(|| self.stream(draft)))?;
        // Neighbouring partitions are neighbours in each segment too, so a window of them takes one read of each.
        for window in chunks(&small, usize::MAX, WINDOW, |draft| draft.bytes as usize) {
            let pieces = Vec::from_iter(window.iter().flat_map(|draft| &draft.pieces));
            let mut bodies = self.segments.fetch(&pieces)?.into_iter();
            let loaded =
                window.iter().map(|draft| (draft, Vec::from_iter(bodies.by_ref().take(draft.pieces.len()))));
            files.extend(side_by_side(&Vec::from_iter(loaded), WIDTH, |(draft, bodies)| {
                retry(|| self.write(draft, &mut bodies.iter().map(|body| Ok(Cow::from(body)))))
            })?);
        }
        Ok(files)
    }

    fn stream(&self, draft: &Draft) -> Result<Sealed, Error> {
        let windows = chunks(&draft.pieces, usize::MAX, WINDOW, |piece| piece.len as usize);
        let mut bodies = windows.flat_map(|window| match self.segments.fetch(&Vec::from_iter(window)) {
            Ok(bodies) => bodies.into_iter().map(|body| Ok(Cow::from(body))).collect(),
            Err(error) => vec![Err(error)],
        });
        self.write(draft, &mut bodies)
    }

    fn write<'b>(&self, draft: &'b Draft, bodies: &mut Bodies<'b>) -> Result<Sealed, Error> {
        let Self { layout, format, run, .. } = *self;
        let first = &draft.pieces[0];
        let number = first.segment.txid.saturating_add(self.shift);
        let path =
            layout.file_path(&draft.partition.path, number, first.segment.worker, run, format.extension());
        self.go_on()?;
        let mut upload = layout.storage.upload(&layout.key(&path), &layout.hidden_key(run))?;
        let header = std::iter::once(Ok(Cow::from(&**first.header)));
        let mut staged = header.chain(bodies).map(|body| self.go_on().and(body));
        if format.needs_finish() {
            let mut from = Staged { bodies: staged, body: Cursor::default(), failure: None };
            let mut to = Uploading { upload: &mut *upload, failure: None };
            let finished = format.finish(&mut from, &mut to);
            from.failure.or(to.failure).map_or(Ok(()), Err)?;
            finished.map_err(|cause| {
                layout.error(ErrorKind::Corrupt, &format!("cannot write {path}: {cause}"))
            })?;
        } else {
            staged.try_for_each(|body| upload.write(&body?))?;
        }
        Ok(Sealed { partition: draft.partition.clone(), path, upload: upload.seal()? })
    }

    fn go_on(&self) -> Result<(), Error> {
        let is_stopped = self.stop.load(Ordering::Relaxed);
        if is_stopped { Err(self.layout.error(ErrorKind::Stopped, "is stopping")) } else { Ok(()) }
    }
}

/// A format's errors are text, so this and [`Uploading`] keep their own, with its kind.
struct Staged<'a, I> {
    bodies: I,
    body: Cursor<Cow<'a, [u8]>>,
    failure: Option<Error>,
}

struct Uploading<'a> {
    upload: &'a mut dyn Upload,
    failure: Option<Error>,
}

fn keep(failure: &mut Option<Error>, error: Error) -> io::Error {
    io::Error::other(failure.get_or_insert(error).clone())
}

impl<'a, I: Iterator<Item = Result<Cow<'a, [u8]>, Error>>> Read for Staged<'a, I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.body.position() == self.body.get_ref().len() as u64 {
            let Some(body) = self.bodies.next() else { break };
            self.body = Cursor::new(body.map_err(|error| keep(&mut self.failure, error))?);
        }
        self.body.read(buffer)
    }
}

impl Write for Uploading<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.upload.write(bytes).map(|()| bytes.len()).map_err(|error| keep(&mut self.failure, error))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
