//! One attempt in a process other than process 0. It reads its own partitions and writes its own lanes, when told to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, never, select};
use leister_dsl::__private::{Header, StateReport};

use super::controls::Controls;
use super::events::{self, Events};
use super::forwarding::Forwarder;
use super::worker::{Setup, Workers};
use super::{Control, Run, Shared};
use crate::cluster::{Begin, Mesh, Message, Part};
use crate::commit::{BatchInput, Event, FeederTask, LaneTask, Lanes, Ownership, recover_custom};
use crate::drpc::Dispatch;
use crate::metrics::Status;
use crate::panics::contain;
use crate::threads::{no_thread, thread};

use crate::sink::CommitId;
use crate::{Error, ErrorKind, Txid};

/// A process that is stopped after the end of the input waits this long for process 0, so that the sinks close cleanly.
const CLOSING_GRACE: Duration = Duration::from_secs(3);

/// How an attempt ended. Only process 0 counts failures and gives up.
pub(super) enum Ending {
    Job(Result<(), Error>),
    /// `is_own` says that this process's own work has failed.
    Attempt {
        error: Error,
        is_own: bool,
    },
    /// It has ended cleanly, for a change of members.
    Regroup,
}

pub(super) fn run(run: &mut Run, mesh: &Mesh) -> Ending {
    let error = match contain(|| follow(run, mesh)) {
        Ok(ending) => return ending,
        Err(error) => error,
    };
    let is_own = !mesh.is_broken();
    // This process is set up wrongly, and the others can do without it.
    if run.job.settings.joins && is_own && matches!(error.kind(), ErrorKind::Mismatch | ErrorKind::Config) {
        return Ending::Job(Err(error));
    }
    run.shared.recorder.set_status(Status::Failing);
    mesh.send(0, &Message::AttemptFailed(error.clone()));
    // The error may only be that a peer left because the attempt is over. Process 0 either says so or disconnects.
    while mesh.may_hear_from(0) && !run.controls.stopping {
        match next(mesh, &mut run.controls, &never(), &never()) {
            Ok(Next::Message(Message::End(result))) => return Ending::Job(result),
            Ok(Next::Message(Message::Regroup)) => return Ending::Regroup,
            _ => {}
        }
    }
    if run.controls.stopping && !run.job.settings.joins {
        Ending::Job(Ok(()))
    } else {
        Ending::Attempt { error, is_own }
    }
}

/// An error ends the attempt.
fn follow(run: &mut Run, mesh: &Mesh) -> Result<Ending, Error> {
    let Begin { log_id, epoch, committed, contents, sizes, manifest } = loop {
        match next(mesh, &mut run.controls, &never(), &never())? {
            Next::Message(Message::Begin(begin)) => break begin,
            Next::Message(Message::End(result)) => return Ok(Ending::Job(result)),
            Next::Stop if !run.holds_input() => return Ok(Ending::Job(Ok(()))),
            _ => {}
        }
    };
    run.ownership.seen = Some((log_id, committed));
    let (job, shared) = (&run.job.clone(), &*run.shared.clone());
    let mut lanes = match Lanes::join(job, log_id, epoch, manifest.as_deref()) {
        // This process is set up wrongly, so it ends. The others wait for it to be started again.
        Err(error)
            if matches!(error.kind(), ErrorKind::Mismatch | ErrorKind::Config) && !mesh.is_broken() =>
        {
            return Ok(Ending::Job(Err(error)));
        }
        lanes => lanes?,
    };
    let floor = Arc::new(AtomicU64::new(committed));
    recover_custom(job, CommitId::new(committed, epoch), log_id)?;
    run.open_spouts(committed, epoch, &contents)?;

    let (sender, events) = events::channel();
    let bindings = lanes.bind(&sizes, epoch, &floor)?;
    let (process, job) = (job.settings.process, job.clone());
    let saved = contents.saved;
    let setup =
        Setup { job, shared: run.shared.clone(), bindings, saved, committed, epoch, events: sender.clone() };
    let workers = Workers::spawn(setup, Some(mesh))?;
    shared.recorder.recovered(committed, |_| None);
    shared.recorder.set_status(Status::Running);

    let (feeder, feeder_tasks) = crossbeam_channel::unbounded();
    let (writer, writer_tasks) = crossbeam_channel::unbounded();
    let feed = || sender.report_failure(|| run.feeder.run(&feeder_tasks, &sender, shared));
    let answer = |uploaded| mesh.send(0, &Message::Applied(uploaded));
    let perform = |task| lanes.perform(task, &floor).map(|uploaded| uploaded.into_iter().for_each(answer));
    let write = || sender.report_failure(|| writer_tasks.iter().try_for_each(perform));
    std::thread::scope(|scope| {
        thread("feed").spawn_scoped(scope, feed).map_err(no_thread)?;
        thread("commit").spawn_scoped(scope, write).map_err(no_thread)?;

        let mut follower = Follower {
            process,
            shared,
            mesh,
            controls: &mut run.controls,
            ownership: &mut run.ownership,
            forwarder: Forwarder::connect(shared, mesh, epoch, committed),
            workers: &workers,
            feeder,
            writer,
            fetched: None,
            changes: BTreeMap::new(),
        };
        // Shown before the threads are joined, which takes long if the store is out of reach too.
        follower.drive(&events).inspect_err(|_| shared.recorder.set_status(Status::Failing))
    })
}

