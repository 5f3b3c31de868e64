//! Generated text: lines of ten lower-case words, in four files.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

pub const WORDS_PER_LINE: usize = 10;
const FILES: usize = 4;

#[derive(Clone, Copy)]
pub struct Corpus {
    pub name: &'static str,
    pub lines: usize,
    pub vocabulary: usize,
    /// The exponent of the Zipf distribution; 0 is uniform.
    pub skew: f64,
    /// The share of all words that the first one takes besides.
    pub hot: f64,
}

/// Shows the cost per tuple.
pub const ZIPF: Corpus = Corpus { name: "zipf", lines: 2_000_000, vocabulary: 100_000, skew: 1.0, hot: 0.0 };
/// Shows the cost per key.
pub const WIDE: Corpus =
    Corpus { name: "wide", lines: 1_000_000, vocabulary: 3_000_000, skew: 0.0, hot: 0.0 };
pub const HOT: Corpus = Corpus { name: "hot", hot: 0.5, ..ZIPF };
pub const ZIPF_TIMES_TEN: Corpus = Corpus { name: "zipf-x10", lines: 10 * ZIPF.lines, ..ZIPF };

impl Corpus {
    pub fn words(&self) -> usize {
        self.lines * WORDS_PER_LINE
    }

    /// The corpus's folder in `cache`, which is written on first use.
    pub fn folder(&self, cache: &str) -> anyhow::Result<PathBuf> {
        let folder = Path::new(cache).join(format!("corpus-{}-{}", self.name, self.lines));
        if !folder.exists() {
            let unfinished = folder.with_extension("part");
            fs::create_dir_all(&unfinished)?;
            self.write(&unfinished)?;
            fs::rename(unfinished, &folder)?;
        }
        Ok(folder)
    }

    fn write(&self, folder: &Path) -> anyhow::Result<()> {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut known = hashbrown::HashSet::new();
        let made_up =
            std::iter::repeat_with(|| (0..rng.usize(2..=10)).map(|_| rng.lowercase()).collect::<String>());
        let words: Vec<String> =
            made_up.filter(|word| known.insert(word.clone())).take(self.vocabulary).collect();
        let popularity = Zipf::new(words.len(), self.skew);

        for part in 0..FILES {
            let mut file = BufWriter::new(File::create(folder.join(format!("part-{part}.txt")))?);
            for position in 1..=self.words() / FILES {
                let drawn = if rng.f64() < self.hot { 0.0 } else { rng.f64() };
                let word = &words[popularity.draw(drawn)];
                file.write_all(word.as_bytes())?;
                file.write_all(if position % WORDS_PER_LINE == 0 { b"\n" } else { b" " })?;
            }
            file.into_inner()?.sync_all()?;
        }
        Ok(())
    }
}

/// Zipf's distribution over ranks from 0.
pub struct Zipf {
    bounds: Vec<f64>,
}

impl Zipf {
    pub fn new(ranks: usize, skew: f64) -> Self {
        let add = |total: &mut f64, rank: usize| {
            *total += (rank as f64).powf(-skew);
            Some(*total)
        };
        Self { bounds: (1..=ranks).scan(0.0, add).collect() }
    }

    /// The rank for a number from 0 to 1.
    pub fn draw(&self, uniform: f64) -> usize {
        let last = self.bounds.len() - 1;
        self.bounds.partition_point(|&bound| bound < uniform * self.bounds[last]).min(last)
    }
}
