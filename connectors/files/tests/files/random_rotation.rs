//! A model of a writer, a rotator and a job that stops and fails. Every line is read once, or the gap is reported.
#![cfg(unix)]

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use fastrand::Rng;
use leister::spout::{FileSpout, Next};

use crate::driver::{COMPRESSIONS, Driver, Folder};
use crate::warnings;

const LOG: &str = "logs/app.log";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    Rename,
    CopyTruncate,
    /// The writer keeps its offset, which leaves a hole.
    CopyTruncateWithoutAppend,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Naming {
    NumberLast,
    NumberInside,
    Date,
}

#[derive(Clone, Copy, Debug)]
struct Setup {
    input: &'static str,
    follow: bool,
    method: Method,
    naming: Naming,
    /// How many generations are kept. With none, the log goes to a folder that is not searched.
    kept: usize,
    /// How many of them stay uncompressed.
    plain: usize,
    compression: usize,
}

impl Setup {
    fn random(random: &mut Rng) -> Self {
        let methods = [Method::Rename, Method::CopyTruncate, Method::CopyTruncateWithoutAppend];
        let method = random.choice(methods).unwrap();
        Self {
            input: random.choice(["logs", "logs/*.log", LOG, "links"]).unwrap(),
            follow: random.bool(),
            method,
            naming: random.choice([Naming::NumberLast, Naming::NumberInside, Naming::Date]).unwrap(),
            // Nothing shows that a log which was empty has been filled, copied out of reach and emptied.
            kept: random
                .choice([usize::from(method != Method::Rename), 1, 3, usize::MAX, usize::MAX])
                .unwrap(),
            plain: random.choice([0, 1, usize::MAX]).unwrap(),
            compression: random.usize(..COMPRESSIONS.len()),
        }
    }

    fn spout(&self, folder: &Folder) -> FileSpout {
        let spout = FileSpout::lines(folder.path(self.input)).rotation_wait(Duration::MAX);
        if self.follow { spout.follow() } else { spout }
    }

    /// The name of the generation in this place, counted from 1, that this rotation made.
    fn name(&self, place: usize, rotation: usize) -> String {
        match self.naming {
            Naming::NumberLast => format!("{LOG}.{place}"),
            Naming::NumberInside => format!("logs/app.{place}.log"),
            Naming::Date => format!("{LOG}.20260301-{rotation:06}"),
        }
    }
}

struct Generation {
    rotation: usize,
    extension: String,
    lines: Vec<u32>,
}

struct Model {
    random: Rng,
    setup: Setup,
    folder: Folder,
    driver: Driver<FileSpout>,
    stopped: bool,
    /// The newest first.
    generations: VecDeque<Generation>,
    rotations: usize,
    offset: u64,
    in_log: Vec<u32>,
    written: u32,
    read: BTreeSet<u32>,
    /// Deleted before they were read.
    lost: BTreeSet<u32>,
    /// Those of them that were deleted since the last warning.
    unreported: BTreeSet<u32>,
    /// Held open, or a new file could get the inode and the time of creation of one deleted in the same tick.
    deleted: Vec<File>,
}

