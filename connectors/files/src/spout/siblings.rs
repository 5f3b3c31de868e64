//! The files that lie beside the input, among which rotated ones are sought.

use std::fs;
use std::path::{Path, PathBuf};

use hashbrown::{HashMap, HashSet};

use super::listing::{Entry, children};
use super::stat::Stat;

/// Reads each folder once in a scan.
pub(super) struct Siblings {
    /// The files that are listed, or were met under another name.
    seen: HashSet<(u64, u64)>,
    folders: HashMap<PathBuf, Vec<Entry>>,
    pub looked_at: usize,
    /// A file went while its folder was read, so that it may have been missed under its new name.
    pub raced: bool,
}

impl Siblings {
    pub fn new(listed: &[Entry]) -> Self {
        let seen = listed.iter().map(|entry| entry.stat.node).collect();
        Self { seen, folders: HashMap::new(), looked_at: 0, raced: false }
    }

    /// The files in a folder that are not listed, by name.
    pub fn files_in(&mut self, folder: &Path) -> &[Entry] {
        self.folders.entry(folder.to_owned()).or_insert_with(|| {
            let mut entries = Vec::new();
            for path in children(folder).unwrap_or_default() {
                self.looked_at += 1;
                match fs::metadata(&path) {
                    Ok(metadata) if metadata.is_file() => {
                        let stat = Stat::new(&path, &metadata);
                        entries.extend(self.seen.insert(stat.node).then_some(Entry { path, stat }));
                    }
                    Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                        self.raced |= !path.is_symlink()
                    }
                    _ => {}
                }
            }
            entries
        })
    }
}
