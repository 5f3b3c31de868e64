//! How log rotators name files.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::path::Path;

const JOINTS: [char; 3] = ['.', '-', '_'];

pub(super) fn file_name(path: &(impl AsRef<Path> + ?Sized)) -> Cow<'_, str> {
    path.as_ref().file_name().unwrap_or_default().to_string_lossy()
}

fn unpacked(name: &str) -> &str {
    name.strip_suffix(".gz").or_else(|| name.strip_suffix(".zst")).unwrap_or(name)
}

/// The names that a file could have had before a rotator numbered, dated or compressed it, shortest first.
pub(super) fn earlier_names(name: &str) -> Vec<String> {
    let plain = unpacked(name);
    let is_stamp = |c: char| c.is_ascii_digit() || JOINTS.contains(&c) || c == 'T';
    let (stem, extension) = match plain.rfind('.') {
        Some(dot) if !plain[dot..].ends_with(is_stamp) => plain.split_at(dot),
        _ => (plain, ""),
    };
    let stamp = stem.trim_end_matches(is_stamp).len();
    let cuts = stem.match_indices(JOINTS).map(|(at, _)| at).filter(|&at| at >= stamp.max(1));
    let mut names: Vec<String> = cuts.map(|at| format!("{}{extension}", &stem[..at])).collect();
    names.extend((plain != name).then(|| plain.to_owned()));
    names
}

/// Sorts `app.log.2` before `app.log.1`, since the higher number is the older. Dates sort by name.
pub(super) fn age_order(name: &str) -> Reverse<u16> {
    let number = unpacked(name).rsplit_once('.').filter(|(_, number)| number.len() <= 3);
    Reverse(number.and_then(|(_, number)| number.parse().ok()).unwrap_or(0))
}

/// Whether a rotator could have moved the file at `old` further back, to `new`. The log itself must be there, since
/// a spool may number its files the same way.
pub(super) fn is_renumbered(old: &str, new: &str) -> bool {
    let (old_name, new_name) = (file_name(old), file_name(new));
    let log = |name: &str| earlier_names(name).into_iter().next();
    (1..age_order(&new_name).0).contains(&age_order(&old_name).0)
        && log(&new_name).is_some_and(|name| {
            log(&old_name).as_ref() == Some(&name) && Path::new(new).with_file_name(name).is_file()
        })
}

#[cfg(test)]
mod tests {
    use super::earlier_names;

    #[test]
    fn numbers_dates_and_compression_are_taken_off() {
        for name in ["app.log.1", "app.log.12.gz", "app.log-20260301", "app-2026-03-01.log.zst", "app.log.gz"]
        {
            assert_eq!(earlier_names(name)[0], "app.log", "{name}");
        }
        for name in ["app.log", "app.log.bak", "2.txt", "app2.log", ""] {
            assert!(earlier_names(name).is_empty(), "{name}");
        }
    }
}
