//! The verbs that give tuples a time.

use std::sync::Arc;
use std::time::Duration;

use super::progress::{News, Patience};
use super::watermark::Source;
use super::{Now, TimedStream, Timestamp, millis};
use crate::exec::{Env, Outlet, Step};
use crate::plan::{Draft, NodeRole, Plan, SpoutId};
use crate::verbs::rejects;
use crate::{Rejected, Stream, Text};

/// The years 1 to 8999, which leaves room for the longest window on either side.
const EVENT_TIMES: std::ops::Range<i64> = -62_135_596_800_000..221_845_392_000_000;

/// How long [`event_time`](Stream::event_time) waits for tuples, and which times it believes.
#[derive(Clone, Copy, Debug)]
#[must_use]
#[doc(alias = "WatermarkStrategy")]
pub struct EventTime {
    lateness: Duration,
    idle_after: Option<Duration>,
    max_ahead: Option<Duration>,
}

impl EventTime {
    /// A tuple may be this much older than the latest one before it in the same spout partition, and is then
    /// never late.
    pub fn lateness(lateness: Duration) -> Self {
        Self { lateness, idle_after: None, max_ahead: None }
    }

    /// Stops waiting for a partition that has had nothing to give for this long, by the clock. While all are idle,
    /// the watermark moves on with the clock. Without this, a quiet partition keeps windows open.
    pub fn idle_after(self, quiet: Duration) -> Self {
        Self { idle_after: Some(quiet), ..self }
    }

    /// Rejects a tuple whose time is further ahead of the clock than this. Without it, one wrong date in the
    /// future can make everything after it late.
    pub fn max_ahead(self, ahead: Duration) -> Self {
        Self { max_ahead: Some(ahead), ..self }
    }
}

impl<T: Send + 'static> Stream<T> {
    /// Gives each tuple the time that it carries. Use it before any verb that groups or moves tuples, since it
    /// follows each spout partition by itself.
    ///
    /// The second stream has the tuples whose time is outside the years 1 to 8999, or
    /// [too far ahead](EventTime::max_ahead). If nothing reads it, such a tuple stops the job.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let bad = collect([[5, i64::MAX]], |times| {
    ///     let (_timed, bad) = times.event_time(EventTime::lateness(ms(10)), |&time| Timestamp::from_millis(time));
    ///     bad.map(|bad| bad.tuple)
    /// })?;
    /// assert_eq!(bad, [i64::MAX]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias("watermark", "assignTimestampsAndWatermarks"))]
    #[track_caller]
    pub fn event_time(
        self,
        rule: EventTime,
        time: impl Fn(&T) -> Timestamp + Send + Sync + 'static,
    ) -> (TimedStream<T>, Stream<Rejected<T>>) {
        let node = self.node("event_time");
        let time = Arc::new(time);
        node.batches_only();
        refuse_unless_in_partitions(&node);
        let patience = Patience {
            lateness: millis(&node, "the lateness", rule.lateness, 0),
            idle_after: rule.idle_after.map(|quiet| millis(&node, "`idle_after`", quiet, 1)),
            resumable: false,
        };
        let max_ahead = rule.max_ahead.map(|ahead| millis(&node, "`max_ahead`", ahead, 0));
        node.build(move |wiring| {
            let time = time.clone();
            let env = wiring.env();
            let mut out = wiring.output::<(i64, T)>(0);
            let mut reject = rejects::<T>(wiring, 1, "read the rejected stream of `event_time`");
            let lookout = Lookout {
                env: wiring.env(),
                spouts: spouts_above(wiring.plan, wiring.probe().node),
                current: None,
                news: wiring.output(2),
            };
            let take = move |lookout: &mut Lookout, tuple: T| {
                let time = time(&tuple);
                if !EVENT_TIMES.contains(&time.as_millis()) {
                    let cause = format!("the time {time} is not in the years 1 to 8999; check its unit");
                    return reject(Rejected::new(tuple, cause));
                }
                if max_ahead.is_some_and(|ahead| time.as_millis() - ahead > env.header.borrow().clock) {
                    return reject(Rejected::new(tuple, format!("the time {time} is too far in the future")));
                }
                lookout.see(time.as_millis());
                out((time.as_millis(), tuple));
            };
            wiring.gather(lookout, take, |lookout| {
                lookout.report();
                Ok(Step::Done)
            });
        });
        let stream = node.output();
        let rejected = node.output();
        let news = node.output();
        (TimedStream { stream, sources: vec![Source { news, patience }], ordered: false }, rejected)
    }

    /// Gives each tuple the time at which its batch was cut. That time never goes back, even if the clock does.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// let before = Timestamp::from(std::time::SystemTime::now());
    /// let rows = collect([['a', 'b']], |letters| letters.processing_time().into_stream())?;
    /// assert!(before <= rows[0].0 && rows[0].0 == rows[1].0);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn processing_time(self) -> TimedStream<T> {
        let node = self.node("processing_time");
        node.batches_only();
        node.build(|wiring| {
            let env = wiring.env();
            let mut out = wiring.output::<(i64, T)>(0);
            let mut news = wiring.output(1);
            let closing = wiring.env();
            wiring.gather(
                (Now::new(wiring), false),
                move |(now, used), tuple| {
                    *used = true;
                    out((now.read(&env), tuple));
                },
                move |(now, used)| {
                    let now = now.save(&closing);
                    let used = std::mem::take(used);
                    if used || closing.site.worker == 0 {
                        news(News::Clock(now, used));
                    }
                    Ok(Step::Done)
                },
            );
        });
        let stream = node.output();
        let news = node.output();
        TimedStream { stream, sources: vec![Source { news, patience: Patience::default() }], ordered: true }
    }
}

