//! Numbering keys with Leister's own tables, and with hashbrown's.

use std::hash::BuildHasher;
use std::hint::black_box;

use criterion::{Criterion, Throughput};
use harness::corpus::{WIDE, ZIPF};
use hashbrown::{DefaultHashBuilder, HashMap, HashTable};
use leister::Text;

use crate::first_file;
use index::KeyIndex;
use short_text::{ShortText, ShortTexts};

// They are private to their crate, so they are compiled again here.
#[allow(dead_code, unused_imports, reason = "only lookups are timed")]
#[path = "../../dsl/src/keys/index.rs"]
mod index;
#[allow(dead_code, unused_imports, reason = "only lookups are timed")]
#[path = "../../dsl/src/grouped/emitter/short_text.rs"]
mod short_text;
#[path = "../../dsl/src/keys/table.rs"]
pub(crate) mod table;

/// How many lookups overlap.
const RUN: usize = 64;

fn by_short_texts(words: &[&str]) -> usize {
    let (mut table, mut keys) = (ShortTexts::default(), Vec::<Text>::new());
    for run in words.chunks(RUN) {
        for (row, word) in run.iter().enumerate() {
            table.defer(ShortText::of(word).expect("the words are short"), row);
        }
        table.number_deferred(&mut keys, |_, number| _ = black_box(number));
    }
    keys.len()
}

fn by_index(words: &[&str]) -> usize {
    let (mut table, mut keys, mut hashes) = (KeyIndex::default(), Vec::<Text>::new(), Vec::new());
    for run in words.chunks(RUN) {
        hashes.extend(run.iter().map(|word| table.hash(word)));
        table.warm_slots(&hashes, |slot| index::fetch(&keys[slot]));
        for (&word, hash) in run.iter().zip(hashes.drain(..)) {
            black_box(table.find(hash, |slot| &*keys[slot] == word).unwrap_or_else(|| {
                table.insert(hash, keys.len());
                keys.push(word.into());
                keys.len() - 1
            }));
        }
    }
    keys.len()
}

/// Laid out as `KeyIndex` is.
fn by_hash_table(words: &[&str]) -> usize {
    let (mut table, mut keys) = (HashTable::<(u32, u32)>::new(), Vec::<Text>::new());
    let hasher = DefaultHashBuilder::default();
    let widen = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
    for &word in words {
        let hash = hasher.hash_one(word) as u32;
        let holds = |&(its, slot): &(u32, u32)| its == hash && &*keys[slot as usize] == word;
        black_box(table.entry(widen(hash), holds, |&(its, _)| widen(its)).or_insert_with(|| {
            keys.push(word.into());
            (hash, keys.len() as u32 - 1)
        }));
    }
    keys.len()
}

fn by_hash_map(words: &[&str]) -> usize {
    let mut table = HashMap::<Text, u32>::new();
    for &word in words {
        let next = table.len() as u32;
        black_box(table.get(word).copied().or_else(|| table.insert(word.into(), next)));
    }
    table.len()
}

pub fn numbering(criterion: &mut Criterion) {
    type Numbering = fn(&[&str]) -> usize;
    let tables: [(&str, Numbering); 4] = [
        ("ShortTexts", by_short_texts),
        ("KeyIndex", by_index),
        ("hashbrown's HashTable", by_hash_table),
        ("hashbrown's HashMap", by_hash_map),
    ];
    for corpus in [ZIPF, WIDE] {
        let text = first_file(corpus);
        let words = Vec::from_iter(text.split_whitespace());
        let distinct = by_hash_map(&words);
        let mut group = criterion.benchmark_group(format!("number {}", corpus.name));
        group.throughput(Throughput::Elements(words.len() as u64)).sample_size(10);
        for (name, number) in tables {
            group.bench_function(name, |bencher| bencher.iter(|| assert_eq!(number(&words), distinct)));
        }
    }
}
