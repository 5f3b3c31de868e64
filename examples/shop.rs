//! An online shop's analytics and billing. The input is a folder with `customers.csv`, and with dated files of JSON
//! Lines in `views`, `orders`, `payments` and `rates`. Events can come twice, and up to two minutes out of order.
//! With `--postgres`, create `revenue (country, minute, eur)`, `top100 (customer, eur)` and
//! `invoices (customer, month, views, eur, due)` first, with primary keys of what comes before the figures.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use leister::cli::{FileFlags, Program};
use leister::prelude::*;
use leister::sink::{FileSink, StdoutSink};
use leister::state::StateSpec;
use leister::time::{EventTime, Pattern, TimedStream, Timestamp, Windowed, Windows, Within};
use leister::view::DurableView;
use leister::{Change, Client, Data, Key, Rejected, Value};
use serde::{Deserialize, Serialize};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/samples/shop");
const ZONE: &str = "Europe/Berlin";
const MINUTE: Duration = Duration::from_mins(1);
const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);
const TO_ORDER: Duration = Duration::from_mins(30);
const TO_PAY: Duration = Duration::from_mins(15);
const PAGE: usize = 20;

#[derive(Parser)]
struct Options {
    #[command(flatten)]
    common: FileFlags,
    /// Write feeds to DIR/out and reports to DIR/dump [default: standard output]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Keep the tables `revenue`, `top100` and `invoices` current in this database, in place of their feeds
    #[cfg(feature = "postgres")]
    #[arg(long, value_name = "URL", value_parser = |url: &str| leister::store::PostgresStore::new(url))]
    postgres: Option<leister::store::PostgresStore>,
}

#[derive(Clone, Serialize, Deserialize)]
struct View {
    id: Text,
    ts: Timestamp,
    visitor: Text,
    url: Text,
}

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    id: Text,
    ts: Timestamp,
    order: Text,
    kind: Kind,
    version: u32,
    customer: Text,
    currency: Text,
    cents: i64,
    items: Vec<Item>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Placed,
    Corrected,
    Refunded,
}

#[derive(Clone, Serialize, Deserialize)]
struct Item {
    url: Text,
    qty: u32,
}

#[derive(Clone, Serialize, Deserialize)]
struct Payment {
    id: Text,
    ts: Timestamp,
    order: Text,
    customer: Text,
    ok: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Rate {
    ts: Timestamp,
    currency: Text,
    micro_eur: i64,
}

/// An order as it stands. It is worth its latest version less its refunds, at the rate of when it was placed.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Sale {
    placed: Option<Placed>,
    /// With the version first.
    cents: (u32, i64),
    refunded: i128,
}

#[derive(Clone, Serialize, Deserialize)]
struct Placed {
    ts: Timestamp,
    customer: Text,
    country: Text,
    micro_eur: i64,
}

impl Sale {
    fn amend(&mut self, ((_, order, rate), country): ((Text, Order, Option<i64>), Option<Text>)) {
        match order.kind {
            Kind::Refunded => self.refunded += i128::from(order.cents),
            Kind::Placed | Kind::Corrected => self.cents = self.cents.max((order.version, order.cents)),
        }
        if let (Kind::Placed, Some(micro_eur)) = (order.kind, rate) {
            let country = country.unwrap_or_else(|| "unknown".into());
            self.placed = Some(Placed { ts: order.ts, customer: order.customer, country, micro_eur });
        }
    }

