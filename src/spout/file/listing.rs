//! Finds the files that paths, folders and globs stand for.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use hashbrown::HashSet;

use super::failure::Failure;
use super::stat::Stat;

/// How uploaders and browsers name a file until it is complete.
const UNFINISHED: [&str; 6] = [".tmp", ".part", ".partial", ".filepart", ".crdownload", "._COPYING_"];

const GLOB: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub path: PathBuf,
    pub stat: Stat,
}

/// A file or folder, and for a glob the pattern below it.
struct Root {
    base: PathBuf,
    pattern: Option<Pattern>,
    depth: usize,
}

impl Root {
    fn new(path: &Path) -> io::Result<Self> {
        let is_literal = |part: &std::path::Component<'_>| {
            !part.as_os_str().as_encoded_bytes().iter().any(|byte| b"*?[".contains(byte))
        };
        let base: PathBuf = path.components().take_while(is_literal).collect();
        let rest: PathBuf = path.components().skip_while(is_literal).collect();
        if rest.as_os_str().is_empty() || path.exists() {
            return Ok(Self { base: path.to_owned(), pattern: None, depth: usize::MAX });
        }
        let text = rest.to_string_lossy();
        let pattern =
            Pattern::new(&text).map_err(|error| io::Error::other(format!("bad glob: {}", error.msg)))?;
        let depth = if text.contains("**") { usize::MAX } else { rest.components().count() };
        Ok(Self { base, pattern: Some(pattern), depth })
    }

    fn matches(&self, below: &Path) -> bool {
        self.pattern.as_ref().is_none_or(|pattern| pattern.matches_with(&below.to_string_lossy(), GLOB))
    }

    /// Whether the pattern itself names this hidden or unfinished file.
    fn asks_for(&self, name: &str) -> bool {
        let Some(pattern) = self.pattern.as_ref().map(Pattern::as_str) else { return false };
        (name.starts_with('.') && (pattern.starts_with('.') || pattern.contains("/.")))
            || UNFINISHED.iter().any(|end| name.ends_with(end) && pattern.ends_with(end))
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
            if must_match && root.pattern.is_some() && selection.list_below([&root])?.is_empty() {
                return Err(Failure::at(path)(io::Error::other("no file matches it")));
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

    /// The files, sorted by path. One that several paths lead to is listed once.
    pub fn list(&self) -> Result<Vec<Entry>, Failure> {
        self.list_below(&self.roots)
    }

    fn list_below<'a>(&self, roots: impl IntoIterator<Item = &'a Root>) -> Result<Vec<Entry>, Failure> {
        let node = |path: &PathBuf| Some(Stat::new(path, &fs::metadata(path).ok()?).node);
        let excluded: HashSet<_> = self.excluded.iter().filter_map(node).collect();
        let mut entries = Vec::new();
        for root in roots {
            let mut folders = HashSet::new();
            let mut waiting = vec![(root.base.clone(), 0, root.pattern.is_none())];
            while let Some((path, depth, matched)) = waiting.pop() {
                let metadata = match fs::metadata(or_here(&path)) {
                    Ok(metadata) => metadata,
                    Err(error) if is_gone(&error) || path.is_symlink() => continue,
                    Err(error) => return Err(Failure::at(&path)(error)),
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
                    for child in children(&path).map_err(Failure::at(&path))?.into_iter().rev() {
                        let name = child.file_name().unwrap_or_default().to_string_lossy();
                        let aside = name.starts_with('.') || UNFINISHED.iter().any(|end| name.ends_with(end));
                        let matched =
                            matched || child.strip_prefix(&root.base).is_ok_and(|p| root.matches(p));
                        if (!aside || root.asks_for(&name)) && (matched || depth + 1 < root.depth) {
                            waiting.push((child, depth + 1, matched));
                        }
                    }
                }
            }
        }
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        let mut seen = HashSet::with_capacity(entries.len());
        entries.retain(|entry| seen.insert(entry.stat.node));
        Ok(entries)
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

fn is_gone(error: &io::Error) -> bool {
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