impl Model {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let folder = Folder::new();
        let setup = Setup::random(&mut random);
        println!("seed {seed}: {setup:?}");
        folder.write(LOG, "");
        folder.link("links/service.log", "../logs/app.log");
        Self {
            driver: Driver::closed(setup.spout(&folder)),
            random,
            setup,
            folder,
            stopped: true,
            generations: VecDeque::new(),
            rotations: 0,
            offset: 0,
            in_log: Vec::new(),
            written: 0,
            read: BTreeSet::new(),
            lost: BTreeSet::new(),
            unreported: BTreeSet::new(),
            deleted: Vec::new(),
        }
    }

    fn write(&mut self) {
        let file = File::options().write(true).open(self.folder.path(LOG)).unwrap();
        for _ in 0..self.random.u8(1..6) {
            let line = format!("{:0width$}\n", self.written, width = self.random.usize(..600));
            file.write_all_at(line.as_bytes(), self.offset).unwrap();
            self.offset += line.len() as u64;
            self.in_log.push(self.written);
            self.written += 1;
        }
    }

    fn name(&self, index: usize, place: usize) -> String {
        let generation = &self.generations[index];
        self.setup.name(place, generation.rotation) + &generation.extension
    }

    fn rotate(&mut self) {
        // Empty copies could push out every trace of a log that was filled and emptied between two looks.
        if self.in_log.is_empty() && self.setup.method != Method::Rename && self.setup.kept < usize::MAX {
            return;
        }
        for index in (0..self.generations.len()).rev() {
            self.folder.rename(&self.name(index, index + 1), &self.name(index, index + 2));
            self.perhaps_look();
        }
        self.rotations += 1;
        let lines = std::mem::take(&mut self.in_log);
        self.generations.push_front(Generation { rotation: self.rotations, extension: String::new(), lines });
        let name = self.name(0, 1);
        if self.setup.method == Method::Rename {
            self.folder.rename(LOG, &name);
        } else {
            self.copy(LOG, &name, <[u8]>::to_vec);
        }
        if self.setup.kept > 0 {
            self.perhaps_look();
        }
        self.folder.write(LOG, "");
        if self.setup.method != Method::CopyTruncateWithoutAppend {
            self.offset = 0;
        }
        if self.generations.len() > self.setup.kept {
            self.delete(&self.name(self.setup.kept, self.setup.kept + 1));
            let mut lines = self.generations.pop_back().unwrap().lines;
            lines.retain(|line| !self.read.contains(line));
            self.lost.extend(&lines);
            self.unreported.extend(lines);
        }
        self.perhaps_look();
        if self.setup.plain < self.generations.len() {
            self.compress(self.setup.plain);
        }
    }

    fn compress(&mut self, index: usize) {
        let name = self.name(index, index + 1);
        let (extension, compress) = COMPRESSIONS[self.setup.compression];
        self.copy(&name, &format!("{name}.{extension}"), compress);
        self.perhaps_look();
        self.delete(&name);
        self.generations[index].extension = format!(".{extension}");
    }

    /// A bounded run takes a file as it finds it, so only a followed job sees half of one.
    fn copy(&mut self, from: &str, to: &str, convert: fn(&[u8]) -> Vec<u8>) {
        let bytes = convert(&fs::read(self.folder.path(from)).unwrap());
        let (start, rest) = bytes.split_at(self.random.usize(..=bytes.len()));
        self.folder.write(to, start);
        if self.setup.follow {
            self.perhaps_look();
        }
        self.folder.append(to, rest);
    }

    fn delete(&mut self, name: &str) {
        self.deleted.push(File::open(self.folder.path(name)).unwrap());
        self.folder.remove(name);
    }

    fn perhaps_look(&mut self) {
        if !self.stopped && self.random.u8(..4) == 0 {
            self.look();
        }
    }

    fn look(&mut self) {
        if self.driver.next == Next::Done {
            self.driver.open().unwrap();
        }
        // Until a line has been read, nothing shows which generation is the first.
        let may_warn = self.setup.kept < usize::MAX || self.read.is_empty();
        self.driver.room = self.random.usize(1..12);
        for line in self.driver.batch().unwrap() {
            assert!(self.read.insert(line.parse().unwrap()), "line {} was read twice", line.as_str());
        }
        assert_eq!(self.driver.rejected, []);
        let warnings = warnings::take();
        println!(
            "{} of {} lines read after {} rotations: {warnings:?}",
            self.read.len(),
            self.written,
            self.rotations
        );
        assert!(warnings.is_empty() || may_warn, "{warnings:?}");
        if !warnings.is_empty() {
            self.unreported.clear();
        }
    }

    fn restart(&mut self) {
        self.driver.clock += 1 << self.random.u8(..36);
        self.driver.restart(self.setup.spout(&self.folder));
        self.stopped = false;
    }

    fn catch_up(&mut self) {
        self.restart();
        let mut idle = 0;
        while idle < 2 {
            let txid = self.driver.txid;
            self.look();
            idle = if self.driver.txid == txid { idle + 1 } else { 0 };
        }
        let unread: Vec<_> =
            (0..self.written).filter(|line| !self.read.contains(line) && !self.lost.contains(line)).collect();
        assert_eq!(unread, [0; 0], "these lines are on disk, and were not read");
        // A reader that holds a file open can finish it after its deletion.
        assert!(self.unreported.is_subset(&self.read), "the loss of {:?} was not reported", self.unreported);
    }
}

#[test]
fn every_line_is_read_once_or_the_gap_is_reported() {
    let first: u64 = std::env::var("LEISTER_SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut read = 0;
    let mut lost = 0;
    for seed in (0..harness::scaled(150)).map(|case| first.wrapping_add(case.into())) {
        let mut model = Model::new(seed);
        model.catch_up();
        for _ in 0..60 {
            match model.random.u8(..20) {
                0..=6 => model.write(),
                7..=10 => model.rotate(),
                11 | 12 => model.stopped = true,
                13 => model.restart(),
                14 => model.catch_up(),
                _ if model.stopped => {}
                15 => {
                    model.driver.cut().unwrap();
                    model.driver.open().unwrap();
                    warnings::take();
                }
                _ => model.look(),
            }
        }
        model.catch_up();
        read += model.read.len();
        lost += model.lost.len();
    }
    assert!(read > 0 && lost > 0, "{read} lines were read and {lost} lost");
}
