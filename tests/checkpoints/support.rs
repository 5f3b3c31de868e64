use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::free_address;
use harness::programs::{Folder, Run};

/// A folder whose `in` gets text, and the counts of all that it has had.
pub struct Words {
    pub folder: Folder,
    counts: BTreeMap<String, u64>,
    rng: fastrand::Rng,
    files: usize,
}

impl Words {
    pub fn new() -> Self {
        Self { folder: Folder::new(), counts: BTreeMap::new(), rng: fastrand::Rng::with_seed(1), files: 0 }
    }

    /// Adds a file with lines of four words.
    pub fn add(&mut self, lines: usize, vocabulary: u32) {
        let mut text = String::new();
        for position in 1..=4 * lines {
            let word = format!("w{}", self.rng.u32(..vocabulary));
            text += &word;
            text.push(if position % 4 == 0 { '\n' } else { ' ' });
            *self.counts.entry(word).or_default() += 1;
        }
        self.files += 1;
        self.folder.append(&format!("in/{}", self.files), text);
    }

    /// Whatever a run then prints, it has from its stores.
    pub fn forget_input(&self) {
        self.lose("in");
        fs::create_dir(self.folder.path("in")).unwrap();
    }

    pub fn lose(&self, folder: &str) {
        if self.folder.path(folder).exists() {
            fs::remove_dir_all(self.folder.path(folder)).unwrap();
        }
    }

    pub fn count(&self, flags: &str) -> Command {
        self.folder.leister(&format!("wordcount in {flags}"))
    }

    pub fn table(&self) -> String {
        let mut rows = Vec::from_iter(&self.counts);
        rows.sort_by_key(|&(word, count)| (std::cmp::Reverse(count), word));
        rows.into_iter().map(|(word, count)| format!("{word}\t{count}\n")).collect()
    }

    #[track_caller]
    pub fn is_exact(&self, flags: &str) {
        assert!(self.count(flags).ok() == self.table(), "the counts differ with {flags}");
    }

    /// Counts in a cluster with a process on each of these data folders.
    #[track_caller]
    pub fn is_exact_on(&self, disks: &[&str], flags: &str, set_up: impl Fn(&mut Command)) {
        let addresses = Vec::from_iter(disks.iter().map(|_| free_address())).join(",");
        let start = |(index, disk)| {
            let mut command = self.count(&format!(
                "{flags} --workers 1 --data-dir {disk} --cluster {addresses} --process {index}"
            ));
            set_up(command.env("LEISTER_CLUSTER_SECRET", "only for these tests"));
            command.start()
        };
        let started = Vec::from_iter(disks.iter().enumerate().map(start));
        for (index, outcome) in started.into_iter().map(|process| process.finish()).enumerate() {
            assert_eq!(outcome.code, Some(0), "process {index}: {}", outcome.stderr);
            assert!(index > 0 || outcome.stdout == self.table(), "the counts differ on {disks:?}");
        }
    }
}

/// In order.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files =
        Vec::from_iter(paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }));
    files.sort();
    files
}
