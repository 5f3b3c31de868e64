//! Works out which listed file is which tracked one.
//!
//! A file takes over a position only if it holds the bytes that the position has read. Among such files, the
//! one with the same inode comes first, then one at the same path, then one that looks moved or rotated.

use std::collections::BTreeSet;
use std::fs;
use std::hash::Hash;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use hashbrown::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::content::Content;
use super::failure::Failure;
use super::listing::{Entry, Selection, children};
use super::options::Settings;
use super::rotation::{earlier_names, file_name, is_renumbered};
use super::stat::Stat;
use super::tracked::{Position, Tracked};

/// File times are this coarse at worst, so a younger file can change again without its time changing.
const TIME_GRAIN: Duration = Duration::from_secs(2);

pub(super) struct Survey<'a> {
    files: &'a mut Vec<Tracked>,
    selection: &'a Selection,
    settings: &'a Settings,
    now: SystemTime,
    unsettled: bool,
}

/// A file that no position has claimed yet.
struct Candidate {
    entry: Entry,
    /// If not, it lies beside the input, and only counts as the rest of a rotated file.
    listed: bool,
}

impl<'a> Survey<'a> {
    /// Sets the entry of every tracked file and adds the new ones. Says whether some file has to wait.
    pub fn run(
        files: &'a mut Vec<Tracked>,
        selection: &'a Selection,
        settings: &'a Settings,
    ) -> Result<bool, Failure> {
        let mut survey = Self { files, selection, settings, now: SystemTime::now(), unsettled: false };
        survey.files.iter_mut().for_each(|file| file.entry = None);
        let listed = selection.list()?;
        let nodes = listed.iter().map(|entry| entry.stat.node).collect();
        let mut rest = survey.by_inode(listed.into_iter().map(|entry| Candidate { entry, listed: true }))?;
        let beside = survey.beside_the_missing(&nodes);
        rest.extend(survey.by_inode(beside)?);
        if !rest.is_empty() {
            for parts in [usize::MAX, 4, 2, 1] {
                rest = survey.by_path_end(rest, parts)?;
            }
            let rest = survey.by_content(rest)?;
            survey.add_new(rest)?;
        }
        Ok(survey.unsettled)
    }

    fn by_inode(&mut self, all: impl IntoIterator<Item = Candidate>) -> Result<Vec<Candidate>, Failure> {
        let index = self.index_missing(|file| file.position.file);
        let mut rest = Vec::new();
        for candidate in all {
            let stat = candidate.entry.stat;
            let mut alike = index.get(&stat.id).into_iter().flatten().copied();
            let Some(at) = alike.find(|&at| self.files[at].entry.is_none()) else {
                rest.push(candidate);
                continue;
            };
            if self.files[at].verified == Some(stat.version) {
                self.claim(at, candidate, None);
                continue;
            }
            match self.open(&candidate.entry)? {
                // It was seen too early to tell what it is, and may turn out to be a rotator's copy.
                Some(content)
                    if candidate.listed
                        && !self.files[at].is_started()
                        && self.files[at].position.key != self.settings.key(&content) =>
                {
                    self.files[at].lost = true;
                    rest.push(candidate);
                }
                Some(content) if self.fits(at, &candidate, &content)? => {
                    self.claim(at, candidate, Some(&content))
                }
                Some(_) => {
                    self.files[at].update(|position| (position.file, position.rotated) = (None, true));
                    rest.push(candidate);
                }
                // It was renamed just now. No copy may take its position meanwhile.
                None => self.claim(at, candidate, None),
            }
        }
        Ok(rest)
    }

    /// What a missing file may have been rotated to, under a name that is not among the input.
    fn beside_the_missing(&self, listed: &HashSet<(u64, u64)>) -> Vec<Candidate> {
        let sought = self.files.iter().filter(|file| file.entry.is_none() && !file.lost);
        let sought: Vec<_> =
            sought.filter(|file| self.selection.covers(file.position.path.as_ref())).collect();
        let ids: HashSet<u64> = sought.iter().filter_map(|file| file.position.file).collect();
        let names: HashSet<_> =
            sought.iter().map(|file| file_name(&file.position.path).into_owned()).collect();
        let folders: BTreeSet<_> =
            sought.iter().filter_map(|f| Path::new(&f.position.path).parent()).collect();
        let paths = folders.into_iter().flat_map(|folder| children(folder).unwrap_or_default());
        paths
            .filter_map(|path| {
                let stat = Stat::new(&path, &fs::metadata(&path).ok().filter(fs::Metadata::is_file)?);
                let rotated = || earlier_names(&file_name(&path)).iter().any(|name| names.contains(name));
                let wanted = !listed.contains(&stat.node) && (ids.contains(&stat.id) || rotated());
                wanted.then_some(Candidate { entry: Entry { path, stat }, listed: false })
            })
            .collect()
    }

