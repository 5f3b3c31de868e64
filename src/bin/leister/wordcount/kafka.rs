//! `kafka://HOST:PORT/TOPIC` as input. Each record's value counts as a line.

use anyhow::{Context, ensure};
use encoding_rs::Encoding;
use leister::Rejected;
use leister::prelude::*;
use leister::spout::{KafkaRecord, KafkaSpout};

use super::Options;
use super::options::Kind;

/// Gives the lines, and those that could not be read. `addresses` are the URLs without their scheme.
pub fn lines(
    topology: &Topology,
    addresses: &[&str],
    options: &Options,
) -> anyhow::Result<(Stream<Line>, Stream<Rejected<String>>)> {
    let mut brokers = None;
    let mut topics = Vec::new();
    for address in addresses {
        ensure!(
            !address.contains('@'),
            "a Kafka URL takes no user or password; write kafka://HOST:PORT/TOPIC"
        );
        let parts = address.split_once('/').filter(|(hosts, topic)| !hosts.is_empty() && !topic.is_empty());
        let (hosts, topic) = parts
            .with_context(|| format!("kafka://{address} is incomplete; write kafka://HOST:PORT/TOPIC"))?;
        ensure!(
            *brokers.get_or_insert(hosts) == hosts,
            "the Kafka URLs of one run must name the same brokers"
        );
        topics.push(topic);
    }
    let encoding =
        Encoding::for_label_no_replacement(options.common.encoding.as_bytes()).with_context(|| {
            format!("`{}` is not a known encoding; use a name such as windows-1252", options.common.encoding)
        })?;

    let mut spout = KafkaSpout::new(brokers.unwrap_or_default(), topics);
    if !options.common.serve {
        spout = spout.bounded();
    }
    if options.state == Kind::Transactional {
        spout = spout.transactional();
    }
    let source = |record: &KafkaRecord| format!("{}-{}", record.topic, record.partition);
    let (lines, bad) = topology.new_stream("kafka", spout).try_map(move |record| {
        match encoding.decode(record.value.as_deref().unwrap_or_default()) {
            (text, _, false) => Ok(Line::new(text, &record.topic, record.offset as u64)),
            (_, used, true) => Err(format!("it is not {}; name its encoding with --encoding", used.name())),
        }
    });
    let place = move |bad: Rejected<KafkaRecord>| {
        Rejected::new(String::new(), bad.cause).at(source(&bad.tuple), bad.tuple.offset as u64)
    };
    Ok((lines, bad.map(place)))
}
