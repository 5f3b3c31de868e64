//! A text classifier that learns from lines of `label<TAB>text`. With `--serve`, `/drpc/predict/TEXT` gives each
//! label with its probability, the likeliest first.
//!
//! It is naive Bayes over the distinct words of a text. The model is only counts, so it does not depend on batches,
//! workers or crashes, and a common word is added up on each worker before it moves.

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use leister::cli::{FileFlags, Program, parse_lines};
use leister::prelude::*;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/samples/tickets.tsv");
const MOST_LABELS: usize = 1000;
/// In bytes. A longer word is left out, and a longer label is refused.
const LONGEST: usize = 100;

/// A number for each label, sorted by label.
type Tally = Vec<(Text, u64)>;

struct ByLabel;

impl Combiner<(Text, u64)> for ByLabel {
    type Value = Tally;

    fn zero(&self) -> Tally {
        Vec::new()
    }

    fn init(&self, count: &(Text, u64)) -> Tally {
        vec![count.clone()]
    }

    fn combine(&self, total: &mut Tally, part: Tally) {
        for (label, count) in part {
            match find(total, &label) {
                Ok(index) => total[index].1 += count,
                Err(index) => total.insert(index, (label, count)),
            }
        }
    }

    fn check(&self, total: &Tally, part: &Tally) -> anyhow::Result<()> {
        let new = part.iter().filter(|(label, _)| find(total, label).is_err()).count();
        ensure!(total.len() + new <= MOST_LABELS, "there are over {MOST_LABELS} labels; is the label first?");
        Ok(())
    }
}

fn find(tally: &[(Text, u64)], label: &Text) -> Result<usize, usize> {
    tally.binary_search_by(|(other, _)| other.cmp(label))
}

fn words(text: &str) -> BTreeSet<Text> {
    let text = text.to_lowercase();
    let words = text.split(|c: char| !c.is_alphanumeric());
    words.filter(|word| (1..=LONGEST).contains(&word.len())).map(Text::from).collect()
}

fn parse(line: &str) -> anyhow::Result<(Text, BTreeSet<Text>)> {
    let (label, text) = line.split_once('\t').context("it needs a label, a tab and a text")?;
    ensure!(label.len() <= LONGEST, "its label is over {LONGEST} bytes");
    Ok((label.trim().into(), words(text)))
}

/// `known` has the tally of each word of the text that has been seen. `texts` and `words` are totals.
fn predict(mut known: Vec<Tally>, (texts, words): (Tally, Tally), vocabulary: u64) -> Vec<(Text, f64)> {
    // The last digits of a sum depend on its order.
    known.sort();
    let score = |((label, texts), (_, words)): ((Text, u64), (Text, u64))| {
        let counts = known.iter().map(|tally| find(tally, &label).map_or(0, |index| tally[index].1));
        let evidence: f64 = counts.map(|count| ((count + 1) as f64 / (words + vocabulary) as f64).ln()).sum();
        (label, (texts as f64).ln() + evidence)
    };
    let mut scores: Vec<_> = texts.into_iter().zip(words).map(score).collect();
    scores.sort_by(|a, b| b.1.total_cmp(&a.1));
    let best = scores.first().map_or(0.0, |best| best.1);
    let total: f64 = scores.iter().map(|(_, score)| (score - best).exp()).sum();
    scores.into_iter().map(|(label, score)| (label, (score - best).exp() / total)).collect()
}

fn main() -> anyhow::Result<ExitCode> {
    let flags = FileFlags::parse().or_input(SAMPLE);
    let topology = Topology::new("online_learning");
    let (examples, bad) = parse_lines(&topology, "examples", flags.input(FileSpout::lines)?, parse);

    let counts = examples
        .clone()
        .flat_map(|(label, words)| words.into_iter().map(move |word| (word, (label.clone(), 1))))
        .group_by_key()
        .persistent_aggregate("words", Opaque::with_log(), ByLabel);
    let labels = examples
        .clone()
        .chained_agg()
        .aggregate_of(|(label, _)| (label.clone(), 1), ByLabel)
        .named("texts")
        .aggregate_of(|(label, words)| (label.clone(), words.len() as u64), ByLabel)
        .named("words")
        .persistent_aggregate("labels", Opaque::with_log());
    let vocabulary = examples.flat_map(|(_, words)| words).persistent_aggregate(
        "vocabulary",
        Opaque::with_log(),
        ApproxDistinct,
    );

    // All three states are read at one batch, so a prediction never sees half of an update.
    topology
        .new_drpc_stream("predict")
        .flat_map(|text| words(&text))
        .state_query(&counts, MapGet)
        .filter_map(|(_, tally)| tally)
        .aggregate(fold(Vec::new(), |known: &mut Vec<Tally>, tally| known.push(tally)))
        .state_query(&labels, SnapshotGet)
        .state_query(&vocabulary, SnapshotGet)
        .flat_map(|((known, labels), vocabulary)| {
            predict(known, labels.unwrap_or_default(), vocabulary.unwrap_or_default().estimate())
        })
        .reply();

    Program::new(&flags, topology).report(bad).run_and_print(|client, out| {
        // The texts of each label come first, as the count of the empty word.
        let (texts, _) = client.get(&labels, ()).wait()?.value.unwrap_or_default();
        let mut rows = client.scan(&counts).wait()?.value;
        rows.push((Text::default(), texts));
        rows.sort();
        for (word, tally) in rows {
            tally.iter().try_for_each(|(label, count)| writeln!(out, "{word}\t{label}\t{count}"))?;
        }
        Ok(())
    })
}