    fn worth(self) -> Option<(Placed, i64)> {
        let eur = in_euros(i128::from(self.cents.1) - self.refunded, self.placed.as_ref()?.micro_eur)?;
        Some((self.placed?, eur))
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Invoice {
    views: u64,
    eur: i64,
    due: i64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Alert {
    id: Text,
    ts: Timestamp,
}

fn in_euros(cents: i128, micro_eur: i64) -> Option<i64> {
    (cents.checked_mul(micro_eur.into())? / 1_000_000).try_into().ok()
}

fn floor(ts: Timestamp, unit: Duration) -> Timestamp {
    Timestamp::from_millis(ts.as_millis() - ts.as_millis().rem_euclid(unit.as_millis() as i64))
}

fn month(ts: Timestamp) -> Text {
    ts.strftime("%Y-%m", ZONE).unwrap_or_default().into()
}

fn kept() -> StateSpec {
    Opaque::with_log()
}

/// The orders of the payments that went through.
type Paid = TimedStream<(Text, ())>;
/// Each order with its worth.
type Sales = DurableView<Text, (Placed, i64)>;
type Report = Box<dyn Fn(&Client) -> anyhow::Result<String>>;

struct Shop<'a> {
    topology: &'a Topology,
    flags: &'a Options,
    input: PathBuf,
    problems: Vec<Stream<Rejected<String>>>,
    reports: Vec<(&'static str, Report)>,
}

impl Shop<'_> {
    fn read<T: Value>(&mut self, name: &str, time: fn(&T) -> Timestamp) -> TimedStream<T> {
        let files = self.flags.common.adjust(FileSpout::json_lines(self.input.join(name)));
        let (rows, bad) = self.topology.new_stream_with_rejects(name, files);
        let (rows, misdated) = rows.event_time(EventTime::lateness(2 * MINUTE), time);
        self.problems.extend([bad, misdated.map(move |row| row.map(|row| time(&row).to_string()))]);
        rows
    }

    fn once<T: Data>(&mut self, name: &str, rows: TimedStream<T>, id: fn(&T) -> Text) -> TimedStream<T> {
        let (firsts, late) = rows.dedup_within(&format!("{name}_once"), kept(), HOUR, id);
        self.late(late, "an event");
        firsts
    }

    fn late<T: Send + 'static>(&mut self, tuples: Stream<T>, what: &'static str) {
        let problem = move |_| Rejected::new(String::new(), format_args!("{what} came too late to count"));
        self.problems.push(tuples.map(problem));
    }

    fn feed<T: Data>(&self, name: &str, rows: Stream<T>, sink: impl FnOnce(PathBuf) -> FileSink<T>) {
        match &self.flags.out {
            Some(out) => rows.sink(name, sink(out.join("out").join(name))),
            None => rows.sink(name, StdoutSink::json_lines()),
        }
    }

    #[cfg_attr(not(feature = "postgres"), expect(unused_variables))]
    fn table<T: Data>(&self, name: &str, key: &[&str], rows: Stream<Change<T>>) {
        #[cfg(feature = "postgres")]
        if let Some(store) = self.flags.postgres.clone() {
            return rows.sink(name, leister::sink::PostgresSink::upsert(store, name, key.to_vec()).changes());
        }
        self.feed(name, rows, |at| FileSink::json_lines(at).with_txid().with_operation());
    }

    fn report<K: Key + Ord, V: Value>(&mut self, name: &'static str, state: MapState<K, V>) {
        let read = move |client: &Client| {
            let mut rows = client.scan(&state).wait()?.value;
            rows.sort_by(|a, b| a.0.cmp(&b.0));
            Ok(serde_json::to_string(&rows)?)
        };
        self.reports.push((name, Box::new(read)));
    }

    /// Reports a figure for each window.
    fn series<T, V: Value, W: Value>(
        &mut self,
        name: &'static str,
        of: Windowed<(), T, V>,
        figure: fn(V) -> W,
    ) {
        let rows = of.closed.map(move |closed| (closed.window.start, Some(figure(closed.value))));
        self.report(name, rows.persistent_upsert(name, kept()));
    }

    fn sales(
        &mut self,
        orders: TimedStream<Order>,
        countries: &MapState<Text, Text>,
    ) -> MapState<Text, Sale> {
        let rates = self.read("rates", |rate: &Rate| rate.ts).map(|rate| (rate.currency, rate.micro_eur));
        let orders = orders.group_by(|order| order.currency.clone());
        let priced = orders.join_as_of("priced", kept(), rates.group_by_key());
        self.late(priced.late_left, "an order");
        self.late(priced.late_right, "a rate");
        let unpriced = priced.pairs.filter(|(.., rate)| rate.is_none());
        self.problems.push(unpriced.map(|(currency, order, _)| {
            Rejected::new(order.order.to_string(), format_args!("{currency} has no rate yet"))
        }));

        let placed = priced.pairs_timed.clone().filter(|(_, order, _)| order.kind == Kind::Placed);
        let baskets = placed.filter_map(|(_, order, rate)| in_euros(order.cents.into(), rate?));
        let baskets = baskets.window("baskets", kept(), Windows::tumbling(DAY), ApproxQuantiles);
        self.series("p95", baskets, |sizes| sizes.quantile(0.95));

        let located = priced.pairs_timed.state_query_by(countries, |(_, order, _)| order.customer.clone());
        let by_order = located.into_stream().map(|(_, row)| row).group_by(|row| row.0.1.order.clone());
        by_order.persistent_aggregate("sales", kept(), fold(Sale::default(), Sale::amend))
    }

    fn revenue(&mut self, sales: Sales) {
        let minutes = sales.clone().regroup(|_, (at, eur)| ((at.country, floor(at.ts, MINUTE)), eur)).sum();
        let hours = minutes.clone().regroup(|(country, ts), eur| ((country, floor(ts, HOUR)), eur)).sum();
        let days = hours.clone().regroup(|(country, ts), eur| ((country, floor(ts, DAY)), eur)).sum();
        let rows = minutes.clone().retract_stream().map(|it| it.map(|(key, eur)| (key.0, key.1, eur)));
        self.table("revenue", &["country", "minute"], rows);
        self.report("minute", minutes.materialize());
        self.report("hour", hours.materialize());
        self.report("day", days.materialize());

        let daily = sales.regroup(|_, (at, eur)| ((at.customer, floor(at.ts, DAY)), eur)).sum();
        let history = daily.clone().regroup(|(customer, day), eur| (customer, (day, eur))).materialize_rows();
        self.topology.new_function("last30", |asked: Stream<(Text, Timestamp)>| {
            let days = |to: Timestamp| RowRange::of(floor(to, DAY) - 29 * DAY..=to);
            asked.range_query(&history, move |(who, to)| (who.clone(), days(*to))).flat_map(|(_, days)| days)
        });
        let spend = daily.regroup(|(customer, _), eur| (customer, eur)).sum();
        let top = spend.clone().regroup(|who, eur| ((), (who, eur))).top(100, |(_, eur)| *eur);
        self.table("top100", &["customer"], top.retract_stream().map(|it| it.map(|((), row)| row)));
        let board = spend.ranking(|_, eur| *eur);
        self.topology.new_function("page", |pages: Stream<usize>| {
            let page = |page: &usize| ((), RowRange::all().skip(page.saturating_mul(PAGE)).limit(PAGE));
            pages.range_query(&board, page).flat_map(|(_, rows)| rows).map(|((_, who), eur)| (who, eur))
        });
        let best = move |client: &Client| {
            let rows = client.range(&board, (), RowRange::all().limit(1000)).wait()?.value;
            let rows = (1..).zip(rows).map(|(rank, ((_, customer), eur))| (rank, (customer, eur)));
            Ok(serde_json::to_string(&rows.collect::<Vec<_>>())?)
        };
        self.reports.push(("board", Box::new(best)));
    }

    /// A month's invoice comes when the month is over, and follows later refunds. `uses` are customers and their views.
    fn invoices(&mut self, uses: TimedStream<(Text, u64)>, sales: Sales) {
        let months = uses.group_by_key().window("usage", kept(), Windows::months(ZONE), Sum).closed;
        let usage = months.map(|used| ((used.key, month(used.window.start)), Some(used.value)));
        let usage = usage.persistent_upsert("used", kept()).durable_view("revenue", 1);
        let sold = sales.regroup(|_, (at, eur)| ((at.customer, month(at.ts)), eur));
        let invoices = usage.left_join(sold.sum()).map(|_, (views, eur)| {
            let eur = eur.unwrap_or(0);
            Invoice { views, eur, due: (eur / 50).saturating_add_unsigned(views.saturating_sub(10)) }
        });
        let row = |((who, month), it): (_, Invoice)| (who, month, it.views, it.eur, it.due);
        let rows = invoices.clone().retract_stream().map(move |it| it.map(row));
        self.table("invoices", &["customer", "month"], rows);
        self.report("invoices", invoices.materialize());
    }

    /// Counts each day's views, the orders that follow one, and those of them that are paid.
    fn funnel(&mut self, views: TimedStream<View>, placed: TimedStream<Order>, paid: Paid) {
        let seen = views.clone().map(|view| ((view.visitor, view.url), ())).group_by_key();
        let wanted =
            placed.filter_map(|it| Some(((it.customer, it.items.first()?.url.clone()), (it.order, it.ts))));
        let viewed =
            wanted.group_by_key().join("viewed", kept(), seen, Within::interval(TO_ORDER, Duration::ZERO));
        self.late(viewed.late_right, "a view");
        let ordered = viewed.pairs_timed.map(|(_, order, ())| order);
        let ordered = self.once("ordered", ordered, |(order, _)| order.clone());
        let within = Within::interval(Duration::ZERO, TO_PAY);
        let bought = ordered.clone().group_by_key().join("bought", kept(), paid.group_by_key(), within);
        let bought = self.once("bought", bought.pairs_timed, |(order, ..)| order.clone());
        let stages = views.map(|view| (view.ts, 0_u8)).merge(ordered.map(|(_, ts)| (ts, 1)));
        let stages = stages.merge(bought.map(|(_, ts, ())| (ts, 2))).into_stream();
        let by_day = stages.group_by(|&(_, (ts, stage))| (floor(ts, DAY), stage));
        self.report("funnel", by_day.persistent_aggregate("funnel", kept(), Count));
    }

    fn unpaid(&mut self, placed: TimedStream<Order>, paid: Paid) {
        let placed = placed.map(|order| (order.order, order.ts)).group_by_key();
        let joined =
            placed.left_join("paid", kept(), paid.group_by_key(), Within::interval(Duration::ZERO, TO_PAY));
        let alerts =
            joined.pairs.filter_map(|(id, ts, payment)| payment.is_none().then_some(Alert { id, ts }));
        self.feed("unpaid", alerts, FileSink::json_lines);
    }

    /// Three failed payments and then a success, at most five minutes after the first.
    fn fraud(&mut self, payments: TimedStream<Payment>) {
        let failures = Pattern::within(5 * MINUTE + Duration::from_millis(1)).then(|ok: &bool| !ok).times(3);
        let tries = payments.map(|payment| (payment.customer, payment.ok)).group_by_key();
        let found = tries.pattern("fraud", kept(), failures.in_a_row().next(|ok| *ok));
        self.late(found.late, "a payment");
        let alerts = found.matches.into_stream().map(|(ts, found)| Alert { id: found.key, ts });
        self.feed("fraud", alerts, FileSink::json_lines);
    }

    /// Gives each visitor's views, day by day.
    fn traffic(&mut self, views: TimedStream<View>, placed: TimedStream<Order>) -> TimedStream<(Text, u64)> {
        let urls = views.clone().into_stream().map(|(_, view)| (view.url, ())).group_by_key();
        self.report("urls", urls.persistent_aggregate("urls", kept(), Count));
        let visitors = views.map(|view| view.visitor);
        let roughly = visitors.clone().window("sketches", kept(), Windows::days(ZONE), ApproxDistinct);
        self.series("visitors", roughly, |sketch| sketch.estimate());
        let visits = visitors.group_by(Text::clone).window("visits", kept(), Windows::days(ZONE), Count);
        let visits = visits.closed_timed.map(|day| (day.key, day.value));
        let exactly = visits.clone().window("visited", kept(), Windows::days(ZONE), Count);
        self.series("exact", exactly, |count| count);

        let units = placed.flat_map(|order| order.items).map(|item| (item.url, item.qty)).group_by_key();
        let sold = units.window("sold", kept(), Windows::tumbling(HOUR), Sum).closed_timed;
        let sold = sold.map(|sold| (sold.value, Reverse(sold.key)));
        self.series("top", sold.window("best", kept(), Windows::tumbling(HOUR), TopN::new(10)), |best| best);
        visits
    }

    fn build(&mut self) {
        let file = self.flags.common.adjust(FileSpout::csv::<(Text, Text)>(self.input.join("customers.csv")));
        let (customers, bad) = self.topology.new_stream_with_rejects("customers", file);
        self.problems.push(bad);
        let countries =
            customers.map(|(id, country)| (id, Some(country))).persistent_upsert("countries", kept());
        countries.load_first();

        let views = self.read("views", |view: &View| view.ts);
        let views = self.once("views", views, |view| view.id.clone());
        let orders = self.read("orders", |order: &Order| order.ts);
        let orders = self.once("orders", orders, |order| order.id.clone());
        let payments = self.read("payments", |payment: &Payment| payment.ts);
        let payments = self.once("payments", payments, |payment| payment.id.clone());
        let kinds =
            views.clone().map(|_| 0_u8).merge(orders.clone().map(|_| 1)).merge(payments.clone().map(|_| 2));
        let kinds = kinds.into_stream().group_by(|&(_, kind)| kind);
        self.report("events", kinds.persistent_aggregate("events", kept(), Count));

        let placed = orders.clone().filter(|order| order.kind == Kind::Placed);
        let paid = payments.clone().filter_map(|payment| payment.ok.then_some((payment.order, ())));
        self.funnel(views.clone(), placed.clone(), paid.clone());
        self.fraud(payments);
        let visits = self.traffic(views, placed).state_query_by(&countries, |(visitor, _)| visitor.clone());
        let uses = visits.filter_map(|(visit, country)| country.map(|_| visit));

        // The rest needs no items, which would be copied and stored with their orders.
        let orders = orders.map(|order| Order { items: Vec::new(), ..order });
        let placed = orders.clone().filter(|order| order.kind == Kind::Placed);
        let sales = self.sales(orders, &countries).durable_view("revenue", 1);
        let sales = sales.flat_map(|id, sale| Some((id, sale.worth()?)));
        self.revenue(sales.clone());
        self.invoices(uses.merge(placed.clone().map(|order| (order.customer, 0))), sales);
        self.unpaid(placed, paid);
    }
}

fn main() -> anyhow::Result<ExitCode> {
    let (flags, topology) = (Options::parse(), Topology::new("shop"));
    anyhow::ensure!(flags.common.files.len() <= 1, "the input is one folder");
    let input = flags.common.files.first().cloned().unwrap_or_else(|| SAMPLE.into());
    let mut shop = Shop { topology: &topology, flags: &flags, input, problems: vec![], reports: vec![] };
    shop.build();
    let Shop { problems, reports, .. } = shop;
    let problems = problems.into_iter().reduce(Stream::merge).expect("each input has its problems");
    Program::new(&flags.common, topology).report(problems).run_and_print(|client, out| {
        let folder = flags.out.as_ref().map(|out| out.join("dump"));
        folder.iter().try_for_each(std::fs::create_dir_all)?;
        reports.iter().try_for_each(|(name, report)| match &folder {
            Some(folder) => Ok(std::fs::write(folder.join(name), report(client)?)?),
            None => Ok(writeln!(out, "{name}\t{}", report(client)?)?),
        })
    })
}
