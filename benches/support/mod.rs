//! A spout that costs next to nothing.

use anyhow::Result;
use leister::Guarantee;
use leister::spout::{Batch, Next, Open, PartitionStatus, Piece, Spout};

const PIECE: u64 = 1024;

/// Counts up to `end`.
pub struct Numbers {
    next: u64,
    end: u64,
    /// Whether the input ends there, or waits for more.
    pub is_bounded: bool,
}

impl Numbers {
    pub fn up_to(end: u64) -> Self {
        Self { next: 0, end, is_bounded: true }
    }
}

impl Spout for Numbers {
    type Item = u64;

    fn guarantee(&self) -> Guarantee {
        Guarantee::Opaque
    }

    fn open(&mut self, context: &Open<'_>) -> Result<()> {
        self.next = context.positions.get("numbers")?.unwrap_or(0);
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<u64>) -> Result<Next> {
        while let count @ 1.. = PIECE.min(batch.room() as u64).min(self.end - self.next) {
            let numbers = self.next..self.next + count;
            self.next = numbers.end;
            batch.add(Piece::new("numbers", count as usize, |out| {
                numbers.for_each(|number| out.emit(number));
                Ok(())
            }));
            batch.set_position("numbers", &self.next)?;
        }
        let (status, next) = match (self.next < self.end, self.is_bounded) {
            (true, _) => (PartitionStatus::Behind, Next::Now),
            (false, true) => (PartitionStatus::Ended, Next::Done),
            (false, false) => (PartitionStatus::Behind, Next::WhenWoken),
        };
        batch.set_status("numbers", status);
        Ok(next)
    }
}
