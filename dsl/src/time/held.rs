//! Logs a watermark that one partition holds back for long.

use leister_core::time::Timestamp;

use super::progress::Progress;
use crate::exec::Env;

/// How long a watermark must stand still by the clock, and how far its slowest partition must trail in event time.
pub(super) const LONG: i64 = 60_000;
/// The least time between two warnings about one state.
const PAUSE: i64 = 600_000;

#[derive(Default)]
pub(super) struct HeldWatermark {
    /// The watermark, and the clock when it was first held there.
    since: Option<(i64, i64)>,
    /// The watermark and the clock at the last warning.
    warned: Option<(i64, i64)>,
}

impl HeldWatermark {
    /// Call it after each batch, on one worker.
    pub fn watch(&mut self, state: &str, watermark: i64, sources: &[&Progress], env: &Env) {
        let latest = sources.iter().filter_map(|source| source.latest).max();
        let slowest = sources.iter().filter_map(|source| source.slowest()).min();
        let held =
            slowest.zip(latest).filter(|((time, ..), latest)| time.is_none_or(|time| latest - time > LONG));
        let Some(((time, partition, behind), latest)) = held else {
            self.since = None;
            return;
        };
        if self.warned.is_some_and(|(at, _)| at == watermark) {
            return;
        }
        let clock = env.header.borrow().clock;
        let since = self.since.filter(|&(at, _)| at == watermark).map_or(clock, |(_, since)| since);
        self.since = Some((watermark, since));
        let due = (since + LONG).max(self.warned.map_or(i64::MIN, |(_, when)| when + PAUSE));
        if clock < due {
            return env.report.borrow_mut().wake_at(due);
        }
        self.warned = Some((watermark, clock));
        let place = match time {
            Some(time) => format!("is at {}", Timestamp::from_millis(time)),
            None => "has given no time".to_owned(),
        };
        let advice = match behind {
            true => "it has unread input",
            false => "it has nothing to read; set `idle_after` to stop waiting for a quiet partition",
        };
        tracing::warn!(
            "the watermark of state \"{state}\" has been held back for {} s by partition `{partition}`, which \
             {place} while others have reached {}; {advice}",
            (clock - since) / 1000,
            Timestamp::from_millis(latest),
        );
    }
}
