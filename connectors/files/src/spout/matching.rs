//! Works out which listed file is which tracked one.
//!
//! A file takes over a position only if it holds the bytes that the position has read. Among such files, the
//! one with the same inode comes first, then one at the same path, then one that looks moved or rotated.

use std::collections::BTreeSet;
use std::fs;
use std::hash::Hash;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use hashbrown::{HashMap, HashSet};
use leister_formats::{Progress, ProgressTracker};
use xxhash_rust::xxh3::xxh3_64;

use super::content::Content;
use super::failure::Failure;
use super::listing::{Entry, Listing, Selection, is_gone};
use super::options::Settings;
use super::position::Position;
use super::rotation::{earlier_names, file_name, is_renumbered, stamp};
use super::siblings::Siblings;
use super::stat::{Stat, link_target};
use super::tracked::Tracked;

/// File times are this coarse at worst, so a younger file can change again without its time changing.
const TIME_RESOLUTION: Duration = Duration::from_secs(2);

pub(super) struct Matcher<'a> {
    pub files: &'a mut Vec<Tracked>,
    /// How many of them were tracked before this scan.
    pub known: usize,
    pub selection: &'a Selection,
    pub settings: &'a Settings,
    pub siblings: Siblings,
    pub now: SystemTime,
    /// A file moved between being listed and being opened.
    pub raced: bool,
    pub matches: Matches,
}

#[derive(Default)]
pub(super) struct Matches {
    /// Some file has to wait for another scan.
    pub unsettled: bool,
    /// The tracked files that have gone missing since the last scan.
    pub vanished: Vec<usize>,
    pub unreadable: Vec<Failure>,
    /// Where lines are lost, or may be.
    pub gaps: Vec<String>,
    pub looked_at: usize,
}

/// A file that no position has claimed yet.
pub(super) struct Candidate {
    pub entry: Entry,
    /// If not, it lies beside the input, and only counts as a generation of a log.
    pub listed: bool,
}

impl<'a> Matcher<'a> {
    /// Sets the entry of every tracked file and adds the new ones.
    pub fn run(files: &'a mut Vec<Tracked>, selection: &'a Selection, settings: &'a Settings) -> Matches {
        files.iter_mut().for_each(|file| (file.entry, file.was_sought) = (None, !file.position.skipped));
        let Listing { entries, unreadable } = selection.list();
        let mut matcher = Self {
            known: files.len(),
            files,
            selection,
            settings,
            siblings: Siblings::new(&entries),
            now: SystemTime::now(),
            raced: false,
            matches: Matches { unreadable, ..Matches::default() },
        };
        let mut rest = matcher.by_inode(entries.into_iter().map(|entry| Candidate { entry, listed: true }));
        matcher.find_renamed();
        if !rest.is_empty() {
            for parts in [usize::MAX, 4, 2, 1] {
                rest = matcher.by_path_end(rest, parts);
            }
            let rest = matcher.by_content(rest);
            matcher.add_new(rest);
        }
        matcher.find_generations();

        let is_missing = |file: &Tracked| file.entry.is_none() && !file.lost && file.was_sought;
        let missing: Vec<_> = (0..matcher.files.len()).filter(|&at| is_missing(&matcher.files[at])).collect();
        if matcher.has_raced() {
            matcher.matches.unsettled |= matcher.raced || !missing.is_empty();
        } else {
            matcher.matches.vanished = missing;
            matcher.find_gaps();
        }
        Matches { looked_at: matcher.files.len() + matcher.siblings.looked_at, ..matcher.matches }
    }

    /// If so, a file that was not found may have been renamed during the scan.
    pub fn has_raced(&self) -> bool {
        self.raced || self.siblings.raced
    }

