//! Which files to read, and in which order.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use hashbrown::HashSet;

use super::listing::Entry;
use super::options::Settings;
use super::rotation::{Age, earlier_names, file_name};
use super::tracked::Tracked;

/// A file with something to read.
pub(super) struct Task {
    pub file: usize,
    pub entry: Entry,
    /// Whether an unfinished last line counts, since no more is expected.
    pub finishes: bool,
    pub backlog: u64,
}

/// The tasks of this process by path, except that rotated files come just before their successor, oldest first.
pub(super) fn tasks(files: &[Tracked], settings: &Settings) -> Vec<Task> {
    let options = &settings.options;
    let now = SystemTime::now();
    let mut present: Option<HashSet<&Path>> = None;
    let mut tasks = Vec::new();
    for (at, file) in files.iter().enumerate().filter(|(_, file)| is_readable(file, settings)) {
        let (Some(entry), position) = (&file.entry, &file.position) else { continue };
        let left = if position.compressed {
            entry.stat.size
        } else {
            entry.stat.size.saturating_sub(position.hole.saturating_add(position.read.offset))
        };
        let is_refused =
            position.refused.as_ref().is_some_and(|refusal| refusal.version == entry.stat.version);
        if left == 0 || is_refused || file.drained == Some((entry.stat.version, true)) {
            continue;
        }
        let present = present.get_or_insert_with(|| {
            files
                .iter()
                .filter(|file| file.entry.is_some())
                .map(|file| Path::new(&file.position.path))
                .collect()
        });
        let successor = successor(file, present);
        let abandoned = successor.is_some() && entry.stat.is_quiet(now, options.rotation_wait);
        let finishes = !options.follow || position.compressed || abandoned;
        if file.drained != Some((entry.stat.version, finishes)) {
            let is_current = successor.is_none();
            let place = successor.unwrap_or_else(|| position.path.clone().into());
            let age = if is_current { Age::Unstamped } else { age(file, entry, &place) };
            let order = (place, is_current, age);
            tasks.push((order, Task { file: at, entry: entry.clone(), finishes, backlog: left }));
        }
    }
    tasks.sort_by(|(a, first), (b, second)| a.cmp(b).then_with(|| first.entry.path.cmp(&second.entry.path)));
    tasks.into_iter().map(|(_, task)| task).collect()
}

/// A file without a key waits for its first line, unless it is compressed and may be too damaged to have one.
fn is_readable(file: &Tracked, settings: &Settings) -> bool {
    let position = &file.position;
    !position.skipped
        && if position.compressed { file.is_ours(settings) } else { settings.owns(position.key) }
}

/// The path that a file was rotated away from.
fn successor(file: &Tracked, present: &HashSet<&Path>) -> Option<PathBuf> {
    let path = Path::new(&file.position.path);
    let by_name = earlier_names(&file_name(path)).into_iter().map(|(name, _)| path.with_file_name(name));
    let mut earlier = by_name.chain(file.renamed_from.as_ref().map(PathBuf::from));
    earlier
        .find(|path| present.contains(path.as_path()))
        .or_else(|| file.position.rotated.then(|| path.to_owned()))
}

fn age(file: &Tracked, entry: &Entry, successor: &Path) -> Age {
    let logs: Vec<_> = file.position.homes().chain([successor]).map(file_name).collect();
    let mut earlier = earlier_names(&file_name(&entry.path)).into_iter();
    earlier
        .find(|(name, _)| logs.iter().any(|log| log == name))
        .map_or(Age::Unstamped, |(_, stamp)| stamp.age())
}