    /// Matches files that were saved anew, restored or moved to another disk, by the last parts of the path.
    fn by_path_end(&mut self, all: Vec<Candidate>, parts: usize) -> Result<Vec<Candidate>, Failure> {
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
            return Ok(all);
        }
        let mut rest = Vec::new();
        for candidate in all {
            let Some(alike) = index.get(&name(&self.selection.absolute(&candidate.entry.path))) else {
                rest.push(candidate);
                continue;
            };
            if let Some(content) = self.open(&candidate.entry)? {
                rest.extend(self.claim_first(alike.iter().copied(), candidate, &content)?);
            }
        }
        Ok(rest)
    }

    /// Matches the copies that rotation makes. Any other file with the same content is another file.
    fn by_content(&mut self, all: Vec<Candidate>) -> Result<Vec<Candidate>, Failure> {
        let index = self.index_missing(|file| {
            file.is_started().then(|| (file.position.read.mark_len(), file.position.read.head))
        });
        if index.is_empty() {
            return Ok(all);
        }
        let lengths: BTreeSet<usize> = index.keys().map(|&(length, _)| length).collect();
        let mut rest = Vec::new();
        for candidate in all {
            let Some(content) = self.open(&candidate.entry)? else { continue };
            let path = self.selection.absolute(&candidate.entry.path);
            let earlier = earlier_names(&file_name(&path));
            let heads = lengths.iter().rev().filter_map(|&n| Some((n, xxh3_64(content.start.get(..n)?))));
            let alike = heads.filter_map(|head| index.get(&head)).flatten().copied();
            let related = alike.filter(|&at| {
                let old = &self.files[at].position;
                (old.rotated && old.missing_since.is_none() && old.path != path)
                    || old.compressed != content.is_compressed()
                    || (!earlier.is_empty() && earlier.iter().any(|name| *name == file_name(&old.path)))
                    || is_renumbered(&old.path, &path)
            });
            rest.extend(self.claim_first(related.collect::<Vec<_>>(), candidate, &content)?);
        }
        Ok(rest)
    }

    fn add_new(&mut self, all: Vec<Candidate>) -> Result<(), Failure> {
        let known = self.files.len();
        for candidate in all.into_iter().filter(|candidate| candidate.listed) {
            let Some(content) = self.open(&candidate.entry)? else { continue };
            let path = self.selection.absolute(&candidate.entry.path);
            let partition = format!("{}#{:012x}", file_name(&path), fastrand::u64(..1 << 48));
            self.files.push(Tracked::new(partition.into(), Position { path, ..Position::default() }));
            self.claim(self.files.len() - 1, candidate, Some(&content));
        }
        self.hold_back_copies(known);
        Ok(())
    }

    /// A rotator copies first, and truncates or deletes after. In between, the copy looks like a twin.
    fn hold_back_copies(&mut self, known: usize) {
        let options = &self.settings.options;
        // A bounded run does not keep its user waiting for twins that it meets together.
        let present = if options.follow { &self.files[..] } else { &self.files[..known] };
        let originals: HashSet<(String, Option<u64>)> = present
            .iter()
            .filter(|file| file.entry.is_some() && file.position.key.is_some())
            .map(|file| (file_name(&file.position.path).into_owned(), file.position.key))
            .collect();
        let is_fresh_copy = |Tracked { entry, position, .. }: &mut Tracked| {
            let mut names = earlier_names(&file_name(&position.path)).into_iter();
            entry.as_ref().is_some_and(|entry| !entry.stat.is_quiet(self.now, options.rotation_wait))
                && names.any(|name| originals.contains(&(name, position.key)))
        };
        self.unsettled |= self.files.extract_if(known.., is_fresh_copy).count() > 0;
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

    fn open(&mut self, entry: &Entry) -> Result<Option<Content>, Failure> {
        let content = Content::open(entry).map_err(Failure::at(&entry.path))?;
        self.unsettled |= content.is_none();
        Ok(content)
    }

    fn fits(&self, at: usize, candidate: &Candidate, content: &Content) -> Result<bool, Failure> {
        let rest = content.resume(&self.files[at].position.read);
        Ok(rest.map_err(Failure::at(&candidate.entry.path))?.is_some())
    }

    /// Gives the candidate the first position that it fits, or hands it back.
    fn claim_first(
        &mut self,
        alike: impl IntoIterator<Item = usize>,
        candidate: Candidate,
        content: &Content,
    ) -> Result<Option<Candidate>, Failure> {
        for at in alike {
            let file = &self.files[at];
            // A job that was copied with its input has the same relative paths, and leaves the originals behind.
            let copied =
                file.position.relative.is_some() && file.position.relative == relative(&candidate.entry);
            if file.entry.is_none()
                && self.fits(at, &candidate, content)?
                && (copied || !is_in_place(&file.position))
            {
                self.claim(at, candidate, Some(content));
                return Ok(None);
            }
        }
        Ok(Some(candidate))
    }

    fn claim(&mut self, at: usize, Candidate { entry, listed }: Candidate, content: Option<&Content>) {
        let file = &mut self.files[at];
        let path = if listed { self.selection.absolute(&entry.path) } else { file.position.path.clone() };
        if file_name(&path) != file_name(&file.position.path) {
            file.renamed_from = Some(file.position.path.clone());
        }
        file.update(|position| {
            (position.path, position.rotated) = (path, !listed);
            if listed {
                position.relative = relative(&entry);
            }
            (position.file, position.missing_since) = (Some(entry.stat.id), None);
            if let Some(content) = content {
                position.compressed = content.is_compressed();
                if position.read.offset == 0 {
                    position.key = self.settings.key(content);
                }
            }
        });
        if let Some(content) = content {
            let lasts = content.is_compressed() || entry.stat.is_quiet(self.now, TIME_GRAIN);
            file.verified = lasts.then_some(entry.stat.version);
            if !file.is_started() {
                file.drained = None;
            }
        }
        (file.entry, file.lost) = (Some(entry), false);
    }
}

fn relative(entry: &Entry) -> Option<String> {
    let parts = entry.path.components().filter(|part| *part != Component::CurDir);
    entry.path.is_relative().then(|| parts.collect::<PathBuf>().to_string_lossy().into_owned())
}

/// Whether a file that was not listed is still where it was, so that this run was just not asked to read it.
pub(super) fn is_in_place(position: &Position) -> bool {
    let path = Path::new(&position.path);
    fs::metadata(path).is_ok_and(|metadata| Some(Stat::new(path, &metadata).id) == position.file)
}
