//! The topology: the counts, and the functions that read them.

use std::cmp::Ordering;

use anyhow::ensure;
use leister::aggregate::BatchInfo;
use leister::prelude::*;
use leister::{Emitter, Function};
use unicode_segmentation::UnicodeSegmentation;

use super::names::NAME;
use super::options::Kind;
use super::{Options, input};

/// The most rows that the `top` function gives.
const MAX_TOP: usize = 100_000;

pub type Row = (Text, u64);

pub struct Job {
    pub topology: Topology,
    pub counts: MapState<Text, u64>,
    /// The rows that `--top` asks for.
    pub first: Option<Function<(), Row>>,
    /// A message for each line or word that is left out.
    pub skipped: Stream<String>,
}

/// The two ways to split words have a state each, so that the engine refuses to add one to the other.
pub fn state_name(normalize: bool) -> &'static str {
    if normalize { "normalized_counts" } else { "counts" }
}

/// By count descending, and then by bytes.
pub fn rank(a: &Row, b: &Row) -> Ordering {
    b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0))
}

pub fn build(options: &Options) -> anyhow::Result<Job> {
    let topology = Topology::new(NAME);
    if options.state == Kind::NonTransactional {
        topology.accept_inexact();
    }

    let (lines, unreadable) = input::lines(&topology, options)?;
    let words: GroupedStream<Text, ()> = if options.normalize {
        lines.group_each(|line, out| for_each_normalized(&line, |word| out.emit(word, ())))
    } else {
        lines.group_each(|line, out| line.for_each_word(|word| out.emit(word, ())))
    };
    let counts = words.persistent_aggregate(state_name(options.normalize), options.state.spec(), Count);

    let unstorable = counts.rejected_stream().map(|word| word.to_string());
    let skipped = unreadable.map(|line| line.to_string()).merge(unstorable);

    add_functions(&topology, &counts, options.normalize);
    let first = options.top.map(|n| {
        topology.new_function("first", |all| {
            all.state_query(&counts, MapScan).map(|((), word, count)| (word, count)).first_n(n, rank)
        })
    });
    Ok(Job { topology, counts, first, skipped })
}

fn for_each_normalized(line: &str, mut emit: impl FnMut(&str)) {
    line.unicode_words().for_each(|word| emit(&word.to_lowercase()));
}

fn add_functions(topology: &Topology, counts: &MapState<Text, u64>, normalize: bool) {
    let look_up = |function| {
        let words = topology.new_drpc_stream(function).flat_map(move |args| {
            let mut words = Vec::new();
            let push = |word: &str| words.push(Text::from(word));
            if normalize {
                for_each_normalized(&args, push)
            } else {
                args.split_whitespace().for_each(push)
            }
            words.into_iter().enumerate()
        });
        words.state_query_by(counts, |(_, word)| word.clone())
    };
    look_up("words").filter_map(|(_, count)| count).aggregate(Sum).reply();
    look_up("counts").sorted_by(Ord::cmp).map(|((_, word), count)| (word, count)).reply();

    topology
        .new_drpc_stream("top")
        .try_each(|args, out| {
            let n = args.trim().parse().unwrap_or(usize::MAX);
            ensure!(n <= MAX_TOP, "the argument must be a number from 0 to {MAX_TOP}");
            out.emit(n);
            Ok(())
        })
        .state_query(counts, MapScan)
        .map(|(n, word, count)| (n, (word, count)))
        .partition_aggregate(Top)
        .aggregate(Top)
        .map(|(_, row)| row)
        .reply();
}

/// `first_n` for an `n` that comes with the request. It holds twice that many rows at most.
struct Top;

impl Top {
    fn trim(rows: &mut Vec<(usize, Row)>) {
        rows.sort_by(|a, b| rank(&a.1, &b.1));
        rows.truncate(rows.first().map_or(0, |&(n, _)| n));
    }
}

impl Aggregator<(usize, Row)> for Top {
    type State = Vec<(usize, Row)>;
    type Output = (usize, Row);

    fn init(&self, _: &BatchInfo) -> Self::State {
        Vec::new()
    }

    fn aggregate(
        &self,
        rows: &mut Self::State,
        (n, row): (usize, Row),
        _: &mut Emitter<'_, Self::Output>,
    ) -> anyhow::Result<()> {
        rows.push((n, row));
        if rows.len() > 2 * n {
            Self::trim(rows);
        }
        Ok(())
    }

    fn complete(&self, mut rows: Self::State, out: &mut Emitter<'_, Self::Output>) -> anyhow::Result<()> {
        Self::trim(&mut rows);
        out.emit_all(rows);
        Ok(())
    }
}
