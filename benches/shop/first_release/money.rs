//! Revenue, the leaderboard and invoices.

use std::path::Path;

use leister::prelude::*;
use leister::sink::FileSink;
use leister::time::{TimedStream, Timestamp, Windows};
use serde::{Deserialize, Serialize};

use super::common::*;

#[derive(Clone, Serialize, Deserialize)]
enum Fx {
    Rate(Timestamp, i64),
    Order(Order),
}

/// Pairs each order with the rate at its time.
pub fn price(orders: TimedStream<Order>, rates: TimedStream<Rate>, late: &mut Late) -> Stream<(Order, i64)> {
    let orders = orders.map(|o| (o.currency.clone(), Fx::Order(o)));
    let both = orders.merge(rates.map(|r| (r.currency, Fx::Rate(r.ts, r.micro_eur))));
    let (both, missed) = both.group_by_key().in_order("fx_wait", spec());
    late.push(tag(missed, "fx"));
    // A rate comes a millisecond early, and so perhaps before an order that still has the old one.
    let (_, priced) = both.persistent_each::<(i64, Timestamp, i64), _>(
        "fx_rate",
        spec(),
        |_, rates, _, event, out| match event {
            Fx::Rate(since, new) => {
                let old = rates.get().map_or(0, |rates| rates.2);
                rates.set((old, since, new));
            }
            Fx::Order(order) => {
                let rate =
                    rates.get().map_or(0, |&(old, since, new)| if order.ts < since { old } else { new });
                out.emit((order, rate));
            }
        },
        |_, _, _, _| {},
    );
    priced
}
#[derive(Clone, Default, Serialize, Deserialize)]
struct Ledger {
    placed: Option<(Timestamp, i64)>,
    amount: (u32, i64),
    refunded: i64,
    booked: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Delta {
    ts: Timestamp,
    customer: Text,
    country: Text,
    eur: i64,
}

/// Gives what each order, correction or refund adds to the revenue.
pub fn book(priced: Stream<(Order, i64)>, countries: Countries) -> Stream<Delta> {
    let by_order = priced.group_by(|(o, _)| o.order.clone());
    let (_, deltas) =
        by_order.persistent_each::<Ledger, _>("ledger", spec(), move |_, slot, (o, rate), out| {
            let ledger = slot.get_or_default();
            match o.kind {
                Kind::Refunded => ledger.refunded += o.cents,
                _ => ledger.amount = ledger.amount.max((o.version, o.cents)),
            }
            if o.kind == Kind::Placed {
                ledger.placed = Some((o.ts, rate));
            }
            let Some((ts, rate)) = ledger.placed else { return };
            let net = (ledger.amount.1 - ledger.refunded) * rate / 1_000_000;
            let eur = net - std::mem::replace(&mut ledger.booked, net);
            let country = countries.get(&o.customer).cloned().unwrap_or_else(|| "??".into());
            out.emit(Delta { ts, customer: o.customer, country, eur });
        });
    deltas
}

fn revenue(deltas: Stream<Delta>, name: &str, unit: i64) -> MapState<(Text, Timestamp), i64> {
    let keyed = deltas.map(move |d| ((d.country, floor(d.ts, unit)), d.eur));
    keyed.group_by_key().persistent_aggregate(name, spec(), Sum)
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Usage {
    views: u64,
    eur: i64,
    closed: bool,
}

struct AddUsage;

impl Combiner<Usage> for AddUsage {
    type Value = Usage;
    fn zero(&self) -> Usage {
        Usage::default()
    }
    fn init(&self, usage: &Usage) -> Usage {
        usage.clone()
    }
    fn combine(&self, total: &mut Usage, part: Usage) {
        total.views += part.views;
        total.eur += part.eur;
        total.closed |= part.closed;
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Invoice {
    customer: Text,
    month: Text,
    views: u64,
    eur: i64,
    due: i64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Revenue {
    country: Text,
    minute: Timestamp,
    eur: i64,
}

pub fn baskets(t: &Topology, priced: Stream<(Order, i64)>) {
    let baskets = priced.filter(|(o, _)| o.kind == Kind::Placed);
    let baskets = baskets.map(|(o, rate)| (floor(o.ts, DAY), o.cents * rate / 1_000_000));
    let baskets = baskets.group_by_key().persistent_aggregate("baskets", spec(), ApproxQuantiles);
    let all = t.new_drpc_stream("dump_p95").state_query(&baskets, MapScan);
    all.map(|(_, day, sizes)| (day, sizes.quantile(0.95))).reply();
}

pub fn totals(t: &Topology, deltas: Stream<Delta>, feeds: &Path) {
    let minutes = revenue(deltas.clone(), "rev_minute", MINUTE);
    dump(t, "minute", &minutes);
    dump(t, "hour", &revenue(deltas.clone(), "rev_hour", HOUR));
    dump(t, "day", &revenue(deltas, "rev_day", DAY));
    let rows = minutes.new_values_stream().map(|((country, minute), eur)| Revenue { country, minute, eur });
    rows.sink("revenue", FileSink::csv(feeds.join("revenue")));
}

pub fn board(t: &Topology, deltas: Stream<Delta>) {
    let daily = deltas.clone().map(|d| ((d.customer, floor(d.ts, DAY)), d.eur));
    let daily = daily.group_by_key().persistent_aggregate("customer_day", spec(), Sum);
    t.new_function("last30", |ask: Stream<(Text, Timestamp)>| {
        ask.flat_map(|(who, to)| (0..30).map(move |n| (who.clone(), floor(to, DAY) - mins(1440 * n))))
            .state_query(&daily, MapGet)
            .filter_map(|((_, day), eur)| Some((day, eur?)))
            .sorted_by(Ord::cmp)
    });
    t.new_function("history", |who: Stream<Text>| {
        who.state_query(&daily, MapScan).filter_map(|(who, (c, day), eur)| (who == c).then_some((day, eur)))
    });

    let spend = deltas.map(|d| (d.customer, d.eur)).group_by_key();
    let spend = spend.persistent_aggregate("spend", spec(), Sum);
    let ranks = spend.view().top(1000, |_, eur| *eur).regroup(|who, r| (r.rank, (who, r.value)));
    let board = ranks.reduce(|_, rows| rows[0].clone()).materialize("board");
    t.new_function("page", |page: Stream<usize>| {
        page.flat_map(|n| n * 20 + 1..=n * 20 + 20)
            .state_query(&board, MapGet)
            .filter_map(|(rank, row)| Some((rank, row?)))
            .sorted_by(Ord::cmp)
    });
    dump(t, "board", &board);
}

/// `used` has customers and their views.
pub fn invoices(
    t: &Topology,
    used: TimedStream<(Text, u64)>,
    deltas: Stream<Delta>,
    feeds: &Path,
    late: &mut Late,
) {
    let months = used.group_by_key().window("usage", spec(), Windows::months(ZONE), Sum);
    late.push(tag(months.late, "usage"));
    let closed = months.closed.map(|c| ((c.key, month(c.window.start)), c.value));
    let sales = deltas.map(|d| ((d.customer, month(d.ts)), Usage { eur: d.eur, ..Usage::default() }));
    let usage = closed.map(|(key, views)| (key, Usage { views, eur: 0, closed: true })).merge(sales);
    let invoices = usage.group_by_key().persistent_aggregate("invoices", spec(), AddUsage);
    let rows = invoices.new_values_stream().filter(|(_, u)| u.closed).map(|((customer, month), u)| {
        let due = u.views.saturating_sub(10) as i64 + u.eur / 50;
        Invoice { customer, month, views: u.views, eur: u.eur, due }
    });
    rows.sink("invoices", FileSink::json_lines(feeds.join("invoices")));
    dump(t, "invoices", &invoices);
}
