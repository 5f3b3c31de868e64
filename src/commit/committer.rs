//! Makes batches durable, one commit after another.

use std::sync::Arc;

use leister_dsl::__private::AnySink;
use leister_dsl::__private::{AnyValue, Report};

use super::lane::StateWrite;
use super::log::{BatchLog, Entries};
use super::{Head, Lanes, LogContents, Note, OtherLanes, Prepared};
use crate::Error;
use crate::checkpoint::Uploaded;
use crate::compile::{Job, Replay};
use crate::panics::contain;
use crate::sink::{CommitId, Publish, Stage};
use crate::store::{MapSpec, Write};

/// A batch that every worker is done with.
pub(crate) struct Sealed {
    pub input: Prepared,
    pub report: Report,
}

/// After any error it must be thrown away, since what the stores hold is then unknown.
pub(crate) struct Committer {
    job: Arc<Job>,
    log: BatchLog,
    pub(super) lanes: Lanes,
    pub other_lanes: Option<Box<dyn OtherLanes>>,
    /// By sink, what the log holds for it.
    outboxes: Vec<Vec<u8>>,
    /// The batch that this attempt has recorded as prepared.
    prepared: Option<u64>,
}

impl Committer {
    pub(super) fn new(job: Arc<Job>, log: BatchLog, lanes: Lanes, contents: &LogContents) -> Self {
        let outbox = |name| contents.outboxes.get(name).cloned().unwrap_or_default();
        let outboxes = job.plan.sinks.iter().map(|sink| outbox(&sink.name)).collect();
        Self { job, log, lanes, other_lanes: None, outboxes, prepared: None }
    }

    pub(crate) fn head(&self) -> &Head {
        &self.log.head
    }

    pub(crate) fn epoch(&self) -> u64 {
        self.log.fence.epoch
    }

    /// Records what the next batch reads. No state may be written for it before this.
    pub(crate) fn prepare(&mut self, input: &Prepared) -> Result<(), Error> {
        if self.prepared.replace(input.txid) == Some(input.txid) {
            return Ok(());
        }
        self.log.head.prepared = Some(input.clone());
        self.log.write(Entries::default())
    }

    /// Commits the batches that follow the committed one: any number on the fast path, and otherwise one.
    pub(crate) fn commit(
        &mut self,
        batches: Vec<Sealed>,
        sinks: &mut [Box<dyn AnySink>],
    ) -> Result<(), Error> {
        let Some(last) = batches.last() else { return Ok(()) };
        let job = self.job.clone();
        let id = CommitId::new(last.input.txid, self.epoch());
        let end_of_input = last.input.end_of_input && !last.report.unfinished;
        assert_eq!(id.txid, self.log.head.committed.txid + batches.len() as u64, "batches commit in order");
        if !job.fast_path {
            self.prepare(&last.input)?;
        }

        let mut entries = Entries::default();
        let mut states = Vec::new();
        let mut rows: Vec<Vec<AnyValue>> = sinks.iter().map(|_| Vec::new()).collect();
        for Sealed { input, report } in batches {
            for (spout, moves) in &input.moves {
                moves.iter().for_each(|(partition, json)| entries.position(spout, partition, json));
            }
            report.saved.iter().for_each(|(name, json)| entries.saved(name, json));
            report.rows.into_iter().for_each(|(sink, more)| rows[sink].push(more));
            states.extend(report.states);
        }
        for state in &states {
            if let Some(entry) = self.log.head.states.get_mut(&job.plan.states[state.state].name) {
                entry.keys = entry.keys.saturating_add_signed(state.keys_added);
                entry.wide.iter_mut().zip(state.wide).for_each(|(known, met)| known.absorb(met));
            }
        }

        self.other_lanes.iter().for_each(|others| others.begin(id));
        let writes = self.lanes.sort(states);
        self.lanes.apply(id, &writes)?;
        let uploaded = self.other_lanes.as_ref().map(|others| others.wait()).transpose()?;
        self.stage(id, end_of_input, rows, sinks, &mut entries)?;
        self.log.head.committed = id;
        self.log.head.prepared = None;
        if job.fast_path || job.checkpoints.is_some() {
            self.transact(entries, &writes, uploaded.unwrap_or_default())
        } else {
            self.log.write(entries)
        }
    }

