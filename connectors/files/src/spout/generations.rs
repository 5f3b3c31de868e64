//! Finds the generations of a log under names that are not among the input, as `app.log.1` is not under `*.log`.
//!
//! Those that are there when a log is first seen were never input. They get a position that says so, and the log is
//! then *watched*: a generation that no position fits must have been the log since, and is read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hashbrown::{HashMap, HashSet};

use super::content::Content;
use super::failure::Failure;
use super::listing::Entry;
use super::matching::{Candidate, Matcher};
use super::position::Position;
use super::rotation::{Stamp, earlier_names, file_name, stamp, uncompressed};
use super::tracked::Tracked;

/// A log with more old generations than this is not watched, since each would cost a position.
const MAX_SKIPPED: usize = 1000;

/// What the tracked files say about a log.
#[derive(Default)]
struct Log {
    /// The tracked files that are or were the log.
    members: Vec<usize>,
    /// The one that has the log's name, or had it last. Dated files have none.
    namesake: Option<usize>,
    is_watched: bool,
    /// A file that has been read is still in its place, so the log has not rotated.
    is_intact: bool,
    /// Its rotator renames, and makes no copies.
    is_renamed: bool,
    /// The stamps of the generations outside the input that earlier files became.
    stamps: Vec<Stamp>,
    /// How many generations no position fits.
    unknown: usize,
}

impl Log {
    /// Whether a generation that no position fits was the log while the job existed.
    fn was_input(&self, stamp: &Stamp) -> bool {
        let mut alike = self.stamps.iter().filter(|known| known.is_like(stamp));
        match (self.is_watched, self.stamps.is_empty()) {
            (true, true) => !self.is_intact && stamp.is_typical(),
            (true, false) => alike.next().is_some(),
            (false, _) => alike.any(|known| known.age() < stamp.age()),
        }
    }

    fn is_crowded(&self) -> bool {
        !self.is_watched && self.unknown > MAX_SKIPPED
    }
}

/// By the path that the log has, after any link.
type Logs = HashMap<PathBuf, Log>;

