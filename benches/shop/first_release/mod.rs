//! The shop with only the verbs of release 0.1. It keeps every id for an hour by the clock, and has state machines
//! where the example has joins, patterns and durable views.

mod behavior;
mod common;
mod money;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use common::*;
use leister::prelude::*;
use leister::sink::FileSink;
use leister::time::{EventTime, TimedStream, Timestamp};
use leister::{Data, Rejected};

struct Reader<'a> {
    t: &'a Topology,
    input: &'a Path,
    bad: Vec<Stream<Rejected<String>>>,
}

impl Reader<'_> {
    fn timed<T: Data + Clone>(
        &mut self,
        name: &str,
        time: impl Fn(&T) -> Timestamp + Send + Sync + 'static,
    ) -> TimedStream<T> {
        let (rows, bad) =
            self.t.new_stream_with_rejects(name, FileSpout::json_lines::<T>(self.input.join(name)));
        let (rows, misdated) = rows.event_time(EventTime::lateness(mins(2)), time);
        self.bad
            .extend([bad, misdated.map(|r| r.map(|row| serde_json::to_string(&row).unwrap_or_default()))]);
        rows
    }
}

fn once<T: Data>(rows: TimedStream<T>, name: &str, id: fn(&T) -> Text) -> TimedStream<T> {
    rows.dedup(name, spec(), mins(60), id)
}

fn build(t: &Topology, input: &Path, feeds: &Path) -> anyhow::Result<()> {
    let mut late = Late::new();
    let table = std::fs::read_to_string(input.join("customers.csv"))?;
    let rows = table.lines().skip(1).filter_map(|line| line.split_once(','));
    let countries: Countries = Arc::new(rows.map(|(id, country)| (id.into(), country.into())).collect());

    let mut read = Reader { t, input, bad: Vec::new() };
    let views = once(read.timed("views", |v: &View| v.ts), "seen_views", |v| v.id.clone());
    let orders = once(read.timed("orders", |o: &Order| o.ts), "seen_orders", |o| o.id.clone());
    let payments = once(read.timed("payments", |p: &Payment| p.ts), "seen_payments", |p| p.id.clone());
    let placed = orders.clone().filter(|o| o.kind == Kind::Placed);

    let kinds =
        views.clone().map(|_| 0_u8).merge(orders.clone().map(|_| 1)).merge(payments.clone().map(|_| 2));
    dump(
        t,
        "events",
        &kinds.into_stream().group_by(|(_, k)| *k).persistent_aggregate("events", spec(), Count),
    );

    // A rate must come before an order of its time.
    let rates = read.timed("rates", |r: &Rate| r.ts - Duration::from_millis(1));
    let priced = money::price(orders.clone(), rates, &mut late);
    money::baskets(t, priced.clone());
    let deltas = money::book(priced, countries.clone());
    money::totals(t, deltas.clone(), feeds);
    money::board(t, deltas.clone());
    let used = views.clone().filter(move |v| countries.contains_key(&v.visitor)).map(|v| (v.visitor, 1_u64));
    money::invoices(t, used.merge(placed.clone().map(|o| (o.customer, 0))), deltas, feeds, &mut late);

    let alerts = |name: &str| FileSink::json_lines(feeds.join(name)).roll_after(Duration::from_secs(2));
    behavior::unpaid(orders.clone(), payments.clone(), &mut late).sink("unpaid", alerts("unpaid"));
    dump(t, "funnel", &behavior::funnel(views.clone(), orders, payments.clone(), &mut late));
    behavior::fraud(payments, &mut late).sink("fraud", alerts("fraud"));
    behavior::traffic(t, views, placed, &mut late);

    if let Some(late) = late.into_iter().reduce(Stream::merge) {
        dump(t, "late", &late.group_by(String::clone).persistent_aggregate("late", spec(), Count));
    }
    if let Some(bad) = read.bad.into_iter().reduce(Stream::merge) {
        bad.sink("rejected", FileSink::json_lines(feeds.join("rejected")));
    }
    Ok(())
}

/// Writes its feeds to `out` and its reports to `dump` in a folder, as the example does.
pub fn run(input: &Path, folder: &Path) -> anyhow::Result<()> {
    let topology = Topology::new("shop");
    build(&topology, input, &folder.join("out"))?;
    let running =
        topology.start(Config::new().workers(2).max_reply_bytes(1 << 30).data_dir(folder.join("data")))?;
    let client = running.client();
    client.drained().wait()?;
    std::fs::create_dir_all(folder.join("dump"))?;
    for function in client.functions() {
        if let Some(name) = function.strip_prefix("dump_") {
            std::fs::write(folder.join("dump").join(name), client.execute(&function, "").wait()?.value)?;
        }
    }
    Ok(running.shutdown()?)
}
