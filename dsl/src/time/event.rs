//! The verbs that give tuples a time.

use std::rc::Rc;
use std::time::Duration;

use leister_core::time::Timestamp;

use super::generator::{ProcessingClock, WatermarkGenerator};
use super::progress::WatermarkStrategy;
use super::stream::TimedStream;
use super::watermark::Source;
use crate::clock::millis;
use crate::draft::Draft;
use crate::exec::{Context, Local, Operator, Step};
use crate::plan::{Port, Traits, Verb};
use crate::tuples::Tuples;
use crate::verbs::Rejects;
use crate::{Error, Rejected, Stream};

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
    /// Cost: one call for each tuple. No tuple moves, and none is kept.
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
        let node = self.node(Verb::EventTime).traits(Traits::KEEPS_PARTITIONS);
        let (source, generator, max_ahead) = rule.apply(&node);
        let (stream, out) = node.output();
        let (rejected, rejects) = Rejects::new(&node, "read the rejected stream of `event_time`");
        node.run(Box::new(AssignEventTimes { time, max_ahead, generator, out, rejects }));
        (TimedStream { stream, sources: vec![source], ordered: false }, rejected)
    }

    /// Gives each tuple the time at which its batch was cut. That time never goes back, even if the clock does.
    ///
    /// Cost: none to speak of.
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
        let node = self.node(Verb::ProcessingTime);
        node.batches_only();
        let (updates, clock) = ProcessingClock::new(&node);
        let (stream, out) = node.output();
        node.run(Box::new(AssignProcessingTimes { clock, out }));
        let source = Source::new(updates, WatermarkStrategy::default());
        TimedStream { stream, sources: vec![source], ordered: true }
    }
}

impl EventTime {
    /// Checks the rule and its node. Gives `max_ahead` in milliseconds too.
    fn apply(self, node: &Draft) -> (Source, WatermarkGenerator, Option<i64>) {
        node.batches_only();
        refuse_unless_in_partitions(node);
        let strategy = WatermarkStrategy {
            lateness: millis(node, "the lateness", self.lateness, 0),
            idle_after: self.idle_after.map(|quiet| millis(node, "`idle_after`", quiet, 1)),
            resumable: false,
        };
        let (updates, generator) = WatermarkGenerator::new(node, strategy);
        let max_ahead = self.max_ahead.map(|ahead| millis(node, "`max_ahead`", ahead, 0));
        (Source::new(updates, strategy), generator, max_ahead)
    }
}

/// Which partition a tuple is from is known only while its piece is being read.
fn refuse_unless_in_partitions(node: &Draft) {
    let plan = node.topology.plan();
    let above = plan.ancestors(node.id).into_iter().map(|id| &plan.nodes[id]);
    let mixing = above.filter(|above| !above.traits.keeps_partitions);
    let culprit = mixing.min_by_key(|above| above.internal).map(ToString::to_string);
    drop(plan);
    if let Some(culprit) = culprit {
        node.misuse(format_args!(
            "event time follows each spout partition, and {culprit} has mixed them; put `event_time` before it"
        ));
    }
}

struct AssignEventTimes<T, F> {
    time: F,
    max_ahead: Option<i64>,
    generator: WatermarkGenerator,
    out: Port<(i64, T)>,
    rejects: Rejects<T>,
}

impl<T: Send + 'static, F: Fn(&T) -> Timestamp + Send + Sync + 'static> Operator for AssignEventTimes<T, F> {
    fn push(&self, cx: &Rc<Context>, local: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let end = end_of_accepted(cx, self.max_ahead);
        let tuples = tuples.typed::<T>();
        let Times { list, run } = local.get();
        list.clear();
        list.extend(tuples.iter().map(|tuple| (self.time)(tuple).as_millis()));
        let (earliest, latest, all_accepted) = accepted_span(list, end);
        let mut times = list.iter();
        let mut next_time = || times.next().copied().unwrap_or_default();
        let mut out = cx.output(self.out);
        if all_accepted {
            out.emit_mapped(tuples, |tuple| (next_time(), tuple));
        }
        for tuple in tuples.drain(..) {
            match next_time() {
                time if (EVENT_TIMES.start..end).contains(&time) => out.emit((time, tuple)),
                time => self.rejects.emit(cx, Rejected::new(tuple, refusal(time))),
            }
        }
        if latest > i64::MIN {
            self.generator.see(cx, run, earliest, latest);
        }
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        self.generator.report(cx, &mut local.get::<Times>().run);
        Ok(Step::Done)
    }
}

#[derive(Default)]
struct Times {
    /// Those of the tuples at hand.
    list: Vec<i64>,
    /// For the generator.
    run: Local,
}

/// The earliest and the latest of the times that are accepted, and whether all are.
fn accepted_span(times: &[i64], end: i64) -> (i64, i64, bool) {
    let accepted = times.iter().filter(|time| (EVENT_TIMES.start..end).contains(time));
    let (earliest, latest, count) = accepted
        .fold((i64::MAX, i64::MIN, 0), |(earliest, latest, count), &time| {
            (time.min(earliest), time.max(latest), count + 1)
        });
    (earliest, latest, count == times.len())
}

fn end_of_accepted(cx: &Context, max_ahead: Option<i64>) -> i64 {
    max_ahead.map_or(EVENT_TIMES.end, |ahead| cx.clock().saturating_add(ahead + 1).min(EVENT_TIMES.end))
}

#[cold]
fn refusal(millis: i64) -> String {
    let time = Timestamp::from_millis(millis);
    if EVENT_TIMES.contains(&millis) {
        format!("the time {time} is too far in the future")
    } else {
        format!("the time {time} is not in the years 1 to 8999; check its unit")
    }
}

struct AssignProcessingTimes<T> {
    clock: ProcessingClock,
    out: Port<(i64, T)>,
}

impl<T: Send + 'static> Operator for AssignProcessingTimes<T> {
    fn push(&self, cx: &Rc<Context>, local: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let now = self.clock.read(cx, local)?;
        let mut out = cx.output(self.out);
        for tuple in tuples.typed().drain(..) {
            out.emit((now, tuple));
        }
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        self.clock.report(cx, local).map(|()| Step::Done)
    }
}
