//! Keeps the latest tuples that were rejected or late.

use std::any::Any;
use std::time::SystemTime;

use leister_dsl::__private::{Earliest, NodeId, Observed, Origin, Plan};

use super::SetAside;
use crate::Rejected;

const RECENT: usize = 32;

/// Adds those of a batch that has committed. This process's settings decide what shows, whatever the others' are.
pub(super) fn add(recent: &mut Vec<SetAside>, observed: &mut Observed, plan: &Plan) {
    let shows_text = plan.observing.tuple_text;
    let surplus = observed.set_aside.len().saturating_sub(RECENT);
    for report in observed.set_aside.drain(..).skip(surplus) {
        let traced = report.late.and_then(|time| trace(&observed.earliest, plan, report.node, time));
        // A window finds a tuple late before it sends it to the state, which is the node that the user knows.
        let state = plan.nodes[report.node].sends_to.filter(|_| report.late.is_some());
        let node = &plan.nodes[state.unwrap_or(report.node)];
        let name = node.name.as_ref();
        recent.push(SetAside {
            at: SystemTime::now(),
            late: report.late.is_some(),
            operator: name
                .map_or_else(|| node.verb.name().to_owned(), |name| format!("{} {name}", node.verb)),
            place: report.origin.as_ref().or(traced).map(place),
            cause: if shows_text || report.late.is_some() { report.cause } else { unquoted(&report.cause) },
            text: report.text.filter(|_| shows_text),
        });
    }
    recent.drain(..recent.len().saturating_sub(RECENT));
}

/// A cause without what it quotes, which may be a part of the tuple. One that was cut short may end inside a quote.
fn unquoted(cause: &str) -> String {
    const QUOTES: [char; 2] = ['"', '`'];
    let Some((before, rest)) = cause.split_once(QUOTES) else { return cause.to_owned() };
    let after = rest.rsplit_once(QUOTES).filter(|_| !rest.ends_with('…'));
    format!("{before}…{}", after.map_or("", |(_, after)| after))
}

/// The piece that a late tuple came from: one that goes back exactly to its time, or the only one that goes so far.
fn trace<'a>(pieces: &'a [Earliest], plan: &Plan, node: NodeId, time: i64) -> Option<&'a Origin> {
    let above = plan.ancestors(node);
    let possible: Vec<_> =
        pieces.iter().filter(|piece| piece.time <= time && above.contains(&piece.node)).collect();
    let only = || possible.first().filter(|first| possible.iter().all(|piece| piece.origin == first.origin));
    possible.iter().find(|piece| piece.time == time).or_else(only).map(|piece| &piece.origin)
}

fn place(Origin { source, first, records }: &Origin) -> String {
    match records {
        1 => format!("{source}:{first}"),
        _ => format!("in the {records} records from {source}:{first}"),
    }
}

/// The text and place of a tuple that is one of our spouts' records.
pub(crate) fn describe(tuple: &dyn Any) -> Option<Rejected<String>> {
    #[cfg(feature = "files")]
    if let Some(line) = tuple.downcast_ref::<crate::spout::Line>() {
        return Some(line.reject(""));
    }
    #[cfg(feature = "kafka")]
    if let Some(record) = tuple.downcast_ref::<crate::spout::KafkaRecord>() {
        let text = String::from_utf8_lossy(record.value.as_deref().unwrap_or_default()).into_owned();
        let partition = format!("{}-{}", record.topic, record.partition);
        return Some(Rejected::new(text, "").at(partition, record.offset.unsigned_abs()));
    }
    tuple.downcast_ref::<Rejected<String>>().cloned()
}
