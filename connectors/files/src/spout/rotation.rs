//! How log rotators name files.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::path::Path;

const SEPARATORS: [char; 3] = ['.', '-', '_'];
const COMPRESSED: [&str; 5] = [".gz", ".zst", ".xz", ".bz2", ".lz4"];

/// A stamp with this many digits is taken for a date.
const DATE_DIGITS: usize = 6;

pub(super) fn file_name(path: &(impl AsRef<Path> + ?Sized)) -> Cow<'_, str> {
    path.as_ref().file_name().unwrap_or_default().to_string_lossy()
}

/// The name without the extension that compression adds.
pub(super) fn uncompressed(name: &str) -> &str {
    COMPRESSED.iter().find_map(|extension| name.strip_suffix(extension)).unwrap_or(name)
}

/// What a rotator put into a log's name, such as `.1` or `-2026-03-01`. It is empty if it only compressed the log.
#[derive(Clone, Debug, Default)]
pub(super) struct Stamp(String);

/// Sorts the generations of a log, oldest first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Age {
    /// A date or a counter, number by number.
    Ascending(Vec<u64>),
    /// `app.log.2` is older than `app.log.1`.
    Shifted(Reverse<u16>),
    Unstamped,
}

impl Stamp {
    pub fn age(&self) -> Age {
        let numbers = self.0.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
        match self.place() {
            Some(place) => Age::Shifted(Reverse(place)),
            None if self.0.is_empty() => Age::Unstamped,
            None => Age::Ascending(numbers.collect()),
        }
    }

    /// Whether it is a number after a dot, or a date. Many files that are no generations end in `-1` or `_2`.
    pub fn is_typical(&self) -> bool {
        self.place().is_some() || self.0.bytes().filter(u8::is_ascii_digit).count() >= DATE_DIGITS
    }

    /// Whether the two differ only in their numbers, as those of one rotator do.
    pub fn is_like(&self, other: &Self) -> bool {
        let joints = |stamp: &Self| stamp.0.replace(|c: char| c.is_ascii_digit(), "");
        joints(self) == joints(other) && self.place().is_some() == other.place().is_some()
    }

    fn place(&self) -> Option<u16> {
        self.0.strip_prefix('.').filter(|number| number.len() <= 3)?.parse().ok()
    }
}

/// The names that a file could have had before a rotator numbered, dated or compressed it, shortest first.
pub(super) fn earlier_names(name: &str) -> Vec<(String, Stamp)> {
    let plain = uncompressed(name);
    let is_stamp = |c: char| c.is_ascii_digit() || SEPARATORS.contains(&c) || c == 'T';
    let (stem, extension) = match plain.rfind('.') {
        Some(dot) if !plain[dot..].ends_with(is_stamp) => plain.split_at(dot),
        _ => (plain, ""),
    };
    let stamp = stem.trim_end_matches(is_stamp).len();
    let cuts = stem.match_indices(SEPARATORS).map(|(at, _)| at).filter(|&at| at >= stamp.max(1));
    let mut names: Vec<_> =
        cuts.map(|at| (format!("{}{extension}", &stem[..at]), Stamp(stem[at..].to_owned()))).collect();
    names.extend((plain != name).then(|| (plain.to_owned(), Stamp::default())));
    names
}

/// The stamp by which `name` is a generation of the log called `log`.
pub(super) fn stamp(name: &str, log: &str) -> Option<Stamp> {
    earlier_names(name).into_iter().find_map(|(earlier, stamp)| (earlier == log).then_some(stamp))
}

/// Whether a rotator could have moved the file at `old` further back, to `new`. The log itself must be there, since
/// a spool may number its files the same way.
pub(super) fn is_renumbered(old: &str, new: &str) -> bool {
    earlier_names(&file_name(new)).into_iter().any(|(log, later)| {
        let places = stamp(&file_name(old), &log).and_then(|earlier| earlier.place()).zip(later.place());
        places.is_some_and(|(old, new)| old < new) && Path::new(new).with_file_name(log).is_file()
    })
}

#[cfg(test)]
mod tests {
    use super::earlier_names;

    #[test]
    fn numbers_dates_and_compression_are_taken_off() {
        for name in ["app.log.1", "app.log.12.gz", "app.log-20260301", "app-2026-03-01.log.zst", "app.log.gz"]
        {
            assert_eq!(earlier_names(name)[0].0, "app.log", "{name}");
        }
        for name in ["app.log", "app.log.bak", "2.txt", "app2.log", ""] {
            assert!(earlier_names(name).is_empty(), "{name}");
        }
    }
}