    pub fn by_inode(&mut self, all: impl IntoIterator<Item = Candidate>) -> Vec<Candidate> {
        let index = self.index_missing(|file| file.position.file);
        let mut rest = Vec::new();
        for candidate in all {
            let stat = candidate.entry.stat;
            let mut alike = index.get(&stat.id).into_iter().flatten().copied();
            let Some(at) = alike.find(|&at| self.files[at].entry.is_none()) else {
                rest.push(candidate);
                continue;
            };
            self.files[at].was_renamed |= !candidate.listed && !self.files[at].position.rotated;
            let is_verified = self.files[at].verified == Some(stat.version);
            // No copy may take the position of a file that was renamed just now, or cannot be opened.
            let Some(content) = (!is_verified).then(|| self.open(&candidate)).flatten() else {
                self.claim(at, candidate, None);
                continue;
            };
            let file = &mut self.files[at];
            let is_other = !file.is_started() && file.position.key != self.settings.key(&content);
            let was_unclear = file.position.key.is_none() || file.position.compressed;
            if is_other && was_unclear && candidate.listed {
                // It was seen too early to tell what it is, and may turn out to be a rotator's copy.
                file.lost = true;
                file.position.file = None;
                rest.push(candidate);
            } else if (is_other && !was_unclear) || matches!(self.fits(at, &content), Ok(false)) {
                self.files[at].update(|position| (position.file, position.rotated) = (None, true));
                rest.push(candidate);
            } else {
                self.claim(at, candidate, Some(&content));
            }
        }
        rest
    }

    /// Finds the missing files that were renamed within their folder, to a name that is not among the input.
    fn find_renamed(&mut self) {
        let mut ids = HashSet::new();
        let mut folders = BTreeSet::new();
        for file in self.files.iter_mut().filter(|file| file.is_missed()) {
            if self.selection.covers(file.position.path.as_ref()) {
                // The first release did not store where a link led.
                if file.position.target.is_none() && file.may_have_rotated {
                    file.update(|position| position.target = link_target(position.path.as_ref()));
                }
                ids.extend(file.position.file);
                folders.extend(file.position.folders());
            }
        }
        let mut found = Vec::new();
        for folder in folders {
            found.extend(
                self.siblings.files_in(folder).iter().filter(|entry| ids.contains(&entry.stat.id)).cloned(),
            );
        }
        self.by_inode(found.into_iter().map(|entry| Candidate { entry, listed: false }));
    }

    /// Matches files that were saved anew, restored or moved to another disk, by the last parts of the path.
    fn by_path_end(&mut self, all: Vec<Candidate>, parts: usize) -> Vec<Candidate> {
        let name = |path: &str| {
            Path::new(path)
                .components()
                .rev()
                .take(parts)
                .map(|part| part.as_os_str().to_owned())
                .collect::<Vec<_>>()
        };
        let index = self.index_missing(|file| {
            (file.is_started() && !file.position.rotated).then(|| name(&file.position.path))
        });
        if index.is_empty() {
            return all;
        }
        let mut rest = Vec::new();
        for candidate in all {
            let Some(alike) = index.get(&name(&self.selection.absolute(&candidate.entry.path))) else {
                rest.push(candidate);
                continue;
            };
            if let Some(content) = self.open(&candidate) {
                rest.extend(self.claim_first(alike.iter().copied(), candidate, &content));
            }
        }
        rest
    }

    /// Matches the copies that rotation makes. Any other file with the same content is another file.
    pub fn by_content(&mut self, all: Vec<Candidate>) -> Vec<Candidate> {
        let index = self.index_missing(|file| {
            file.is_started().then(|| (file.position.read.fingerprint_len(), file.position.read.head))
        });
        if index.is_empty() {
            return all;
        }
        let lengths: BTreeSet<usize> = index.keys().map(|&(length, _)| length).collect();
        let mut rest = Vec::new();
        for candidate in all {
            let Some(content) = self.open(&candidate) else {
                rest.extend((!candidate.listed).then_some(candidate));
                continue;
            };
            let path = self.selection.absolute(&candidate.entry.path);
            let with_hole = (content.hole > 0).then(|| content.with_hole());
            let heads = [&content].into_iter().chain(&with_hole).flat_map(|content| {
                lengths.iter().rev().filter_map(|&n| Some((n, xxh3_64(content.start.get(..n)?))))
            });
            let alike = heads.filter_map(|head| index.get(&head)).flatten().copied();
            let related = alike.filter(|&at| {
                let old = &self.files[at].position;
                (old.rotated && old.missing_since.is_none() && old.path != path)
                    || old.compressed != content.is_compressed()
                    || is_generation(&candidate.entry, old)
                    || is_renumbered(&old.path, &path)
            });
            rest.extend(self.claim_first(related.collect::<Vec<_>>(), candidate, &content));
        }
        self.by_short_copy(rest)
    }

