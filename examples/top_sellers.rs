//! The ten best-selling items of each category over 24 hours, every hour, from CSV files of sales.

use std::cmp::Reverse;
use std::process::ExitCode;
use std::time::Duration;

use leister::Rejected;
use leister::aggregate::TopN;
use leister::cli::{FileFlags, Program};
use leister::prelude::*;
use leister::time::{EventTime, Timestamp, Windows};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/samples/sales.csv");

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Sale {
    time: Timestamp,
    category: Text,
    item: Text,
    quantity: i32,
}

fn main() -> anyhow::Result<ExitCode> {
    let flags = FileFlags::parse().or_input(SAMPLE);
    let topology = Topology::new("top_sellers");
    let (sales, bad) = topology.new_stream_with_rejects("sales", flags.input(FileSpout::csv::<Sale>)?);
    let rule = EventTime::lateness(Duration::from_mins(5)).idle_after(Duration::from_mins(5));
    let (sales, misdated) = sales.event_time(rule, |sale| sale.time);

    let days = Windows::sliding(Duration::from_hours(24), Duration::from_hours(1));
    let sold = sales
        .group_by(|sale| (sale.category.clone(), sale.item.clone()))
        .map(|sale| sale.quantity)
        .window("sold", Opaque::with_log(), days, Sum);
    let best = sold
        .closed
        .map(|sold| ((sold.window.end, sold.key.0), (sold.value, Reverse(sold.key.1))))
        .group_by_key()
        .persistent_aggregate("best", Opaque::with_log(), TopN::new(10));

    // The best of the open window that ends first: the last 24 hours, so far.
    topology
        .new_drpc_stream("top")
        .state_query(&sold.open, MapScan)
        .filter(|(wanted, (category, _), ..)| **category == **wanted)
        .map(|(_, (_, item), window, quantity)| (window.end, (quantity, Reverse(item))))
        .group_by_key()
        .aggregate(TopN::new(10))
        .min_by(|&(end, _)| end)
        .flat_map(|(_, best)| best)
        .map(|(quantity, Reverse(item))| (item, quantity))
        .reply();

    let late = sold.late.map(|((_, item), quantity)| {
        Rejected::new(
            item.to_string(),
            format_args!("a sale of {quantity} `{item}` came after its window closed"),
        )
    });
    let bad = bad.merge(late).merge(misdated.map(|sale| sale.map(|sale| sale.item.to_string())));
    Program::new(&flags, topology).report(bad).run_and_print(|client, out| {
        let mut rows = client.scan(&best).wait()?.value;
        rows.sort_by(|(a, _), (b, _)| a.cmp(b));
        for ((end, category), best) in rows {
            for (quantity, Reverse(item)) in best {
                writeln!(out, "{end}\t{}\t{}\t{quantity}", as_field(&category), as_field(&item))?;
            }
        }
        Ok(())
    })
}

/// A quoted CSV field can hold tabs and line ends, which would break up a row.
fn as_field(text: &str) -> String {
    text.replace(char::is_control, " ")
}
