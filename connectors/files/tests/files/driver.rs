//! Plays the engine's part: asks for batches, reads their pieces and keeps the positions.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::task::Waker;

use leister::spout::{Batch, Committed, Cut, FileSpout, Line, Next, Open, Positions, Spout};
use leister::{Error, Rejected};

pub struct Driver<S: Spout> {
    pub spout: S,
    pub positions: Positions,
    pub txid: u64,
    pub clock: i64,
    pub room: usize,
    pub byte_room: usize,
    pub process: (usize, usize),
    pub rejected: Vec<Rejected<String>>,
    pub next: Next,
}

impl<S: Spout> Driver<S> {
    pub fn closed(spout: S) -> Self {
        crate::warnings::listen();
        let positions = Positions::new();
        let rejected = Vec::new();
        Self {
            spout,
            positions,
            txid: 0,
            clock: 0,
            room: 1 << 24,
            byte_room: 64 << 20,
            process: (0, 1),
            rejected,
            next: Next::Now,
        }
    }

    pub fn new(spout: S) -> Self {
        let mut driver = Self::closed(spout);
        driver.open().unwrap();
        driver
    }

    pub fn open(&mut self) -> Result<(), Error> {
        let mut context = Open::new("test", "input", self.txid, &self.positions, Waker::noop());
        (context.process, context.processes) = self.process;
        Ok(self.spout.open(&context)?)
    }

    /// A new process on the same positions.
    pub fn restart(&mut self, spout: S) -> &mut Self {
        self.spout = spout;
        self.open().unwrap();
        self
    }

    /// Leaves in the positions only what the first release stored.
    pub fn downgrade(&mut self) {
        let fields =
            ["path", "relative", "file", "key", "read", "rotated", "compressed", "finished", "last_range"];
        let mut old = Positions::new();
        for (partition, json) in self.positions.iter() {
            let mut position: serde_json::Map<_, _> = serde_json::from_str(json.unwrap()).unwrap();
            if position["read"]["offset"] != 0 && !position.contains_key("skipped") {
                position.retain(|field, _| fields.contains(&field.as_str()));
                old.set(partition, &position).unwrap();
            }
        }
        self.positions = old;
    }

    /// The next batch, not yet read or committed.
    pub fn cut(&mut self) -> Result<Cut<S::Item>, Error> {
        let mut batch = Batch::new(
            self.txid + 1,
            leister::time::Timestamp::from_millis(self.clock),
            self.room,
            self.byte_room,
        );
        self.next = self.spout.next_batch(&mut batch)?;
        Ok(batch.into_cut())
    }

    pub fn commit(&mut self, cut: Cut<S::Item>) -> Result<Vec<S::Item>, Error> {
        let mut tuples = Vec::new();
        let opens = !cut.pieces.is_empty() || !cut.moves.is_empty();
        for piece in cut.pieces {
            piece.read(&mut |tuple| tuples.push(tuple), &mut |record| self.rejected.push(record))?;
        }
        if opens {
            self.txid += 1;
            self.positions.advance(&cut.moves);
            self.spout.committed(&Committed::new(self.txid))?;
        }
        Ok(tuples)
    }

    pub fn batch(&mut self) -> Result<Vec<S::Item>, Error> {
        self.cut().and_then(|cut| self.commit(cut))
    }

    /// Everything that is there now.
    pub fn try_drain(&mut self) -> Result<Vec<S::Item>, Error> {
        let mut tuples = self.batch()?;
        while self.next == Next::Now {
            tuples.extend(self.batch()?);
        }
        Ok(tuples)
    }

    pub fn drain(&mut self) -> Vec<S::Item> {
        self.try_drain().unwrap()
    }
}

impl<S: Spout<Item = Line>> Driver<S> {
    /// The lines that are there now, joined by spaces.
    pub fn text(&mut self) -> String {
        joined(&self.drain())
    }
}

pub fn joined(lines: &[Line]) -> String {
    lines.iter().map(Line::as_str).collect::<Vec<_>>().join(" ")
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn lines(&self) -> FileSpout {
        FileSpout::lines(self)
    }

    /// Truncates the file if it exists.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn append(&self, name: &str, content: impl AsRef<[u8]>) {
        let mut file = OpenOptions::new().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(content.as_ref()).unwrap();
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    pub fn copy(&self, from: &str, to: &str) {
        self.write(to, fs::read(self.path(from)).unwrap());
    }

    #[cfg(unix)]
    pub fn link(&self, name: &str, target: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }
}

impl AsRef<Path> for Folder {
    fn as_ref(&self) -> &Path {
        self.0.path()
    }
}

pub fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(content: impl AsRef<[u8]>) -> Vec<u8> {
    ruzstd::encoding::compress_to_vec(content.as_ref(), ruzstd::encoding::CompressionLevel::Fastest)
}

pub fn xz(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(0)).unwrap();
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn bzip2(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn lz4(content: impl AsRef<[u8]>) -> Vec<u8> {
    let frame = lz4_flex::frame::FrameInfo::new().content_checksum(true);
    let mut encoder = lz4_flex::frame::FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub type Compress = fn(&[u8]) -> Vec<u8>;

/// Each compression, by the extension of its files.
pub const COMPRESSIONS: [(&str, Compress); 5] = [
    ("gz", |bytes| gzip(bytes)),
    ("zst", |bytes| zstd(bytes)),
    ("xz", |bytes| xz(bytes)),
    ("bz2", |bytes| bzip2(bytes)),
    ("lz4", |bytes| lz4(bytes)),
];

pub fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// The lines `{prefix}0`, `{prefix}1` and so on.
pub fn numbered(prefix: &str, count: usize) -> String {
    (0..count).map(|number| format!("{prefix}{number}\n")).collect()
}
