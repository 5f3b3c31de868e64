//! Finds the files whose paths differ only in a date.

use hashbrown::HashMap;

use super::rotation::{earlier_names, file_name, uncompressed};
use super::tracked::Tracked;

/// The dates in a path, each as the number `YYYYMMDDhhmmss`.
type Dates = Vec<u64>;

/// A file's place in a dated series.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub series: usize,
    pub dates: Dates,
    /// A file with a later date is there, or the log that this one was rotated from.
    pub has_successor: bool,
}

/// By file. One that is alone in its series has no place.
pub(super) fn places(files: &[Tracked]) -> Vec<Option<Place>> {
    let mut all = HashMap::<String, Vec<(Dates, usize)>>::new();
    let mut undated = hashbrown::HashSet::new();
    for (at, file) in files.iter().enumerate().filter(|(_, file)| file.is_listed()) {
        match split(uncompressed(&file.position.path)) {
            Some((pattern, dates)) => all.entry(pattern).or_default().push((dates, at)),
            None => _ = undated.insert(file.position.path.as_str()),
        }
    }
    let mut places = vec![None; files.len()];
    for (series, members) in all.into_values().enumerate() {
        let Some((newest, at)) = members.iter().max().cloned() else { continue };
        let path = &files[at].position.path;
        let name = file_name(path);
        let folder = path.strip_suffix(&*name).unwrap_or_default();
        let has_log =
            earlier_names(&name).iter().any(|(log, _)| undated.contains(&*format!("{folder}{log}")));
        if has_log || members.iter().any(|(dates, _)| *dates < newest) {
            for (dates, at) in members {
                places[at] = Some(Place { series, has_successor: has_log || dates < newest, dates });
            }
        }
    }
    places
}

/// The path with its dates taken out, and those. None if it has none.
fn split(path: &str) -> Option<(String, Dates)> {
    let mut pattern = String::new();
    let mut dates = Vec::new();
    let mut rest = path;
    while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
        pattern += &rest[..start];
        rest = &rest[start..];
        if let Some((date, after)) = date(rest) {
            pattern.push('\0');
            dates.push(date);
            rest = after;
        } else {
            let (number, after) = digits(rest);
            pattern += number;
            rest = after;
        }
    }
    (!dates.is_empty()).then(|| (pattern + rest, dates))
}

/// The date at the start of `text`, and what follows it.
fn date(text: &str) -> Option<(u64, &str)> {
    let (first, mut rest) = digits(text);
    let mut stamp = first.to_owned();
    let mut take = |joints: &[&str], lengths: &[usize], stamp: &mut String| {
        let mut fields = joints.iter().filter_map(|joint| rest.strip_prefix(joint)).map(digits);
        let Some((field, after)) = fields.find(|(field, _)| lengths.contains(&field.len())) else {
            return false;
        };
        *stamp += field;
        rest = after;
        true
    };
    if stamp.len() == 4 {
        take(&["-", "_", ".", "/", "/month="], &[2], &mut stamp).then_some(())?;
        let has_day = take(&["-", "_", ".", "/", "/day="], &[2], &mut stamp);
        (has_day || text[4..].starts_with(['-', '/'])).then_some(())?;
    } else if ![8, 10, 12, 14].contains(&stamp.len()) {
        return None;
    }
    // A bare number after the day may count parts that are written side by side, so it is not taken for an hour.
    if stamp.len() == 8 && take(&["T", " ", "/hour="], &[2, 4, 6], &mut stamp) {
        while stamp.len() < 14 && take(&[":", "-"], &[2], &mut stamp) {}
    }
    let ranges = [(0..4, 1970..2200), (4..6, 1..13), (6..8, 1..32), (8..10, 0..24), (10..12, 0..60)];
    let is_valid = ranges.into_iter().all(|(at, valid)| {
        stamp.get(at).is_none_or(|field| field.parse().is_ok_and(|field: u32| valid.contains(&field)))
    });
    format!("{stamp:0<14}").parse().ok().filter(|_| is_valid).map(|date| (date, rest))
}

fn digits(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn dates_are_found_in_names_and_folders() {
        for (path, pattern, date) in [
            ("in/views_20260301.jsonl", "in/views_*.jsonl", 20260301000000),
            ("web2/app.log-2026-03-01", "web2/app.log-*", 20260301000000),
            ("2026/03/01/part-00007", "*/part-00007", 20260301000000),
            ("year=2026/month=03/day=01/hour=09/é", "year=*/é", 20260301090000),
            ("a-2026-03-01T09:30:15Z.csv", "a-*Z.csv", 20260301093015),
            ("a-2026030109.csv", "a-*.csv", 20260301090000),
            ("a-2026-03.csv", "a-*.csv", 20260300000000),
            ("a_20260301_02.csv", "a_*_02.csv", 20260301000000),
        ] {
            assert_eq!(split(path), Some((pattern.replace('*', "\0"), vec![date])), "{path}");
        }
        for path in ["part-00000001", "app.log.1", "a-2026", "a_2026_01", "a-20261301", "1772323200.json", ""]
        {
            assert_eq!(split(path), None, "{path}");
        }
    }
}
