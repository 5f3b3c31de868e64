//! Hits and bytes for each request target, from logs in the Common or Combined Log Format.

use std::process::ExitCode;

use anyhow::Context;
use leister::cli::{FileFlags, Program, parse_lines};
use leister::prelude::*;
use regex_lite::Regex;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/samples/access.log");
const QUOTED: &str = r#""(?:[^"\\]|\\.)*""#;

fn main() -> anyhow::Result<ExitCode> {
    let flags = FileFlags::parse().or_input(SAMPLE);
    let format =
        Regex::new(&format!(r#"^\S+ \S+ .+? \[[^\]]+\] "\S+ (\S+) \S+" \d{{3}} (\d+|-)(?: {QUOTED})*$"#))?;
    let parse = move |line: &str| {
        let fields = format.captures(line).context("it is not in the Common or Combined Log Format")?;
        let bytes: u64 = fields[2].replace('-', "0").parse().context("its size is out of range")?;
        Ok((Text::from(&fields[1]), bytes))
    };

    let topology = Topology::new("access_log");
    let (hits, bad) = parse_lines(&topology, "logs", flags.input(FileSpout::lines)?, parse);
    let targets = hits
        .group_by_key()
        .chained_agg()
        .aggregate(Count)
        .named("hits")
        .aggregate(Sum)
        .named("bytes")
        .persistent_aggregate("targets", Opaque::with_log());

    topology
        .new_drpc_stream("target")
        .map(Text::from)
        .state_query(&targets, MapGet)
        .filter_map(|(_, totals)| totals)
        .reply();

    Program::new(&flags, topology).report(bad).run_and_print(|client, out| {
        let mut rows = client.scan(&targets).wait()?.value;
        rows.sort_by(|(a, (a_hits, _)), (b, (b_hits, _))| (b_hits, a).cmp(&(a_hits, b)));
        Ok(rows.iter().try_for_each(|(target, (hits, bytes))| writeln!(out, "{target}\t{hits}\t{bytes}"))?)
    })
}