impl Matcher<'_> {
    /// Searches the folders of the logs that are new or may have rotated.
    pub(super) fn find_generations(&mut self) {
        let due: Vec<usize> = (0..self.files.len()).filter(|&at| self.is_due(at)).collect();
        let folders: BTreeSet<PathBuf> =
            due.iter().flat_map(|&at| self.files[at].position.folders()).map(Path::to_owned).collect();
        let mut unknown = Vec::new();
        for folder in &folders {
            unknown.extend(self.siblings.files_in(folder).iter().cloned());
        }
        let mut is_settled = true;
        let mut crowded = HashSet::new();
        if !unknown.is_empty() {
            let names: HashSet<PathBuf> = unknown.iter().map(|entry| entry.path.clone()).collect();
            let unknown = self.match_known(unknown, &folders);
            let mut logs = self.logs(&folders);
            for (path, _) in unknown.iter().flat_map(|entry| self.logs_of(entry, &logs)).collect::<Vec<_>>() {
                logs.entry(path).or_default().unknown += 1;
            }
            for entry in unknown {
                // The original is deleted once its compressed copy is whole.
                let original = entry.path.with_file_name(uncompressed(&file_name(&entry.path)));
                if original == entry.path || !(names.contains(&original) || original.exists()) {
                    is_settled &= self.take_in(entry, &logs);
                }
            }
            crowded.extend(logs.values().filter(|log| log.is_crowded()).flat_map(|log| log.members.clone()));
        }

        let raced = self.has_raced();
        for (at, file) in self.files.iter_mut().enumerate() {
            file.was_sought |= file.position.folders().any(|folder| folders.contains(folder));
            file.may_have_rotated = false;
            if due.binary_search(&at).is_ok() {
                file.may_have_rotated = raced || !is_settled;
                let watch = !raced && !crowded.contains(&at) && file.entry.is_some();
                if watch && self.selection.misses_generations(&file.position) {
                    file.update(|position| position.watched = true);
                }
            }
        }
    }

    fn is_due(&self, at: usize) -> bool {
        let Tracked { position, may_have_rotated, .. } = &self.files[at];
        let is_missed = self.files[at].is_missed();
        (is_missed || *may_have_rotated)
            && self.selection.covers(position.path.as_ref())
            && (is_missed || self.selection.misses_generations(position))
    }

    /// Gives their positions to the generations that have one, and returns the others.
    fn match_known(&mut self, mut entries: Vec<Entry>, folders: &BTreeSet<PathBuf>) -> Vec<Entry> {
        let claimed: HashSet<_> =
            self.files.iter().filter_map(|file| Some(file.entry.as_ref()?.stat.node)).collect();
        let logs = self.logs(folders);
        entries.retain(|entry| !claimed.contains(&entry.stat.node) && !self.logs_of(entry, &logs).is_empty());
        let rest = self.by_inode(entries.into_iter().map(|entry| Candidate { entry, listed: false }));
        let rest = self.by_content(rest);
        let excluded = self.selection.excluded_nodes();
        // One that the input covers has come since the listing, and will be in the next.
        let is_outside =
            |entry: &Entry| !self.selection.covers(&entry.path) && !excluded.contains(&entry.stat.node);
        rest.into_iter().map(|candidate| candidate.entry).filter(is_outside).collect()
    }

    fn logs(&self, folders: &BTreeSet<PathBuf>) -> Logs {
        let mut logs = Logs::new();
        for (at, file) in self.files.iter().enumerate() {
            let position = &file.position;
            let homes =
                position.homes().filter(|home| home.parent().is_some_and(|folder| folders.contains(folder)));
            for home in homes.filter(|_| self.selection.covers(position.path.as_ref())) {
                let earlier = earlier_names(&file_name(home)).into_iter();
                for path in earlier.map(|(name, _)| home.with_file_name(name)).chain([home.to_owned()]) {
                    let rotated = file.entry.as_ref().filter(|_| position.rotated && !position.skipped);
                    let stamp = rotated.and_then(|entry| stamp(&file_name(&entry.path), &file_name(&path)));
                    let is_namesake = path == home;
                    let log = logs.entry(path).or_default();
                    log.members.push(at);
                    if is_namesake && (log.namesake.is_none() || file.is_listed()) {
                        log.namesake = Some(at);
                    }
                    log.is_watched |= position.watched;
                    log.is_intact |= file.is_listed() && file.is_started();
                    log.is_renamed |= stamp.is_some() && file.was_renamed;
                    log.stamps.extend(stamp);
                }
            }
        }
        logs
    }

    /// The logs that a file may be a generation of, by its name.
    fn logs_of(&self, entry: &Entry, logs: &Logs) -> Vec<(PathBuf, Stamp)> {
        let name = file_name(&entry.path);
        let had_input_name = || self.selection.covers(&entry.path.with_file_name(uncompressed(&name)));
        let earlier =
            earlier_names(&name).into_iter().map(|(log, stamp)| (entry.path.with_file_name(log), stamp));
        earlier
            .filter(|(path, _)| logs.get(path).is_some_and(|log| log.namesake.is_some() || had_input_name()))
            .collect()
    }

    /// Tracks a generation, to read it or to skip it. False if it must be looked at again.
    fn take_in(&mut self, entry: Entry, logs: &Logs) -> bool {
        let of: Vec<_> = self
            .logs_of(&entry, logs)
            .into_iter()
            .filter_map(|(path, stamp)| Some((logs.get(&path)?, stamp)))
            .collect();
        let input_of = of.iter().find(|(log, stamp)| log.was_input(stamp));
        let Some(&(log, _)) = input_of.or(of.first()) else { return true };
        let mut is_input = input_of.is_some();
        if entry.stat.size == 0 || (!is_input && log.is_crowded()) {
            return true;
        }
        let content = match Content::open(&entry) {
            Ok(Some(content)) => Some(content),
            Ok(None) => {
                self.raced = true;
                return false;
            }
            Err(cause) if is_input => {
                self.matches.unreadable.push(Failure::at(&entry.path)(cause));
                return false;
            }
            Err(_) => None,
        };
        if let Some(content) = &content {
            let is_fresh = !entry.stat.is_quiet(self.now, self.settings.options.rotation_wait);
            let is_copy = !log.is_renamed && self.is_copy_of_log(content, log);
            if is_fresh && (is_copy || (content.start.is_empty() && content.is_broken)) {
                return false;
            }
            is_input &= !is_copy;
        }

        if !is_input && self.known > 0 && !log.is_intact && (log.is_watched || log.stamps.is_empty()) {
            let path = entry.path.display();
            self.matches.gaps.push(format!(
                "{path} is named like a rotated log, but is not read; if its lines are input, name it as input"
            ));
        }
        let position = match log.namesake.map(|at| &self.files[at].position) {
            Some(Position { path, target, .. }) => {
                Position { path: path.clone(), target: target.clone(), ..Position::default() }
            }
            None => {
                let path = entry.path.with_file_name(uncompressed(&file_name(&entry.path)));
                Position { path: self.selection.absolute(&path), ..Position::default() }
            }
        };
        let position = Position { skipped: !is_input, watched: !log.is_crowded(), ..position };
        self.add(position, Candidate { entry, listed: false }, content.as_ref());
        true
    }

    /// Whether the log as it is now holds this content, as it does between a copy and a truncation.
    fn is_copy_of_log(&self, content: &Content, log: &Log) -> bool {
        let Some(file) = log.namesake.map(|at| &self.files[at]).filter(|file| file.is_listed()) else {
            return false;
        };
        // The log may have been truncated since it was matched with its position.
        let has_head = file.is_started() && file.position.read.has_head(&content.start);
        let current = || Content::open(file.entry.as_ref()?).ok().flatten();
        let is_empty = content.start.is_empty();
        has_head
            || (is_empty && !content.is_compressed())
            || (!is_empty && current().is_some_and(|log| log.start.starts_with(&content.start)))
    }
}