enum Next {
    Message(Message),
    Event(Event),
    Query(Dispatch),
    /// This process is asked to pause or resume the job.
    Wish,
    /// This process is asked to stop.
    Stop,
}

fn next(
    mesh: &Mesh,
    controls: &mut Controls,
    events: &Events,
    queries: &Receiver<Dispatch>,
) -> Result<Next, Error> {
    let gone = || Error::new(ErrorKind::Unavailable, "the attempt was dropped");
    loop {
        let control = select! {
            recv(mesh.inbox) -> received => return received.map_err(|_| gone())?.1.map(Next::Message),
            recv(events) -> event => return event.map_err(|_| gone())?.map(Next::Event),
            recv(queries) -> query => return query.map(Next::Query).map_err(|_| gone()),
            recv(controls.inbox) -> control => control.unwrap_or(Control::Stop),
        };
        let next = match control {
            Control::Stuck => continue,
            Control::Stop => Next::Stop,
            Control::Pause(_) | Control::Resume => Next::Wish,
        };
        controls.apply(control);
        return Ok(next);
    }
}

struct Follower<'a> {
    process: usize,
    shared: &'a Shared,
    mesh: &'a Mesh,
    controls: &'a mut Controls,
    ownership: &'a mut Ownership,
    forwarder: Forwarder<'a>,
    workers: &'a Workers,
    feeder: Sender<FeederTask>,
    writer: Sender<LaneTask>,
    /// This process's share of the next batch.
    fetched: Option<BatchInput>,
    changes: BTreeMap<Txid, Vec<StateReport>>,
}