/// Which partition a tuple is from is known only while the spout's own call is still under way.
fn refuse_unless_in_partitions(node: &Draft) {
    let culprit = node.topology.edit(|plan| {
        let above = plan.ancestors(node.id).into_iter().map(|id| &plan.nodes[id]);
        let passes_on = |verb: &str, per_tuple| {
            (per_tuple || matches!(verb, "each_with" | "event_time")) && !verb.starts_with("group")
        };
        let mixing = above.filter(|above| !passes_on(above.verb, above.per_tuple));
        mixing.min_by_key(|above| above.role == NodeRole::Hidden).map(ToString::to_string)
    });
    if let Some(culprit) = culprit {
        node.misuse(format_args!(
            "event time follows each spout partition, and {culprit} has mixed them; put `event_time` before it"
        ));
    }
}

/// By spout: its name, if its tuples reach the node.
fn spouts_above(plan: &Plan, node: usize) -> Vec<Option<String>> {
    let above = plan.ancestors(node);
    plan.spouts.iter().map(|spout| above.contains(&spout.node).then(|| spout.name.clone())).collect()
}

/// Notes the latest time in each run of tuples from one partition.
struct Lookout {
    env: std::rc::Rc<Env>,
    spouts: Vec<Option<String>>,
    current: Option<(SpoutId, Arc<str>, i64)>,
    news: Outlet<News>,
}

impl Lookout {
    #[inline]
    fn see(&mut self, time: i64) {
        let reading = self.env.reading.borrow();
        let piece = reading.as_ref().expect("the plan lets only a spout's own tuples come here");
        match &mut self.current {
            Some((spout, partition, latest)) if *spout == piece.spout && *partition == piece.partition => {
                *latest = time.max(*latest);
            }
            _ => {
                let next = (piece.spout, piece.partition.clone(), time);
                drop(reading);
                self.end_run();
                self.current = Some(next);
            }
        }
    }

    fn end_run(&mut self) {
        if let Some((spout, partition, latest)) = self.current.take()
            && let Some(name) = self.name(spout, &partition)
        {
            (self.news)(News::Seen(name, latest));
        }
    }

    fn report(&mut self) {
        self.end_run();
        if self.env.site.worker == self.env.site.local.start {
            let header = self.env.header.borrow().clone();
            for update in &header.partitions {
                if let Some(name) = self.name(update.spout, &update.partition) {
                    (self.news)(News::Status(name, update.status));
                }
            }
        }
    }

    fn name(&self, spout: SpoutId, partition: &str) -> Option<Text> {
        self.spouts[spout].as_ref().map(|spout| format!("{spout}/{partition}").into())
    }
}
