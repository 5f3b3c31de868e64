//! Telling the watermarks how far a stream's time has got.

use super::progress::{ProgressUpdate, WatermarkStrategy};
use crate::clock::Now;
use crate::draft::Draft;
use crate::exec::{Context, Local, PartitionTime};
use crate::ids::SpoutId;
use crate::plan::Port;
use crate::{Error, Stream, Text};

/// Reports the latest event time of each spout partition, and the partitions' statuses.
pub(super) struct WatermarkGenerator {
    updates: Port<ProgressUpdate>,
    /// By spout: its name, if its tuples reach the node.
    spouts: Vec<Option<String>>,
    strategy: WatermarkStrategy,
}

/// Tuples in a row from one partition.
struct Run {
    spout: SpoutId,
    partition: String,
    latest: i64,
}

impl WatermarkGenerator {
    pub fn new(node: &Draft, strategy: WatermarkStrategy) -> (Stream<ProgressUpdate>, Self) {
        let (stream, updates) = node.output();
        let plan = node.topology.plan();
        let above = plan.ancestors(node.id);
        let spouts = plan.spouts.iter().map(|spout| above.contains(&spout.node).then(|| spout.name.clone()));
        (stream, Self { updates, spouts: spouts.collect(), strategy })
    }

    /// Notes the times of some tuples of the piece that is being read.
    pub fn see(&self, cx: &Context, local: &mut Local, earliest: i64, latest: i64) {
        cx.report.borrow_mut().observed().note_earliest(cx.node, earliest, &|| cx.origin());
        let reading = cx.reading.borrow();
        let piece = reading.as_ref().expect("the plan lets only a spout's own tuples come here");
        match local.get::<Option<Run>>() {
            Some(run) if run.spout == piece.spout && run.partition == piece.partition => {
                run.latest = run.latest.max(latest);
            }
            current => {
                let next = Run { spout: piece.spout, partition: piece.partition.clone(), latest };
                self.end_run(cx, current.replace(next));
            }
        }
    }

    /// Ends the batch.
    pub fn report(&self, cx: &Context, local: &mut Local) {
        self.end_run(cx, local.get::<Option<Run>>().take());
        if cx.site.worker == cx.site.local.start {
            let header = cx.header.borrow().clone();
            for update in &header.partitions {
                if let Some(name) = self.name(update.spout, &update.partition) {
                    cx.output(self.updates).emit(ProgressUpdate::Status(name, update.status));
                }
            }
        }
    }

    fn end_run(&self, cx: &Context, run: Option<Run>) {
        if let Some(Run { spout, partition, latest }) = run
            && let Some(name) = self.name(spout, &partition)
        {
            cx.output(self.updates).emit(ProgressUpdate::Seen(name, latest));
            let time = latest - self.strategy.lateness;
            let may_idle = self.strategy.idle_after.is_some();
            cx.report.borrow_mut().times.push(PartitionTime { spout, partition, time, may_idle });
        }
    }

    fn name(&self, spout: SpoutId, partition: &str) -> Option<Text> {
        self.spouts.get(spout)?.as_ref().map(|spout| format!("{spout}/{partition}").into())
    }
}

/// Gives and reports the processing time.
pub(super) struct ProcessingClock {
    updates: Port<ProgressUpdate>,
}

#[derive(Default)]
struct Readings {
    now: Now,
    /// A tuple of this batch has got the time.
    used: bool,
}

impl ProcessingClock {
    pub fn new(node: &Draft) -> (Stream<ProgressUpdate>, Self) {
        let (stream, updates) = node.output();
        (stream, Self { updates })
    }

    pub fn read(&self, cx: &Context, local: &mut Local) -> Result<i64, Error> {
        let readings = local.get::<Readings>();
        readings.used = true;
        readings.now.read(cx)
    }

    /// Ends the batch.
    pub fn report(&self, cx: &Context, local: &mut Local) -> Result<(), Error> {
        let readings = local.get::<Readings>();
        let now = readings.now.save(cx)?;
        let used = std::mem::take(&mut readings.used);
        if used || cx.site.worker == 0 {
            cx.output(self.updates).emit(ProgressUpdate::Clock(now, used));
        }
        Ok(())
    }
}
