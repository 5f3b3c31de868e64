//! `renoir-wordcount FOLDER TOP`: word count on two Renoir replicas. It stores nothing.
//!
//! It takes Renoir's advice on speed: an associative fold into one map per replica, fixed batches and
//! mimalloc. The maps are the plain loop's, so a known word allocates nothing.

use std::cmp::Reverse;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, bail};
use compact_str::CompactString;
use renoir::prelude::{BatchMode, RuntimeConfig, StreamContext};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const REPLICAS: u64 = 2;

type Counts = hashbrown::HashMap<CompactString, u64>;

fn main() -> anyhow::Result<()> {
    let [_, folder, top] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: renoir-wordcount FOLDER TOP");
    };
    let mut files =
        std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<anyhow::Result<Vec<_>>>()?;
    files.sort();

    let context = StreamContext::new(RuntimeConfig::local(REPLICAS)?);
    // `stream_file` reads only one file, and merging several streams would cost an exchange.
    let output = context
        .stream_par_iter(move |replica: u64, replicas: u64| {
            files.into_iter().skip(replica as usize).step_by(replicas as usize).flat_map(lines)
        })
        .batch_mode(BatchMode::fixed(1024))
        .fold_assoc(Counts::new(), count_line, merge)
        .collect_vec();
    context.execute_blocking();

    let counts = output.get().context("the job gave no result")?.pop().unwrap_or_default();
    print_most_frequent(&counts, top.parse()?)?;
    // A program that is about to exit need not free its map.
    std::mem::forget(counts);
    Ok(())
}

/// Panics on failure, since a Renoir source has no other way to report one.
fn lines(path: PathBuf) -> impl Iterator<Item = String> {
    let file = File::open(path).expect("the file should open");
    BufReader::with_capacity(1 << 16, file).lines().map(|line| line.expect("the file should be UTF-8"))
}

fn count_line(counts: &mut Counts, line: String) {
    for word in line.split_ascii_whitespace() {
        match counts.get_mut(word) {
            Some(count) => *count += 1,
            None => drop(counts.insert(word.into(), 1)),
        }
    }
}

fn merge(total: &mut Counts, mut part: Counts) {
    if total.len() < part.len() {
        std::mem::swap(total, &mut part);
    }
    for (word, count) in part {
        *total.entry(word).or_default() += count;
    }
}

fn print_most_frequent(counts: &Counts, top: usize) -> std::io::Result<()> {
    let mut rows: Vec<_> = counts.iter().map(|(word, &count)| (Reverse(count), word)).collect();
    if top < rows.len() {
        rows.select_nth_unstable(top);
        rows.truncate(top);
    }
    rows.sort_unstable();
    let mut out = BufWriter::new(std::io::stdout().lock());
    rows.into_iter().try_for_each(|(Reverse(count), word)| writeln!(out, "{word}\t{count}"))?;
    out.flush()
}
