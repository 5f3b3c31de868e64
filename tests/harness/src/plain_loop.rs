//! The baseline: the word count that a good Rust programmer would write without Leister. It stores nothing.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use compact_str::CompactString;
use hashbrown::HashMap;

pub type Counts = HashMap<CompactString, u64>;

/// Each thread counts its own files, and the maps are merged at the end.
pub fn count(folder: &Path, threads: usize) -> anyhow::Result<Counts> {
    let mut files =
        std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<anyhow::Result<Vec<_>>>()?;
    files.sort();
    std::thread::scope(|scope| {
        let files = &files;
        let spawn = |thread| scope.spawn(move || count_files(files.iter().skip(thread).step_by(threads)));
        let mut parts = (0..threads)
            .map(spawn)
            .collect::<Vec<_>>()
            .into_iter()
            .map(|thread| thread.join().expect("a panic"));
        let mut counts = parts.next().transpose()?.unwrap_or_default();
        for part in parts {
            part?.into_iter().for_each(|(word, count)| *counts.entry(word).or_default() += count);
        }
        Ok(counts)
    })
}

fn count_files<'a>(files: impl Iterator<Item = &'a PathBuf>) -> anyhow::Result<Counts> {
    let mut counts = Counts::new();
    let mut line = String::new();
    for file in files {
        let mut reader = BufReader::with_capacity(1 << 16, File::open(file)?);
        while reader.read_line(&mut line)? > 0 {
            for word in line.split_ascii_whitespace() {
                match counts.get_mut(word) {
                    Some(count) => *count += 1,
                    None => drop(counts.insert(word.into(), 1)),
                }
            }
            line.clear();
        }
    }
    Ok(counts)
}

/// The most frequent words, as `leister wordcount` prints them.
pub fn table(counts: &Counts, top: usize) -> String {
    let mut rows: Vec<_> = counts.iter().map(|(word, &count)| (std::cmp::Reverse(count), word)).collect();
    if top < rows.len() {
        rows.select_nth_unstable(top);
        rows.truncate(top);
    }
    rows.sort_unstable();
    rows.into_iter().map(|(count, word)| format!("{word}\t{}\n", count.0)).collect()
}
