//! What the states must hold, worked out by one loop.

use std::collections::{BTreeMap, BTreeSet};

use super::case::Shape;
use super::graph::Row;
use crate::support::{Counts, Tuple};

/// The rows after these batches, in the form of [`normalized`].
pub fn fold<'a>(shape: Shape, batches: impl Iterator<Item = &'a Vec<Tuple>>) -> Vec<Row> {
    let mut trails = BTreeMap::<u32, Vec<Tuple>>::new();
    let mut counts = Counts::new();
    let mut derived = Counts::new();
    let mut reads = Counts::new();
    for batch in batches {
        for tuple in batch.iter().filter(|_| shape.reads) {
            *reads.entry(tuple.key).or_default() += counts.get(&tuple.key).unwrap_or(&0);
        }
        for tuple in batch {
            trails.entry(tuple.key).or_default().push(*tuple);
            *counts.entry(tuple.key).or_default() += 1;
        }
        for key in batch.iter().filter(|_| shape.derived).map(|tuple| tuple.key).collect::<BTreeSet<_>>() {
            *derived.entry(key % 3).or_default() += counts[&key];
        }
    }
    let mut rows: Vec<Row> = trails.into_iter().map(|(key, trail)| Row::Trail(key, trail)).collect();
    for (sums, row) in
        [(counts, Row::Count as fn(u32, u64) -> Row), (derived, Row::Derived), (reads, Row::Read)]
    {
        rows.extend(sums.into_iter().map(|(key, sum)| row(key, sum)));
    }
    normalized(rows)
}

/// Drops the order of the rows, and of tuples from different partitions. The order within a partition stays.
pub fn normalized(mut rows: Vec<Row>) -> Vec<Row> {
    for row in &mut rows {
        if let Row::Trail(_, trail) = row {
            trail.sort_by_key(|tuple| tuple.partition);
        }
    }
    rows.sort();
    rows
}

/// Whether the rows hold every tuple that the exact ones do, and perhaps some of them again.
pub fn misses_nothing(rows: &[Row], exact: &[Row]) -> bool {
    exact.iter().all(|exact| match exact {
        Row::Trail(key, all) => rows.iter().any(
            |row| matches!(row, Row::Trail(its, trail) if its == key && all.iter().all(|tuple| trail.contains(tuple))),
        ),
        Row::Count(key, least) => {
            rows.iter().any(|row| matches!(row, Row::Count(its, count) if its == key && count >= least))
        }
        // These depend on where the batches were cut, and on counts that may be too high.
        Row::Derived(..) | Row::Read(..) => true,
    })
}
