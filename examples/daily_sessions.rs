//! Visits per day, from logs in the Common or Combined Log Format. A client's visit ends after 30 quiet minutes.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use leister::Rejected;
use leister::cli::{FileFlags, Program, parse_lines};
use leister::prelude::*;
use leister::time::{EventTime, Timestamp, Windows};
use regex_lite::Regex;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/samples/access.log");
const QUOTED: &str = r#""(?:[^"\\]|\\.)*""#;

fn main() -> anyhow::Result<ExitCode> {
    let flags = FileFlags::parse().or_input(SAMPLE);
    let format =
        Regex::new(&format!(r#"^(\S+) \S+ .+? \[([^\]]+)\] {QUOTED} \d{{3}} (?:\d+|-)(?: {QUOTED})*$"#))?;
    let parse = move |line: &str| {
        let fields = format.captures(line).context("it is not in the Common or Combined Log Format")?;
        let time = fields[2].parse().or_else(|_| Timestamp::strptime("%d/%b/%Y:%H:%M:%S %z", &fields[2]))?;
        Ok((Text::from(&fields[1]), time))
    };

    let topology = Topology::new("daily_sessions");
    let (hits, bad) = parse_lines(&topology, "logs", flags.input(FileSpout::lines)?, parse);
    let rule = EventTime::lateness(Duration::from_mins(2)).idle_after(Duration::from_mins(5));
    let (hits, misdated) = hits.event_time(rule, |&(_, time)| time);
    let visits = Windows::session(Duration::from_mins(30));
    let visits =
        hits.group_by(|(client, _)| client.clone()).window("visits", Opaque::with_log(), visits, Count);
    let days = visits
        .closed
        .group_by(|visit| Text::from(&visit.window.start.to_string()[.."YYYY-MM-DD".len()]))
        .persistent_aggregate("days", Opaque::with_log(), Count);

    let open = topology.new_drpc_stream("visit").map(Text::from).state_query(&visits.open, MapGet);
    open.flat_map(|(_, visits)| visits).map(|(visit, hits)| (visit.start, hits)).reply();

    let late = visits.late.map(|(client, (_, time))| {
        Rejected::new(client.to_string(), format_args!("the request of {client} at {time} came too late"))
    });
    let bad = bad.merge(late).merge(misdated.map(|hit| hit.map(|(client, _)| client.to_string())));
    Program::new(&flags, topology).report(bad).run_and_print(|client, out| {
        let mut rows = client.scan(&days).wait()?.value;
        rows.sort();
        Ok(rows.iter().try_for_each(|(day, visits)| writeln!(out, "{day}\t{visits}"))?)
    })
}
