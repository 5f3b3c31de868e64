//! Reading a run in order.

use std::sync::Arc;

use super::blobs::PART;
use super::database::Database;
use super::merge::Cursor;
use super::run::Run;

impl Run {
    /// The changes from a block on. It holds no snapshot between reads, so it may be slow.
    pub fn cursor(self: Arc<Self>, database: &Database, mut block: u64) -> Cursor<'_> {
        let mut blocks = 1;
        Cursor::new(move |out| {
            let parts = block..self.blocks.parts.end.min(block + blocks);
            database.version()?.snapshot.read(self.blocks.object, parts.clone(), out)?;
            // Reads grow while blocks are small, so that a scan that breaks at once stays cheap.
            block = parts.end;
            if out.len() < PART / 2 {
                blocks *= 2;
            } else if out.len() > 2 * PART {
                blocks = 1;
            }
            Ok(())
        })
    }
}