    /// Matches a copy that ends before its position, since lines were read between the copy and the truncation.
    fn by_short_copy(&mut self, mut rest: Vec<Candidate>) -> Vec<Candidate> {
        for at in 0..self.known {
            let file = &self.files[at];
            if !(file.is_missed() && file.is_started() && file.position.file.is_none()) {
                continue;
            }
            let copy = rest.iter().enumerate().find_map(|(place, Candidate { entry, .. })| {
                let content =
                    is_generation(entry, &file.position).then(|| Content::open(entry).ok()?)??;
                Some((place, self.end_of_short_copy(&file.position, &content)?, content))
            });
            if let Some((place, end, content)) = copy {
                self.files[at].update(|position| position.read = end);
                self.claim(at, rest.remove(place), Some(&content));
            }
        }
        rest
    }

    fn end_of_short_copy(&self, position: &Position, content: &Content) -> Option<Progress> {
        let read = position.read;
        let starts_alike = match content.start.len() < read.fingerprint_len() {
            true => self.settings.key(content) == position.key,
            false => read.has_head(&content.start),
        };
        if !starts_alike || content.hole != position.hole {
            return None;
        }
        content.progress_at(content.length_below(read.offset).ok()??, read).ok()
    }

    fn add_new(&mut self, all: Vec<Candidate>) {
        for candidate in all {
            let Some(content) = self.open(&candidate) else { continue };
            let path = self.selection.absolute(&candidate.entry.path);
            self.add(Position { path, ..Position::default() }, candidate, Some(&content));
        }
        self.hold_back_copies();
    }

    pub fn add(&mut self, position: Position, candidate: Candidate, content: Option<&Content>) {
        let partition = format!("{}#{:012x}", file_name(&position.path), fastrand::u64(..1 << 48));
        self.files.push(Tracked::new(partition.into(), position));
        self.claim(self.files.len() - 1, candidate, content);
    }

    /// A rotator copies first, and truncates or deletes after. In between, the copy looks like a second file with the same content.
    fn hold_back_copies(&mut self) {
        let options = &self.settings.options;
        // The first run of a bounded job does not wait for the rotator.
        if !options.follow && self.known == 0 {
            return;
        }
        let originals: HashSet<(String, Option<u64>)> = self
            .files
            .iter()
            .filter(|file| file.position.key.is_some())
            .filter_map(|file| Some((file_name(&file.entry.as_ref()?.path).into_owned(), file.position.key)))
            .collect();
        let is_fresh_copy = |Tracked { entry, position, .. }: &mut Tracked| {
            let mut names = earlier_names(&file_name(&position.path)).into_iter();
            entry.as_ref().is_some_and(|entry| !entry.stat.is_quiet(self.now, options.rotation_wait))
                && names.any(|(name, _)| originals.contains(&(name, position.key)))
        };
        self.matches.unsettled |= self.files.extract_if(self.known.., is_fresh_copy).count() > 0;
    }

    /// The files that have no entry yet, those read furthest first.
    fn index_missing<K: Eq + Hash>(&self, key: impl Fn(&Tracked) -> Option<K>) -> HashMap<K, Vec<usize>> {
        let mut index: HashMap<K, Vec<usize>> = HashMap::new();
        for (at, file) in self.files.iter().enumerate().filter(|(_, file)| file.entry.is_none()) {
            if let Some(key) = key(file) {
                index.entry(key).or_default().push(at);
            }
        }
        for alike in index.values_mut() {
            alike.sort_by_key(|&at| std::cmp::Reverse(self.files[at].position.read.offset));
        }
        index
    }

    fn open(&mut self, Candidate { entry, listed }: &Candidate) -> Option<Content> {
        match Content::open(entry) {
            Ok(content) => {
                self.raced |= content.is_none();
                content
            }
            Err(cause) => {
                self.matches.unreadable.extend(listed.then(|| Failure::at(&entry.path)(cause)));
                None
            }
        }
    }

