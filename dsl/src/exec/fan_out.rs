//! Bounding the memory of a batch whose records each make many tuples.
//!
//! An exchange holds all of a batch's tuples. So batches are sized by what the last ones made, and one that turns out
//! far larger is given up and cut again.

use crate::{Error, ErrorKind};

/// What the tuples that fan out may take on one worker, in a batch of the right size.
pub const FAN_OUT_BYTES: usize = 16 << 20;
const MOST_BYTES: usize = 3 * FAN_OUT_BYTES;
/// Up to so many tuples for each record, the size of a batch's input bounds that of its tuples.
const TUPLES_PER_RECORD: usize = 16;

/// What one worker has sent to later stages while it read a batch's pieces.
#[derive(Clone, Copy, Default)]
pub(crate) struct FanOut {
    pub records: usize,
    pub tuples: usize,
    pub bytes: usize,
}

impl FanOut {
    /// The bytes, if the records have fanned out.
    pub fn bytes(self) -> usize {
        if self.tuples > TUPLES_PER_RECORD * self.records { self.bytes } else { 0 }
    }

    pub fn check(self) -> Result<(), Error> {
        if self.bytes() <= MOST_BYTES {
            return Ok(());
        }
        let message = format!(
            "{} records have made over {} MiB of tuples on one worker, so the batch is cut smaller",
            self.records,
            MOST_BYTES >> 20
        );
        Err(Error::new(ErrorKind::Overloaded, message))
    }
}
