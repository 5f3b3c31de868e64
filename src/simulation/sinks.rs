//! A sink that stages by its own means, and one that uses the outbox. Both trust what the engine tells them.

use std::collections::BTreeMap;

use super::disk::Disk;
use super::faults::Site;
use super::process::ProcessId;
use super::tally::Case;
use super::world::{World, world};
use crate::sink::{CommitId, Delivery, Publish, Recover, Sink, Stage};
use crate::store::{Codec, Fence};
use crate::{Error, Txid};

pub(super) const STAGING: usize = 0;
pub(super) const OUTBOX: usize = 1;
const PROMISE: &str = "output after commit";

/// What a sink keeps durably.
#[derive(Default)]
pub(super) struct Output {
    fence: u64,
    staged: BTreeMap<CommitId, Vec<u64>>,
    pub published: Txid,
}

pub(super) struct FakeSink {
    pub process: ProcessId,
    /// [`STAGING`] or [`OUTBOX`].
    pub index: usize,
}

/// Raises a fence to `epoch`, unless it is higher.
pub(super) fn pass_fence(fence: &mut u64, epoch: u64) -> Result<(), Error> {
    *fence = epoch.max(*fence);
    if *fence > epoch { Err(Fence::new(*fence, 0).refusal(epoch)) } else { Ok(()) }
}

fn unpack(outbox: &[u8]) -> Option<Vec<u64>> {
    (!outbox.is_empty()).then(|| Codec::MessagePack.decode(outbox).unwrap())
}

impl Disk {
    /// Shows the rows of a commit, which must be those of every batch since the last one shown.
    fn publish(&mut self, world: &World, index: usize, id: CommitId, outbox: Option<Vec<u64>>) {
        let output = &mut self.outputs[index];
        let mut rows = outbox.or(output.staged.remove(&id)).unwrap_or_default().into_iter();
        if id.txid <= output.published {
            return world
                .broken(PROMISE, format!("batch {} was published after {}", id.txid, output.published));
        }
        for txid in std::mem::replace(&mut output.published, id.txid) + 1..=id.txid {
            let Some(batch) = world.require(PROMISE, self.oracle.at(txid)) else { return };
            let expected = &batch.rows[index];
            let last = txid == id.txid;
            let mut shown: Vec<u64> =
                rows.by_ref().take(if last { usize::MAX } else { expected.len() }).collect();
            shown.sort_unstable();
            if shown != *expected {
                world.broken(
                    PROMISE,
                    format!("sink {index} showed {shown:?} for batch {txid}, not {expected:?}"),
                );
            }
        }
    }
}

impl Sink<u64> for FakeSink {
    fn delivery(&self) -> Delivery {
        Delivery::ExactlyOnce
    }

    fn recover(&mut self, context: &Recover<'_>) -> anyhow::Result<()> {
        let index = self.index;
        let epoch = context.epoch;
        let committed = context.committed;
        let outbox = unpack(context.outbox);
        world().durably(self.process, Site::SinkRecovery, move |disk, world| {
            pass_fence(&mut disk.outputs[index].fence, epoch)?;
            if disk.outputs[index].published < committed.txid {
                world.note(Case::PublishedInRecovery);
                disk.publish(world, index, committed, outbox);
            }
            disk.outputs[index].staged.clear();
            Ok(())
        })
    }

    fn stage(&mut self, rows: Vec<u64>, context: &mut Stage) -> anyhow::Result<()> {
        if self.index == OUTBOX {
            return if rows.is_empty() {
                Ok(())
            } else {
                Codec::MessagePack.encode(&rows, &mut context.outbox)
            };
        }
        let id = context.id;
        world().durably(self.process, Site::SinkStage, move |disk, _| {
            pass_fence(&mut disk.outputs[STAGING].fence, id.epoch)?;
            disk.outputs[STAGING].staged.insert(id, rows);
            Ok(())
        })
    }

    fn publish(&mut self, context: &Publish<'_>) -> anyhow::Result<()> {
        let by = self.process;
        let index = self.index;
        let id = context.id;
        let outbox = unpack(context.outbox);
        world().durably(by, Site::SinkPublish, move |disk, world| {
            pass_fence(&mut disk.outputs[index].fence, id.epoch)?;
            disk.publish(world, index, id, outbox);
            world.process(by).saw(id.txid);
            Ok(())
        })
    }
}
