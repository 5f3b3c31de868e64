use std::time::Duration;

use crate::Guarantee;
use crate::spout::{Batch, Next, Open, Positions, Spout};
use leister_core::time::Timestamp;

const PARTITION: &str = "ticks";

/// Emits the batch's clock once a period. Its position is the last tick.
pub(crate) struct TickSpout {
    period: i64,
    last: Option<i64>,
}

impl TickSpout {
    pub(crate) fn new(period: Duration) -> Self {
        Self { period: i64::try_from(period.as_millis()).unwrap_or(i64::MAX), last: None }
    }

    fn tick(&mut self, time: i64, batch: &mut Batch<Timestamp>) -> anyhow::Result<()> {
        self.last = Some(time);
        batch.add_tuples(PARTITION, [Timestamp::from_millis(time)]);
        batch.set_position(PARTITION, &time)
    }
}

impl Spout for TickSpout {
    type Item = Timestamp;

    fn guarantee(&self) -> Guarantee {
        Guarantee::Transactional
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        // Only process 0 ticks; the others act as if they had just ticked for the last time.
        self.last = if context.process == 0 { context.positions.get(PARTITION)? } else { Some(i64::MAX) };
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<Timestamp>) -> anyhow::Result<Next> {
        let now = batch.clock().as_millis();
        let mut wait = self.last.map_or(0, |last| last.saturating_add(self.period).saturating_sub(now));
        if wait <= 0 && batch.is_held() {
            return Ok(Next::Now);
        } else if wait <= 0 {
            self.tick(now, batch)?;
            wait = self.period;
        }
        Ok(Next::After(Duration::from_millis(wait.min(self.period).unsigned_abs())))
    }

    fn repeat_batch(&mut self, end: &Positions, batch: &mut Batch<Timestamp>) -> anyhow::Result<()> {
        end.get(PARTITION)?.map_or(Ok(()), |time| self.tick(time, batch))
    }
}
