//! The sink that takes the rows of all time verbs.

use super::super::faults::Site;
use super::super::process::ProcessId;
use super::super::sinks::pass_fence;
use super::super::world::world;
use super::Row;
use crate::Txid;
use crate::sink::{Delivery, Publish, Recover, Sink, Stage};
use crate::store::Codec;

/// What the sink keeps durably.
#[derive(Default)]
pub(in crate::simulation) struct Output {
    fence: u64,
    published: Txid,
    /// Each with the index of its verb.
    pub(super) rows: Vec<(usize, Row)>,
}

pub(super) struct RowSink(pub ProcessId);

impl RowSink {
    fn show(&self, site: Site, epoch: u64, txid: Txid, outbox: &[u8]) -> anyhow::Result<()> {
        let rows: Vec<(usize, Row)> =
            if outbox.is_empty() { Vec::new() } else { Codec::Json.decode(outbox)? };
        world().durably(self.0, site, move |disk, world| {
            let output = &mut disk.timed;
            pass_fence(&mut output.fence, epoch)?;
            if output.published < txid {
                world.trace(format_args!("batch {txid} shows {rows:?}"));
                output.published = txid;
                output.rows.extend(rows);
            }
            Ok(())
        })
    }
}

impl Sink<(usize, Row)> for RowSink {
    fn delivery(&self) -> Delivery {
        Delivery::ExactlyOnce
    }

    fn recover(&mut self, context: &Recover<'_>) -> anyhow::Result<()> {
        self.show(Site::SinkRecovery, context.epoch, context.committed.txid, context.outbox)
    }

    fn stage(&mut self, rows: Vec<(usize, Row)>, context: &mut Stage) -> anyhow::Result<()> {
        Codec::Json.encode(&rows, &mut context.outbox)
    }

    fn publish(&mut self, context: &Publish<'_>) -> anyhow::Result<()> {
        self.show(Site::SinkPublish, context.id.epoch, context.id.txid, context.outbox)
    }
}
