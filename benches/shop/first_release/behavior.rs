//! What visitors and customers do: unpaid orders, the funnel, fraud and traffic.

use std::time::Duration;

use leister::prelude::*;
use leister::time::{TimedStream, Timestamp, Windows};
use serde::{Deserialize, Serialize};

use super::common::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    id: Text,
    ts: Timestamp,
}

pub fn unpaid(orders: TimedStream<Order>, payments: TimedStream<Payment>, late: &mut Late) -> Stream<Alert> {
    let placed = orders.filter(|o| o.kind == Kind::Placed).map(|o| (o.order, o.ts)).group_by_key();
    let paid = payments.filter(|p| p.ok).map(|p| (p.order, p.ts)).group_by_key();
    let joined = placed.left_join_within("unpaid_wait", spec(), paid, Duration::ZERO, mins(15));
    late.extend([tag(joined.late_left, "unpaid_order"), tag(joined.late_right, "unpaid_payment")]);
    joined.pairs.filter_map(|(id, ts, paid)| paid.is_none().then_some(Alert { id, ts }))
}
#[derive(Clone, Serialize, Deserialize)]
enum Step {
    Viewed(Text),
    Ordered(Text, Text),
    Paid(Text),
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Journey {
    views: Vec<(Text, Timestamp)>,
    orders: Vec<(Text, Timestamp)>,
}

pub fn funnel(
    views: TimedStream<View>,
    orders: TimedStream<Order>,
    payments: TimedStream<Payment>,
    late: &mut Late,
) -> MapState<(Timestamp, u8), u64> {
    let first = |o: Order| Some((o.customer, Step::Ordered(o.order, o.items.into_iter().next()?.url)));
    let steps = views
        .map(|v| (v.visitor, Step::Viewed(v.url)))
        .merge(orders.filter(|o| o.kind == Kind::Placed).filter_map(first))
        .merge(payments.filter(|p| p.ok).map(|p| (p.customer, Step::Paid(p.order))));
    let (steps, missed) = steps.group_by_key().in_order("funnel_wait", spec());
    late.push(tag(missed, "funnel"));
    let (_, stages) = steps.persistent_each::<Journey, (Timestamp, u8)>(
        "journeys",
        spec(),
        |_, slot, timer, step, out| {
            let (now, journey) = (timer.now(), slot.get_or_default());
            journey.views.retain(|(_, at)| *at + mins(30) >= now);
            journey.orders.retain(|(_, at)| *at + mins(15) >= now);
            match step {
                Step::Viewed(url) => {
                    out.emit((floor(now, DAY), 0));
                    journey.views.push((url, now));
                }
                Step::Ordered(order, url) if journey.views.iter().any(|(seen, _)| *seen == url) => {
                    out.emit((floor(now, DAY), 1));
                    journey.orders.push((order, now));
                }
                Step::Ordered(..) => {}
                Step::Paid(order) => out.emit_all(
                    journey.orders.iter().find(|(id, _)| *id == order).map(|(_, at)| (floor(*at, DAY), 2)),
                ),
            }
            timer.set(now + mins(31));
        },
        |_, slot, _, _| drop(slot.remove()),
    );
    stages.group_by(|stage| *stage).persistent_aggregate("funnel", spec(), Count)
}
pub fn fraud(payments: TimedStream<Payment>, late: &mut Late) -> Stream<Alert> {
    let (tries, missed) = payments.map(|p| (p.customer, p.ok)).group_by_key().in_order("fraud_wait", spec());
    late.push(tag(missed, "fraud"));
    let (_, alerts) = tries.persistent_each::<Vec<Timestamp>, _>(
        "failures",
        spec(),
        |who, slot, timer, ok, out| {
            let now = timer.now();
            if !ok {
                slot.get_or_default().push(now);
                timer.set(now + mins(6));
            } else if slot
                .remove()
                .is_some_and(|all| all.iter().filter(|at| **at + mins(5) >= now).count() >= 3)
            {
                out.emit(Alert { id: who.clone(), ts: now });
            }
        },
        |_, slot, _, _| drop(slot.remove()),
    );
    alerts
}
pub fn traffic(t: &Topology, views: TimedStream<View>, placed: TimedStream<Order>, late: &mut Late) {
    let units = placed.flat_map(|o| o.items).map(|item| (item.url, item.qty));
    let sold = units.group_by_key().window("sold", spec(), Windows::tumbling(mins(60)), Sum);
    late.push(tag(sold.late, "sold"));
    let ranked = sold.closed.map(|c| (c.window.start, (c.value, std::cmp::Reverse(c.key))));
    dump(t, "top", &ranked.group_by_key().persistent_aggregate("top10", spec(), TopN::new(10)));

    let days =
        views.clone().map(|v| v.visitor).window("visitors_open", spec(), Windows::days(ZONE), ApproxDistinct);
    late.push(tag(days.late, "visitors"));
    let days = days.closed.map(|c| (c.window.start, c.value.estimate()));
    dump(t, "visitors", &days.group_by_key().persistent_aggregate("visitors", spec(), Sum));

    let days = views.map(|v| (v.visitor, ())).group_by_key();
    let days = days.window("visits", spec(), Windows::days(ZONE), Count);
    late.push(tag(days.late, "visits"));
    dump(t, "exact", &days.closed.group_by(|c| c.window.start).persistent_aggregate("exact", spec(), Count));
    let open = t.new_drpc_stream("hot").state_query(&days.open, MapScan);
    open.map(|(_, who, window, hits)| (hits, who, window.start)).first_n(3, |a, b| b.cmp(a)).reply();
}
