//! Says where a watermark stands, for the metrics and for `inspect`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::held::LONG;
use super::progress::Progress;
use crate::exec::WatermarkReport;
use crate::spout::Positions;

/// How many idle partitions are named.
const NAMED: usize = 16;

/// `holder` is the source that holds it back.
pub(super) fn report(
    time: i64,
    latest: Option<i64>,
    sources: &BTreeMap<String, Progress>,
    holder: Option<&Progress>,
) -> WatermarkReport {
    let slowest = holder.and_then(Progress::slowest);
    let idle = || sources.values().flat_map(Progress::idle);
    WatermarkReport {
        time: (time > i64::MIN).then_some(time),
        latest,
        holder: slowest.map(|(_, name, _)| name.to_string()),
        holder_trails: slowest.zip(latest).is_some_and(|((time, _, behind), latest)| {
            !behind && time.is_none_or(|time| latest - time > LONG)
        }),
        idle_count: idle().count() as u64,
        idle: idle().take(NAMED).map(ToString::to_string).collect(),
        ..WatermarkReport::default()
    }
}

/// What the batch log knows of a state's watermark. It lacks the idle partitions, and each source's lateness.
pub fn saved_watermark(saved: &Positions, state: &str) -> Option<WatermarkReport> {
    #[derive(Deserialize)]
    struct Saved {
        watermark: i64,
        latest: Option<i64>,
        sources: BTreeMap<String, Progress>,
    }

    let Saved { watermark, latest, sources } = saved.get(state).ok()??;
    let waiting = sources.values().filter(|source| source.slowest().is_some());
    Some(report(watermark, latest, &sources, waiting.min_by_key(|source| source.slowest())))
}
