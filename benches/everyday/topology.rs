//! The jobs in Leister, written the obvious way.

use std::time::Duration;

use leister::prelude::*;
use leister::time::{EventTime, Timestamp, Windows};

use crate::events::{Event, MINUTE};
use crate::job::{Digest, GAP, Job, SLIDING_MINUTES, checksum};

pub fn run(job: Job, input: &str, data_dir: &str) -> anyhow::Result<Digest> {
    let ms = |millis: i64| Duration::from_millis(millis as u64);
    let topology = Topology::new("everyday");
    let events = topology.new_stream("events", FileSpout::json_lines::<Event>(input));
    let digest = if job == Job::Totals {
        let by_url = events.group_by(|event| event.url.clone()).map(|event| event.amount);
        let totals = by_url.persistent_aggregate("totals", Opaque::embedded(), Sum);
        topology.new_function("digest", |once: Stream<()>| {
            once.state_query(&totals, MapScan).map(|(_, _, sum)| checksum(sum)).aggregate((Count, Sum))
        })
    } else {
        let (timed, _) =
            events.event_time(EventTime::lateness(ms(1_000)), |event| Timestamp::from_millis(event.time));
        let windows = match job {
            Job::Sliding => Windows::sliding(ms(SLIDING_MINUTES * MINUTE), ms(MINUTE)),
            Job::Sessions => Windows::session(ms(GAP)),
            _ => Windows::tumbling(ms(MINUTE)),
        };
        let keyed = timed
            .group_by(move |event| if job == Job::Sessions { event.user.clone() } else { event.url.clone() });
        let closed = keyed.map(|event| event.amount).window("sums", Opaque::embedded(), windows, Sum).closed;
        let digest = closed.map(|row| checksum(row.value)).persistent_aggregate(
            "digest",
            Opaque::embedded(),
            (Count, Sum),
        );
        topology.new_function("digest", |once: Stream<()>| {
            once.state_query(&digest, SnapshotGet).filter_map(|((), digest)| digest)
        })
    };
    let running = topology.start(Config::new().data_dir(data_dir).workers(2))?;
    running.client().drained().wait()?;
    Ok(running.client().call(&digest, ()).wait()?.value.pop().unwrap_or_default())
}