    fn fits(&mut self, at: usize, content: &Content) -> io::Result<bool> {
        let file = &mut self.files[at];
        let Position { read, hole, .. } = file.position;
        if hole == content.hole || read.offset == 0 {
            return Ok(read.offset == 0 || content.resume(&read)?.is_some());
        }
        // The first release counted a hole as content.
        let counts_hole =
            hole == 0 && read.offset > content.hole && content.with_hole().resume(&read)?.is_some();
        if counts_hole {
            let read = content.progress_at(read.offset - content.hole, read)?;
            file.update(|position| (position.read, position.hole) = (read, content.hole));
        }
        Ok(counts_hole)
    }

    /// Gives the candidate the first position that it fits, or hands it back.
    fn claim_first(
        &mut self,
        alike: impl IntoIterator<Item = usize>,
        candidate: Candidate,
        content: &Content,
    ) -> Option<Candidate> {
        for at in alike {
            let Tracked { entry, position, .. } = &self.files[at];
            // A job that was copied with its input has the same relative paths, and leaves the originals behind.
            let copied = position.relative.is_some() && position.relative == relative(&candidate.entry);
            // A file that merely starts as a skipped one did must not be skipped.
            let is_longer = position.skipped && content.start.len() as u64 > position.read.offset;
            if entry.is_some() || is_longer || (!copied && is_in_place(position)) {
                continue;
            }
            match self.fits(at, content) {
                Ok(false) => {}
                Ok(true) => {
                    self.claim(at, candidate, Some(content));
                    return None;
                }
                // It may be the file, and must not be read from its start.
                Err(cause) => {
                    self.matches.unreadable.push(Failure::at(&candidate.entry.path)(cause));
                    return None;
                }
            }
        }
        Some(candidate)
    }

    fn claim(&mut self, at: usize, Candidate { entry, listed }: Candidate, content: Option<&Content>) {
        let file = &mut self.files[at];
        let path = if listed { self.selection.absolute(&entry.path) } else { file.position.path.clone() };
        if file_name(&path) != file_name(&file.position.path) {
            file.renamed_from = Some(file.position.path.clone());
        }
        file.update(|position| {
            if listed {
                if content.is_some() || path != position.path {
                    position.target = link_target(path.as_ref());
                }
                position.relative = relative(&entry);
                if std::mem::take(&mut position.skipped) {
                    position.read = Progress::default();
                }
            }
            position.path = path;
            position.rotated = !listed;
            position.file = Some(entry.stat.id);
            position.missing_since = None;
            let Some(content) = content else { return };
            position.compressed = content.is_compressed();
            position.hole = content.hole;
            if position.read.offset == 0 {
                position.key = self.settings.key(content);
            }
            if position.skipped {
                let mut start = ProgressTracker::default();
                start.pass(&content.start);
                position.read = start.progress();
            }
        });
        if let Some(content) = content {
            let lasts = content.is_compressed() || entry.stat.is_quiet(self.now, TIME_RESOLUTION);
            file.verified = lasts.then_some(entry.stat.version);
            file.binary = content.binary;
            if !file.is_started() {
                // Without a fingerprint, nothing shows whether it was copied and truncated.
                file.drained = None;
                file.may_have_rotated = true;
            }
        }
        file.entry = Some(entry);
        file.lost = false;
    }
}

fn is_generation(entry: &Entry, of: &Position) -> bool {
    of.homes().any(|home| stamp(&file_name(&entry.path), &file_name(home)).is_some())
}

fn relative(entry: &Entry) -> Option<String> {
    let parts = entry.path.components().filter(|part| *part != Component::CurDir);
    entry.path.is_relative().then(|| parts.collect::<PathBuf>().to_string_lossy().into_owned())
}

/// Whether a file that was not listed may still be where it was: this run was not asked to read it, or may not look.
pub(super) fn is_in_place(position: &Position) -> bool {
    let path = Path::new(&position.path);
    match fs::metadata(path) {
        Ok(metadata) => Some(Stat::new(path, &metadata).id) == position.file,
        Err(error) => !is_gone(&error),
    }
}
