//! The parts of the hot path, each by itself.

mod keys;
mod reading;
mod times;

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use harness::corpus::{Corpus, ZIPF};
use leister::Guarantee;
use leister::prelude::*;
use leister::store::{Changes, Codec, EmbeddedStore, Fence, MapSpec, Record, Store, Write, key_group};

const SAMPLE: Corpus = Corpus { name: "sample", lines: 20_000, ..ZIPF };

fn first_file(corpus: Corpus) -> String {
    let folder = corpus.folder(env!("CARGO_TARGET_TMPDIR")).expect("the corpus is written");
    std::fs::read_to_string(folder.join("part-0.txt")).expect("the corpus is read")
}

fn lines() -> Vec<Line> {
    first_file(SAMPLE).lines().map(|line| Line::new(line, "sample", 1)).collect()
}

fn words(lines: &[Line]) -> impl Iterator<Item = &str> {
    lines.iter().flat_map(|line| line.split_whitespace())
}

fn splitting(criterion: &mut Criterion) {
    let lines = lines();
    let mut group = criterion.benchmark_group("split");
    group.throughput(Throughput::Elements(words(&lines).count() as u64));
    group.bench_function("split_whitespace", |bencher| {
        bencher.iter(|| words(&lines).for_each(|word| _ = black_box(word)));
    });
    group.bench_function("for_each_word", |bencher| {
        bencher.iter(|| lines.iter().for_each(|line| line.for_each_word(|word| _ = black_box(word))));
    });
}

/// A whole job on one worker, in memory, so this includes starting and stopping it.
fn combining(criterion: &mut Criterion) {
    type Grouping = fn(Stream<Line>) -> GroupedStream<Text, ()>;
    let borrowed: Grouping =
        |lines| lines.group_each(|line, out| line.for_each_word(|word| out.emit(word, ())));
    let owned: Grouping = |lines| {
        lines.each(|line, out| line.for_each_word(|word| out.emit((Text::from(word), ())))).group_by_key()
    };
    let lines = lines();
    let mut group = criterion.benchmark_group("combine");
    let spout = FixedBatchSpout::from_batches([lines.iter().cycle().take(20 * lines.len()).cloned()]);
    group.throughput(Throughput::Elements(20 * words(&lines).count() as u64)).sample_size(20);
    for (name, grouping) in [("borrowed keys", borrowed), ("owned keys", owned)] {
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                let topology = Topology::new("combine");
                let words = grouping(topology.new_stream("lines", spout.clone()));
                words.persistent_aggregate("counts", Opaque::memory(), Count);
                topology
                    .start(Config::new().workers(1))
                    .and_then(|running| running.wait())
                    .expect("the job runs");
            });
        });
    }
}

fn encoded(lines: &[Line]) -> anyhow::Result<Changes> {
    let mut changes = Changes::new();
    let mut key = Vec::new();
    for word in words(lines) {
        key.clear();
        Codec::MessagePack.encode(word, &mut key)?;
        changes.push(&key, Some(Record::new(1, &[1])));
    }
    Ok(changes)
}

fn storing(criterion: &mut Criterion) {
    let lines = lines();
    let mut group = criterion.benchmark_group("store");
    let changes = [encoded(&lines).expect("text encodes")];
    let keys: Vec<&[u8]> = changes[0].iter().map(|(key, _)| key).collect();
    group.throughput(Throughput::Elements(keys.len() as u64));
    group.bench_function("encode", |bencher| bencher.iter(|| encoded(&lines)));
    group.bench_function("key_group", |bencher| bencher.iter(|| keys.iter().map(|key| key_group(key)).max()));

    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("a folder is made");
    let store = EmbeddedStore::open(folder.path()).expect("the store opens");
    let map = store.open(&MapSpec::state("counts", Guarantee::Opaque)).expect("the map opens");
    let mut sequence = 0;
    map.raise_fence(Fence::new(1, 1)).expect("the map is new");
    group.bench_function("commit", |bencher| {
        bencher.iter(|| {
            map.write(&Write::new(1, 0, sequence, &changes)).map(|()| sequence += 1).expect("it commits")
        });
    });
    group.bench_function("get", |bencher| {
        bencher.iter(|| map.get(&keys, &mut |_, _| Ok(())).expect("the keys are read"));
    });
}

criterion_group!(parts, reading::reading, splitting, combining, storing, keys::numbering, times::times);
criterion_main!(parts);
