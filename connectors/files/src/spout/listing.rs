//! Finds the files that paths, folders and globs stand for.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use glob::Pattern;
use hashbrown::HashSet;
use leister_lake::names::{GLOB, is_folder_passed_over, is_passed_over};

use super::failure::Failure;
use super::position::Position;
use super::stat::Stat;

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub path: PathBuf,
    pub stat: Stat,
}

#[derive(Default)]
pub(super) struct Listing {
    /// Sorted by path. A file that several paths lead to is listed once.
    pub entries: Vec<Entry>,
    pub unreadable: Vec<Failure>,
}

/// A file or folder, and for a glob the pattern below it.
struct Root {
    base: PathBuf,
    pattern: Option<Pattern>,
    depth: usize,
    /// A file is briefly absent when it rotates, but a folder is not.
    is_folder: bool,
}

impl Root {
    fn new(path: &Path) -> io::Result<Self> {
        let is_literal = |part: &std::path::Component<'_>| {
            !part.as_os_str().as_encoded_bytes().iter().any(|byte| b"*?[".contains(byte))
        };
        let base: PathBuf = path.components().take_while(is_literal).collect();
        let rest: PathBuf = path.components().skip_while(is_literal).collect();
        if rest.as_os_str().is_empty() || path.exists() {
            return Ok(Self {
                base: path.to_owned(),
                pattern: None,
                depth: usize::MAX,
                is_folder: path.is_dir(),
            });
        }
        let text = rest.to_string_lossy();
        let pattern =
            Pattern::new(&text).map_err(|error| io::Error::other(format!("bad glob: {}", error.msg)))?;
        let depth = if text.contains("**") { usize::MAX } else { rest.components().count() };
        Ok(Self { base, pattern: Some(pattern), depth, is_folder: true })
    }

    fn matches(&self, below: &Path) -> bool {
        self.pattern.as_ref().is_none_or(|pattern| pattern.matches_with(&below.to_string_lossy(), GLOB))
    }

    fn passes_over(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let pattern = self.pattern.as_ref().map_or("", Pattern::as_str);
        is_passed_over(&name, pattern) && (is_folder_passed_over(&name, pattern) || !path.is_dir())
    }
}

pub(super) struct Selection {
    roots: Vec<Root>,
    excluded: Vec<PathBuf>,
    working_folder: PathBuf,
}

impl Selection {
    /// Checks that every path can be read. A glob needs a match only if `must_match`.
    pub fn new(paths: &[PathBuf], excluded: &[PathBuf], must_match: bool) -> Result<Self, Failure> {
        let working_folder = std::env::current_dir().unwrap_or_default();
        let mut selection = Self { roots: Vec::new(), excluded: excluded.to_vec(), working_folder };
        for path in paths {
            let root = Root::new(path).map_err(Failure::at(path))?;
            let base = if root.pattern.is_some() { or_here(&root.base) } else { &root.base };
            check_readable(base).map_err(Failure::at(path))?;
            if must_match && root.pattern.is_some() {
                let Listing { entries, mut unreadable } = selection.list_below([&root]);
                if entries.is_empty() {
                    let no_match = || Failure::at(path)(io::Error::other("no file matches it"));
                    return Err(unreadable.pop().unwrap_or_else(no_match));
                }
            }
            selection.roots.push(root);
        }
        Ok(selection)
    }

    /// The path as positions store it, which does not depend on the working folder.
    pub fn absolute(&self, path: &Path) -> String {
        self.working_folder.join(path).components().collect::<PathBuf>().to_string_lossy().into_owned()
    }

    /// Whether a file at this absolute path would be among the input.
    pub fn covers(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| {
            let below = path.strip_prefix(self.working_folder.join(&root.base));
            below.is_ok_and(|below| below.ancestors().any(|part| root.matches(part)))
        })
    }

    /// Whether rotation would take this file to a name that is not among the input.
    pub fn misses_generations(&self, position: &Position) -> bool {
        position.homes().any(|home| !self.covers(&home.with_added_extension("1")))
    }

    pub fn excluded_nodes(&self) -> HashSet<(u64, u64)> {
        self.excluded
            .iter()
            .filter_map(|path| Some(Stat::new(path, &fs::metadata(path).ok()?).node))
            .collect()
    }

    pub fn list(&self) -> Listing {
        self.list_below(&self.roots)
    }

    fn list_below<'a>(&self, roots: impl IntoIterator<Item = &'a Root>) -> Listing {
        let excluded = self.excluded_nodes();
        let Listing { mut entries, mut unreadable } = Listing::default();
        for root in roots {
            let mut folders = HashSet::new();
            let mut waiting = vec![(root.base.clone(), 0, root.pattern.is_none())];
            while let Some((path, depth, matched)) = waiting.pop() {
                let metadata = match fs::metadata(or_here(&path)) {
                    Ok(metadata) => metadata,
                    Err(error) => {
                        let is_refused = error.kind() == ErrorKind::PermissionDenied;
                        let is_absent = is_gone(&error) || (path.is_symlink() && !is_refused);
                        if !is_absent || (depth == 0 && root.is_folder) {
                            unreadable.push(Failure::at(&path)(error));
                        }
                        continue;
                    }
                };
                let stat = Stat::new(&path, &metadata);
                if excluded.contains(&stat.node) {
                    continue;
                }
                if metadata.is_file() && matched {
                    entries.push(Entry { path, stat });
                } else if metadata.is_dir()
                    && (matched || depth < root.depth)
                    && folders.insert((stat.node, matched))
                {
                    let children =
                        children(&path).map_err(|error| unreadable.push(Failure::at(&path)(error)));
                    for child in children.unwrap_or_default().into_iter().rev() {
                        let matched =
                            matched || child.strip_prefix(&root.base).is_ok_and(|p| root.matches(p));
                        if !root.passes_over(&child) && (matched || depth + 1 < root.depth) {
                            waiting.push((child, depth + 1, matched));
                        }
                    }
                }
            }
        }
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        let mut seen = HashSet::with_capacity(entries.len());
        entries.retain(|entry| seen.insert(entry.stat.node));
        Listing { entries, unreadable }
    }
}

/// What a folder holds, in order; nothing if it is gone.
pub(super) fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let listed =
        fs::read_dir(or_here(folder)).and_then(|all| all.map(|child| Ok(child?.file_name())).collect());
    let mut names: Vec<_> = match listed {
        Err(error) if is_gone(&error) => Vec::new(),
        names => names?,
    };
    names.sort_unstable();
    Ok(names.into_iter().map(|name| folder.join(name)).collect())
}

fn or_here(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }
}

pub(super) fn is_gone(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn check_readable(path: &Path) -> io::Result<()> {
    let metadata = fs::metadata(path)?;
    if metadata.is_dir() {
        fs::read_dir(path).map(drop)
    } else if metadata.is_file() {
        File::open(path).map(drop)
    } else {
        Err(io::Error::other("it is a pipe, socket or device, which cannot be read twice; send it to stdin"))
    }
}
