//! Passes the controller's commands on to the threads of this process and, in a cluster, to the other processes.

use std::sync::atomic::{AtomicU64, Ordering};

use crossbeam_channel::Sender;
use leister_dsl::__private::{Chunk, Header};

use super::Shared;
use super::controls::Controls;
use super::leader::Leader;
use super::worker::Workers;
use crate::Txid;
use crate::cluster::Message;
use crate::commit::{Effects, FeederTask, WriterTask};
use crate::metrics::{SpoutMetrics, Status};
use crate::spout::Positions;

/// Dropping it ends the feeder and the writer. A send to one that has failed is ignored, since it has reported why.
pub(super) struct ThreadEffects<'a> {
    pub shared: &'a Shared,
    pub controls: &'a mut Controls,
    pub workers: &'a Workers,
    pub feeder: Sender<FeederTask>,
    pub writer: Sender<WriterTask>,
    pub leader: Option<Leader<'a>>,
    pub floor: &'a AtomicU64,
    pub on_probation: bool,
    pub drained: bool,
    /// What the attempt's first commit is to save besides.
    pub first_saved: Option<Positions>,
    /// The sinks are closed and the log is released.
    pub released: bool,
}

impl ThreadEffects<'_> {
    pub(super) fn show_status(&self) {
        // The writer shows that the input is drained, once it has published all of it.
        if self.drained {
            return;
        }
        self.shared.recorder.set_status(if self.on_probation {
            Status::Failing
        } else if self.controls.paused {
            Status::Paused
        } else {
            Status::Running
        });
    }

    /// Whether the attempt ends only so that the members can change, and this process goes on.
    fn stays(&self) -> bool {
        self.shared.settings.joins && (!self.controls.stopping || self.controls.stayed)
    }

    pub(super) fn broadcast(&self, message: impl FnOnce() -> Message) {
        if let Some(leader) = &self.leader {
            leader.mesh.broadcast(&message());
        }
    }
}

impl Effects for ThreadEffects<'_> {
    fn feed(&mut self, mut task: FeederTask) {
        match (&mut task, &mut self.leader) {
            (FeederTask::Fetch(request), Some(leader)) => *request = leader.share(request),
            (FeederTask::Hurry, Some(leader)) => leader.mesh.broadcast(&Message::Hurry),
            _ => {}
        }
        if let (FeederTask::Fetch(request), true) = (&mut task, self.shared.settings.joins) {
            self.controls.keep_open_unless_stopping(request);
        }
        let _ = self.feeder.send(task);
    }

    fn write(&mut self, mut task: WriterTask) {
        match &mut task {
            WriterTask::Commit(batches) => {
                if let Some((batch, saved)) = batches.first_mut().zip(self.first_saved.take()) {
                    batch.report.saved.follow_with(&saved);
                }
                let changes = self.shared.subscribers.lock().hold(batches);
                self.leader.iter().for_each(|leader| leader.pass_on(&changes));
            }
            WriterTask::Release if self.stays() => task = WriterTask::Handover,
            WriterTask::Release => self.released = true,
            _ => {}
        }
        let _ = self.writer.send(task);
    }

    fn open_batch(&mut self, mut header: Header, pieces: Vec<Vec<Chunk>>, sizes: Vec<SpoutMetrics>) {
        let txid = header.txid;
        tracing::debug!(txid, records = sizes.iter().map(|size| size.records).sum::<u64>(), "batch opened");
        self.shared.recorder.opened(txid, sizes);
        header.watched = self.shared.subscribers.lock().open(txid);
        self.leader.iter().for_each(|leader| leader.add_watched(&mut header.watched));
        // Each process reports its own partitions.
        let partitions = std::mem::take(&mut header.partitions);
        self.broadcast(|| Message::Open(header.clone()));
        self.workers.open(Header { partitions, ..header }, pieces);
    }

    fn permit(&mut self, txid: Txid) {
        self.broadcast(|| Message::Permit(txid));
        self.workers.permit(txid);
    }

    fn hold_queries(&mut self) {
        self.shared.queries.queue.lock().hold();
    }

    fn announce(&mut self, txid: Txid, readable: bool) {
        self.shared.queries.queue.lock().announce(txid, readable);
        self.shared.recorder.announced(txid);
        self.shared.subscribers.lock().announce(txid);
        self.broadcast(|| Message::Announce { committed: txid, floor: self.floor.load(Ordering::Acquire) });
    }

    fn paused(&mut self, committed: Txid) {
        self.controls.answer_pauses(&Ok(committed));
        self.broadcast(|| Message::Paused(committed));
    }

    fn drained(&mut self, _: Txid) {
        self.drained = true;
    }

    fn probation_ended(&mut self) {
        self.on_probation = false;
        self.show_status();
    }
}
