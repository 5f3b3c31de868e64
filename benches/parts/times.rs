//! Reading and writing times in RFC 3339 with `Timestamp`, and with jiff alone.

use std::fmt::{Display, Write};
use std::hint::black_box;
use std::str::FromStr;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, Throughput};
use leister::time::Timestamp;

fn both_ways<T: FromStr + Display>(group: &mut BenchmarkGroup<'_, WallTime>, name: &str, texts: &[String]) {
    let read = || texts.iter().map(|text| text.parse::<T>().ok().expect("the time is valid"));
    group.bench_function(format!("{name} reads"), |bencher| {
        bencher.iter(|| read().for_each(|time| _ = black_box(time)));
    });
    let (times, mut text) = (Vec::from_iter(read()), String::new());
    group.bench_function(format!("{name} writes"), |bencher| {
        bencher.iter(|| {
            text.clear();
            times.iter().try_for_each(|time| write!(text, "{time}"))
        });
    });
}

pub fn times(criterion: &mut Criterion) {
    let texts = Vec::from_iter(
        (0..10_000).map(|step| Timestamp::from_millis(1_772_000_000_000 + step * 123_457).to_string()),
    );
    let mut group = criterion.benchmark_group("time");
    group.throughput(Throughput::Elements(texts.len() as u64));
    both_ways::<Timestamp>(&mut group, "Timestamp", &texts);
    both_ways::<jiff::Timestamp>(&mut group, "jiff", &texts);
}