    /// Has the sinks show the last commit.
    pub(crate) fn publish(&mut self, sinks: &mut [Box<dyn AnySink>]) -> Result<(), Error> {
        let id = self.log.head.committed;
        self.each_sink(sinks, |index, sink| sink.publish(&Publish::new(id, &self.outboxes[index])))
    }

    /// Called about once a second while nothing commits: lets sinks do timed work, and shows a standby that this run
    /// is alive.
    pub(crate) fn tick(&mut self, sinks: &mut [Box<dyn AnySink>]) -> Result<(), Error> {
        if self.job.log_store.capabilities().shared {
            self.log.heartbeat()?;
        }
        self.each_sink(sinks, |_, sink| if sink.wants_ticks() { sink.tick() } else { Ok(()) })
    }

    pub(crate) fn wants_ticks(&self, sinks: &[Box<dyn AnySink>]) -> bool {
        self.job.log_store.capabilities().shared || sinks.iter().any(|sink| sink.wants_ticks())
    }

    /// Records a clean stop: everything is published, and a standby need not wait.
    pub(crate) fn release(&mut self, sinks: &mut [Box<dyn AnySink>]) -> Result<(), Error> {
        self.each_sink(sinks, |_, sink| sink.close())?;
        let mut entries = Entries::default();
        let filled = self.job.plan.sinks.iter().zip(&self.outboxes).filter(|(_, outbox)| !outbox.is_empty());
        filled.for_each(|(sink, _)| entries.outbox(&sink.name, &[]));
        self.job.checkpoints.iter().for_each(|checkpoints| checkpoints.catch_up());
        self.log.head.released = Some(self.epoch());
        self.log.write(entries)
    }

    fn stage(
        &mut self,
        id: CommitId,
        end_of_input: bool,
        mut rows: Vec<Vec<AnyValue>>,
        sinks: &mut [Box<dyn AnySink>],
        entries: &mut Entries,
    ) -> Result<(), Error> {
        let mut outboxes = Vec::with_capacity(sinks.len());
        self.each_sink(sinks, |index, sink| {
            let mut context = Stage::new(id);
            context.end_of_input = end_of_input;
            sink.stage(std::mem::take(&mut rows[index]), &mut context)?;
            if !(context.outbox.is_empty() && self.outboxes[index].is_empty()) {
                entries.outbox(&self.job.plan.sinks[index].name, &context.outbox);
            }
            outboxes.push(context.outbox);
            Ok(())
        })?;
        self.outboxes = outboxes;
        Ok(())
    }

    /// Writes the log, and the states that commit with it.
    fn transact(
        &mut self,
        entries: Entries,
        writes: &[StateWrite],
        uploaded: Vec<Uploaded>,
    ) -> Result<(), Error> {
        let job = &*self.job;
        let with_log = || (0..writes.len()).filter(|&index| job.stored[index].replay == Replay::Never);
        let head = self.log.head.encode()?;
        let entries = [entries.0];
        let note = Note::encode(self.log.head.id, self.log.head.committed, 0, None);
        let mut all: Vec<(&MapSpec, Write<'_>)> =
            vec![(&self.log.spec, self.log.next_write(&entries).with_note(&head))];
        all.extend(with_log().map(|index| {
            let map = &self.lanes.maps[index];
            (&map.spec, map.next_write(0, &writes[index].changes).with_note(&note))
        }));
        let tell_others = |position| self.other_lanes.iter().for_each(|others| others.committed(position));
        let written = match &job.checkpoints {
            Some(checkpoints) => checkpoints.commit(&all, uploaded, &tell_others),
            None => job.log_store.transact(&all).map_err(Error::from),
        };
        written.map_err(|error| error.at(job.log_store.location()))?;
        self.log.wrote();
        with_log().for_each(|index| self.lanes.maps[index].wrote(0));
        Ok(())
    }

    fn each_sink(
        &self,
        sinks: &mut [Box<dyn AnySink>],
        mut call: impl FnMut(usize, &mut dyn AnySink) -> anyhow::Result<()>,
    ) -> Result<(), Error> {
        let plan = &self.job.plan;
        sinks.iter_mut().enumerate().try_for_each(|(index, sink)| {
            contain(|| call(index, &mut **sink))
                .map_err(|error| error.at(&plan.nodes[plan.sinks[index].node]))
        })
    }
}