impl Follower<'_> {
    fn drive(&mut self, events: &Events) -> Result<Ending, Error> {
        self.send_wish();
        if self.controls.stopping {
            self.mesh.send(0, &Message::Leave);
        }
        loop {
            match next(self.mesh, self.controls, events, &self.forwarder.queries)? {
                Next::Message(Message::End(result)) => return Ok(Ending::Job(result)),
                Next::Message(Message::Regroup) => return Ok(Ending::Regroup),
                Next::Message(message) => self.on_message(message)?,
                // A wrong setting ends this process, and not the job.
                Next::Event(Event::Failed(_, error))
                    if self.shared.settings.joins && error.kind() == ErrorKind::Config =>
                {
                    return Err(error);
                }
                Next::Event(event) => self.on_event(event),
                Next::Query(query) => self.forwarder.forward(query),
                Next::Wish => self.send_wish(),
                // What it has read is committed first.
                Next::Stop if self.shared.settings.joins => self.mesh.send(0, &Message::Leave),
                // The others will wait for it to come back.
                Next::Stop => {
                    if self.shared.recorder.status() == Status::Finished {
                        let _ = self.mesh.inbox.recv_timeout(CLOSING_GRACE);
                    }
                    return Ok(Ending::Job(Ok(())));
                }
            }
        }
    }

    fn send_wish(&self) {
        self.controls
            .wish
            .iter()
            .for_each(|&paused| self.mesh.send(0, &Message::Pause(paused, self.controls.pausings)));
    }

    fn on_pausing(&mut self, paused: bool, wished_by: usize, count: u64) {
        // A coordinator that is new, or has been away, is told before this process gives it any input.
        if count < self.controls.pausings && self.controls.wish.is_none() {
            self.controls.wish = Some(self.controls.paused);
            return self.send_wish();
        }
        self.controls.pausings = self.controls.pausings.max(count);
        self.controls.wish.take_if(|wish| *wish == paused && wished_by == self.process);
        if self.controls.wish.is_none() {
            self.controls.set_paused(paused);
        }
        if self.shared.recorder.status() != Status::Finished {
            self.shared.recorder.set_status(if paused { Status::Paused } else { Status::Running });
        }
    }

    fn on_message(&mut self, message: Message) -> Result<(), Error> {
        let out_of_turn = || Error::new(ErrorKind::Failed, "process 0 sent a message out of turn");
        match message {
            Message::Fetch(mut request) => {
                if self.shared.settings.joins {
                    self.controls.keep_open_unless_stopping(&mut request);
                }
                let _ = self.feeder.send(FeederTask::Fetch(request));
            }
            Message::Hurry => drop(self.feeder.send(FeederTask::Hurry)),
            Message::Open(header) => {
                let fetched = self
                    .fetched
                    .take()
                    .filter(|fetched| fetched.input.txid == header.txid)
                    .ok_or_else(out_of_turn)?;
                self.forwarder.open(&header);
                self.workers.open(Header { partitions: fetched.partitions, ..header }, fetched.pieces);
            }
            Message::Permit(txid) => self.workers.permit(txid),
            Message::Apply(id) => {
                self.changes.get(&id.txid).ok_or_else(out_of_turn)?;
                let reports =
                    self.changes.extract_if(..=id.txid, |_, _| true).flat_map(|(_, reports)| reports);
                let _ = self.writer.send(LaneTask::Apply(id, reports.collect()));
            }
            Message::Committed(position) => drop(self.writer.send(LaneTask::Committed(position))),
            Message::Announce { committed, floor } => {
                let _ = self.writer.send(LaneTask::Floor(floor));
                self.ownership.saw_commit(committed);
                self.shared.recorder.announced(committed);
                self.shared.subscribers.lock().announce(committed);
                let _ = self.feeder.send(FeederTask::Committed(committed));
            }
            Message::Drained(txid) => {
                self.shared.recorder.set_status(Status::Finished);
                self.shared.drained.set(Ok(txid));
            }
            Message::Answer(id, answer) => self.forwarder.answer(id, answer),
            Message::Changes(state, txid, changes) => {
                self.shared.subscribers.lock().receive(state, txid, changes.into_vec().into());
            }
            Message::Pausing(paused, wished_by, count) => self.on_pausing(paused, wished_by, count),
            Message::Paused(txid) if self.controls.wish.is_none() => self.controls.answer_pauses(&Ok(txid)),
            Message::Paused(_) => {}
            _ => return Err(out_of_turn()),
        }
        Ok(())
    }

    fn on_event(&mut self, event: Event) {
        match event {
            Event::Fetched(fetched) => {
                let sizes = fetched.sizes.iter().map(|size| (size.records, size.bytes)).collect();
                self.mesh.send(
                    0,
                    &Message::Part(Part {
                        input: fetched.input.clone(),
                        sizes,
                        range: fetched.range.clone(),
                        loading: fetched.loading,
                    }),
                );
                self.fetched = Some(fetched);
            }
            Event::Processed(txid, report) => {
                let message = Message::Processed(txid, report);
                self.mesh.send(0, &message);
                if let Message::Processed(_, mut report) = message {
                    self.changes.entry(txid).or_default().append(&mut report.states);
                }
            }
            Event::Failed(txid, error) => self.mesh.send(0, &Message::Failed(txid, error)),
            _ => {}
        }
    }
}
