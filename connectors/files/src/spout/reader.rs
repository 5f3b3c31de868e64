//! Reads one file into pieces, as text or by blocks.

use std::io;

use leister_formats::{Format, Progress};

use super::block_reader::BlockReader;
use super::content::Content;
use super::open_files::OpenFiles;
use super::options::Settings;
use super::range::{Range, Request, Room};
use super::text_reader::TextReader;

pub(super) enum Reader<T> {
    Text(Box<TextReader<T>>),
    Blocks(Box<BlockReader<T>>),
}

impl<T: Send + 'static> Reader<T> {
    /// None if the file is no longer what it was when it was listed.
    pub fn open(
        request: Request<'_>,
        format: &Format<T>,
        settings: &Settings,
        open_files: &OpenFiles,
    ) -> io::Result<Option<Self>> {
        Ok(match format.has_blocks() {
            true => BlockReader::open(request, format, settings, open_files)?.map(Box::new).map(Self::Blocks),
            false => TextReader::open(request, format, settings, open_files)?.map(Box::new).map(Self::Text),
        })
    }

    pub fn content(&self) -> &Content {
        match self {
            Self::Text(reader) => &reader.content,
            Self::Blocks(reader) => &reader.content,
        }
    }

    /// Has the pieces carry their bytes, so that they do not keep the file open.
    pub fn carry_bytes(&mut self) {
        match self {
            Self::Text(reader) => reader.carry_bytes(),
            Self::Blocks(reader) => reader.carry_bytes(),
        }
    }

    /// The next range, which uses up `room`. None if the file was truncated meanwhile.
    pub fn read(&mut self, room: &mut Room) -> io::Result<Option<Range<T>>> {
        match self {
            Self::Text(reader) => reader.read(room),
            Self::Blocks(reader) => reader.read(room),
        }
    }

    /// The bytes of the file that are left after the last range, which ended at `end`.
    pub fn backlog(&self, end: &Progress) -> u64 {
        match self {
            Self::Text(reader) => reader.content.backlog(end.offset),
            Self::Blocks(reader) => reader.backlog(),
        }
    }
}
