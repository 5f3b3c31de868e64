//! Revenue by the hour, from the payments that follow an order that follows a view. The input is JSON Lines.

use std::process::ExitCode;
use std::time::Duration;

use leister::Rejected;
use leister::cli::{FileFlags, Program};
use leister::prelude::*;
use leister::time::{EventTime, Timestamp, Windows};
use serde::{Deserialize, Serialize};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/samples/checkout.jsonl");

#[derive(Clone, Serialize, Deserialize)]
struct Event {
    time: Timestamp,
    #[serde(flatten)]
    kind: Kind,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Kind {
    Rate { currency: Text, cents: i64 },
    View { id: i64 },
    Order { id: i64, view: i64, currency: Text, amount: i64 },
    Payment { order: i64 },
}

/// The part of the events that match a pattern, as key and value.
macro_rules! select {
    ($events:ident, $pattern:pat => $pair:expr) => {
        $events.clone().filter_map(|kind| if let $pattern = kind { Some($pair) } else { None }).group_by_key()
    };
}

fn late<T: Send + 'static>(tuples: Stream<T>, what: &'static str) -> Stream<Rejected<String>> {
    tuples.map(move |_| Rejected::new(String::new(), format_args!("{what} is over a minute out of order")))
}

fn main() -> anyhow::Result<ExitCode> {
    let flags = FileFlags::parse().or_input(SAMPLE);
    let topology = Topology::new("checkout");
    let (events, bad) =
        topology.new_stream_with_rejects("events", flags.input(FileSpout::json_lines::<Event>)?);
    let (events, misdated) =
        events.event_time(EventTime::lateness(Duration::from_mins(1)), |event| event.time);
    let events = events.map(|event| event.kind);
    let rates = select!(events, Kind::Rate { currency, cents } => (currency, cents));
    let views = select!(events, Kind::View { id } => (id, ()));
    let orders =
        select!(events, Kind::Order { id, view, currency, amount } => (view, (currency, (id, amount))));
    let payments = select!(events, Kind::Payment { order } => (order, ()));

    let viewed =
        views.join_within("viewed", Opaque::with_log(), orders, Duration::ZERO, Duration::from_mins(30));
    let orders = viewed.pairs_timed.map(|(_, (), order)| order).group_by_key();
    let priced = orders.join_as_of("priced", Opaque::with_log(), rates);
    let unpriced = priced.pairs.filter(|(.., rate)| rate.is_none());
    let orders = priced
        .pairs_timed
        .filter_map(|(_, (id, amount), rate)| Some((id, i128::from(amount) * i128::from(rate?))));
    let paid = orders.group_by_key().join_within(
        "paid",
        Opaque::with_log(),
        payments,
        Duration::ZERO,
        Duration::from_mins(15),
    );

    let minutes = Windows::tumbling(Duration::from_mins(1));
    let minutes = paid.pairs_timed.map(|(_, cents, ())| cents).window(
        "minutes",
        Opaque::with_log(),
        minutes,
        (Count, Sum),
    );
    let minutes = minutes.closed_timed.map(|minute| minute.value);
    let totals = fold((0, 0, i128::MIN), |hour: &mut (u64, i128, i128), (payments, cents): (u64, i128)| {
        *hour = (hour.0 + payments, hour.1 + cents, hour.2.max(cents));
    });
    let hours =
        minutes.window("hours", Opaque::with_log(), Windows::tumbling(Duration::from_hours(1)), totals);
    let hours = hours.closed.map(|hour| (hour.window.start, hour.value)).group_by_key();
    let hours = hours.persistent_aggregate("revenue", Opaque::with_log(), Latest);

    let problems = [
        misdated.map(|event| event.map(|event| event.time.to_string())),
        unpriced.map(|(currency, (id, _), _)| {
            Rejected::new(id.to_string(), format_args!("{currency} has no rate yet"))
        }),
        late(viewed.late_left, "a view"),
        late(viewed.late_right, "an order"),
        late(priced.late_right, "a rate"),
        late(paid.late_right, "a payment"),
    ];
    Program::new(&flags, topology).report(problems.into_iter().fold(bad, Stream::merge)).run_and_print(
        |client, out| {
            let mut rows = client.scan(&hours).wait()?.value;
            rows.sort();
            for (hour, (payments, cents, best)) in
                rows.into_iter().filter_map(|(hour, sums)| Some((hour, sums?)))
            {
                writeln!(out, "{hour}\t{payments}\t{cents}\t{best}")?;
            }
            Ok(())
        },
    )
}
