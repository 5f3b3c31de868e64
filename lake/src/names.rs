//! What the name of a file or an object says: whether it is input, and which dates it is for.

use glob::MatchOptions;

/// How uploaders and browsers name a file until it is complete.
const UNFINISHED: [&str; 6] = [".tmp", ".part", ".partial", ".filepart", ".crdownload", "._COPYING_"];

/// The files of an embedded store, or of its backup.
const OWN_NAMES: [&str; 4] = ["leister.db", "leister.lock", "leister.new", "leister.unfinished-backup"];

/// The markers and scratch folders of Hadoop, Spark, Hive and Impala. Those pass over every name that starts with an
/// underscore, but other folders have such files as input.
const HADOOP_NAMES: [&str; 8] = [
    "_SUCCESS",
    "_temporary",
    "_metadata",
    "_common_metadata",
    "_spark_metadata",
    "_delta_log",
    "_impala_insert_staging",
    "__magic",
];
const HADOOP_PREFIXES: [&str; 7] =
    ["_started_", "_committed_", "_temporary_", "_tmp.", "_task_tmp.", "_SCRATCH", "__magic_job-"];
const HADOOP_FOLDER_MARKER: &str = "_$folder$";

/// How a glob matches.
pub const GLOB: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// With more files or parts due, they are read one after another, since the time of each is stored with every commit.
pub const MAX_ALIGNED: usize = 1024;
/// How many of a dated series are due ahead of the reading.
pub const LOOKAHEAD: usize = 64;
/// The same, for all series together.
pub const TOTAL_LOOKAHEAD: usize = 512;

/// The dates in a path, each as the number `YYYYMMDDhhmmss`.
pub type Dates = Vec<u64>;

/// Whether this is the name of a hidden, unfinished or scratch file that the pattern does not spell out.
pub fn is_passed_over(name: &str, pattern: &str) -> bool {
    let asks_for = |first: char| pattern.split('/').any(|part| part.starts_with(first));
    let mut ends = UNFINISHED.iter().chain([&HADOOP_FOLDER_MARKER]);
    let end = ends.find(|&end| name.ends_with(end));
    let is_hadoops =
        HADOOP_NAMES.contains(&name) || HADOOP_PREFIXES.iter().any(|start| name.starts_with(start));
    let is_asked_for = (name.starts_with('.') && asks_for('.'))
        || (is_hadoops && asks_for('_'))
        || end.is_some_and(|end| pattern.ends_with(end));
    (name.starts_with('.') || is_hadoops || end.is_some()) && !is_asked_for
        || OWN_NAMES.contains(&name)
        || leister_formats::lzo::is_index(name)
}

/// The same for a folder. The name of a partition, such as `file=report.tmp`, ends in a value, which may be any text.
pub fn is_folder_passed_over(name: &str, pattern: &str) -> bool {
    match name.contains('=') {
        true => is_passed_over(&format!("{name}/"), pattern),
        false => is_passed_over(name, pattern),
    }
}

/// Whether the last name of a key is passed over, or one of its folders.
pub fn is_key_passed_over(key: &str, pattern: &str) -> bool {
    let mut names = key.rsplit('/');
    names.next().is_some_and(|name| is_passed_over(name, pattern))
        || names.any(|name| is_folder_passed_over(name, pattern))
}

/// The path with its dates taken out, and those. None if it has none.
pub fn dates(path: &str) -> Option<(String, Dates)> {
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
    use super::dates;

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
            assert_eq!(dates(path), Some((pattern.replace('*', "\0"), vec![date])), "{path}");
        }
        for path in ["part-00000001", "app.log.1", "a-2026", "a_2026_01", "a-20261301", "1772323200.json", ""]
        {
            assert_eq!(dates(path), None, "{path}");
        }
    }
}
