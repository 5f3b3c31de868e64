//! Says where lines may have been lost, once files are gone.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Instant;

use hashbrown::{HashMap, HashSet};

use super::matching::{Matcher, is_in_place};
use super::rotation::{earlier_names, file_name};
use super::tracked::Tracked;

/// The state of the files after a scan.
struct Gaps<'a> {
    known: &'a [Tracked],
    /// The paths among the input.
    listed: HashSet<&'a Path>,
    /// By key, when the latest of the files that are there was first seen.
    last_seen: HashMap<u64, Instant>,
    /// The logs that have a new generation.
    rotated: HashSet<PathBuf>,
}

impl Matcher<'_> {
    pub(super) fn find_gaps(&mut self) {
        let (known, new) = self.files.split_at(self.known);
        let vanished = self.matches.vanished.iter().map(|&at| &self.files[at]);
        let is_news = |Tracked { position, .. }: &&Tracked| {
            position.missing_since.is_none()
                && !position.skipped
                && position.refused.is_none()
                && self.selection.covers(position.path.as_ref())
                && !is_in_place(position)
        };
        let vanished: Vec<&Tracked> = vanished.filter(is_news).collect();
        if known.is_empty() || (new.is_empty() && vanished.is_empty()) {
            return;
        }
        let listed =
            self.files.iter().filter(|file| file.is_listed()).map(|file| file.position.path.as_ref());
        let copies = self.files.iter().filter(|file| file.entry.is_some());
        let mut last_seen = HashMap::new();
        for (key, seen) in copies.filter_map(|file| file.position.key.zip(file.first_seen)) {
            last_seen.entry(key).and_modify(|last| *last = seen.max(*last)).or_insert(seen);
        }
        let mut gaps = Gaps { known, listed: listed.collect(), last_seen, rotated: HashSet::new() };
        let generations = new.iter().filter(|file| has_content(file) && !file.position.skipped);
        gaps.rotated = generations.filter_map(|file| gaps.log_of(file)).collect();

        let pruned = vanished.iter().filter_map(|file| gaps.log_of(file));
        let mut changed: HashSet<PathBuf> =
            pruned.filter(|log| gaps.listed.contains(log.as_path())).collect();
        changed.extend(gaps.rotated.iter().cloned());
        for file in vanished {
            if let Some(gap) = gaps.in_file(file) {
                changed.remove(Path::new(&file.position.path));
                self.matches.gaps.extend(file.is_ours(self.settings).then_some(gap));
            }
        }
        self.matches.gaps.extend(gaps.without_known_generation(changed).iter().map(|log| {
            format!("{} has rotated, and its oldest generations may have been deleted unread", log.display())
        }));
    }
}

impl Gaps<'_> {
    /// What was or may have been lost with a file that has vanished.
    fn in_file(&self, file: &Tracked) -> Option<String> {
        let position = &file.position;
        let path = Path::new(&position.path);
        let line = position.read.lines + 1;
        if self.is_copied(file) {
            return None;
        }
        if position.behind {
            return Some(format!(
                "{} is gone or was overwritten, and was not read from line {line} on",
                path.display()
            ));
        }
        // A position has no file once that was truncated.
        let was_current = (!position.rotated || position.file.is_none()) && !position.compressed;
        // A spool file is meant to be deleted, and so is an old generation.
        let name = file_name(path);
        let is_log = (self.listed.contains(path) || name.ends_with("log"))
            && !earlier_names(&name).iter().any(|(_, stamp)| stamp.is_typical());
        // What was written to an empty log may be in its new generation.
        let may_live_on = !has_content(file) && self.rotated.contains(path);
        (was_current && is_log && !may_live_on).then(|| {
            format!(
                "{} was moved away, deleted or overwritten, so anything written to it from line {line} on is not \
                 read; if it is rotated to another folder, name that folder as input",
                path.display()
            )
        })
    }

    /// Those of the logs that were known, and of which nothing known is left. Rotators delete the oldest first, so
    /// nothing is missing after a generation that is still there.
    fn without_known_generation(&self, logs: HashSet<PathBuf>) -> BTreeSet<PathBuf> {
        let mut were_known = BTreeSet::new();
        let mut are_whole = BTreeSet::new();
        for file in self.known.iter().take_while(|_| !logs.is_empty()) {
            let rotated_from = self.log_of(file);
            let is_left = file.entry.is_some() || self.is_copied(file);
            let is_proof = is_left && (rotated_from.is_some() || has_content(file));
            let log = rotated_from.unwrap_or_else(|| file.position.path.clone().into());
            if logs.contains(&log) {
                let set = if is_proof { &mut are_whole } else { &mut were_known };
                set.insert(log);
            }
        }
        &were_known - &are_whole
    }

    /// A file that nothing was read from has no fingerprint, so its copy is tracked as a later file.
    fn is_copied(&self, file: &Tracked) -> bool {
        let copy_seen = file.position.key.and_then(|key| self.last_seen.get(&key).copied());
        !file.is_started() && copy_seen > file.first_seen
    }

    /// The log that a file is a generation of.
    fn log_of(&self, file: &Tracked) -> Option<PathBuf> {
        let path = Path::new(&file.position.path);
        let typical = earlier_names(&file_name(path)).into_iter().filter(|(_, stamp)| stamp.is_typical());
        let by_name =
            typical.map(|(log, _)| path.with_file_name(log)).find(|log| self.listed.contains(log.as_path()));
        by_name.or_else(|| file.position.rotated.then(|| path.to_owned()))
    }
}

fn has_content(file: &Tracked) -> bool {
    file.position.key.is_some() || file.position.compressed
}
