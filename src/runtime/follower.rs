//! One attempt in a process other than process 0. It reads its own partitions and writes its own lanes, when told to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, never, select};
use leister_dsl::__private::{Header, StateReport};

use super::events::{self, Events};
use super::worker::{Setup, Workers};
use super::{Control, Run, Shared};
use crate::cluster::{Begin, Mesh, Message, Part};
use crate::commit::{BatchInput, Event, FeederTask, Lanes, recover_custom};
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
    Attempt(Error),
}

pub(super) fn run(run: &mut Run, mesh: &Mesh) -> Ending {
    run.controls.answer_pauses(&Err(cannot_pause()));
    let error = match contain(|| follow(run, mesh)) {
        Ok(result) => return Ending::Job(result),
        Err(error) => error,
    };
    run.shared.recorder.set_status(Status::Failing);
    mesh.send(0, &Message::AttemptFailed(error.clone()));
    // The error may only be that a peer left because the job is over. Process 0 either says so or disconnects.
    while mesh.may_hear_from(0) {
        match next(mesh, &run.controls.inbox, &never()) {
            Ok(Next::Message(Message::End(result))) => return Ending::Job(result),
            Ok(Next::Stop) => return Ending::Job(Ok(())),
            _ => {}
        }
    }
    Ending::Attempt(error)
}

/// Gives the job's result, or the error that ends the attempt.
fn follow(run: &mut Run, mesh: &Mesh) -> Result<Result<(), Error>, Error> {
    let job = &run.job;
    let shared = &*run.shared;
    let controls = &run.controls.inbox;
    let Begin { log_id, epoch, committed, contents, sizes } = loop {
        match next(mesh, controls, &never())? {
            Next::Message(Message::Begin(begin)) => break begin,
            Next::Message(Message::End(result)) => return Ok(result),
            Next::Stop => return Ok(Ok(())),
            _ => {}
        }
    };
    let mut lanes = match Lanes::join(job, log_id, epoch) {
        // This process is set up wrongly, so it ends. The others wait for it to be started again.
        Err(error) if matches!(error.kind(), ErrorKind::Mismatch | ErrorKind::Config) => {
            return Ok(Err(error));
        }
        lanes => lanes?,
    };
    let floor = Arc::new(AtomicU64::new(committed));
    recover_custom(job, CommitId::new(committed, epoch), log_id)?;
    run.feeder.open(committed, &contents)?;

    let (sender, events) = events::channel();
    let bindings = lanes.bind(&sizes, epoch, &floor);
    let job = job.clone();
    let saved = contents.saved;
    let setup =
        Setup { job, shared: run.shared.clone(), bindings, saved, committed, epoch, events: sender.clone() };
    let workers = Workers::spawn(setup, Some(mesh))?;
    shared.recorder.set_status(Status::Running);

    let (feeder, feeder_tasks) = crossbeam_channel::unbounded();
    let (writer, writer_tasks) = crossbeam_channel::unbounded();
    let feed = || sender.report_failure(|| run.feeder.run(&feeder_tasks, &sender, shared));
    let apply = |(id, reports)| lanes.apply(id, reports).map(|()| mesh.send(0, &Message::Applied));
    let write = || sender.report_failure(|| writer_tasks.iter().try_for_each(apply));
    std::thread::scope(|scope| {
        thread("feed").spawn_scoped(scope, feed).map_err(no_thread)?;
        thread("commit").spawn_scoped(scope, write).map_err(no_thread)?;

        let mut follower = Follower {
            shared,
            mesh,
            workers: &workers,
            floor: &floor,
            feeder,
            writer,
            fetched: None,
            changes: BTreeMap::new(),
        };
        // Shown before the threads are joined, which takes long if the store is out of reach too.
        follower.drive(controls, &events).inspect_err(|_| shared.recorder.set_status(Status::Failing))
    })
}

enum Next {
    Message(Message),
    Event(Event),
    /// This process is asked to stop. The others will wait for it to come back.
    Stop,
}

fn cannot_pause() -> Error {
    Error::new(ErrorKind::Config, "a cluster is paused from process 0")
}

fn next(mesh: &Mesh, controls: &Receiver<Control>, events: &Events) -> Result<Next, Error> {
    let gone = || Error::new(ErrorKind::Unavailable, "the attempt was dropped");
    loop {
        select! {
            recv(mesh.inbox) -> received => return received.map_err(|_| gone())?.1.map(Next::Message),
            recv(events) -> event => return event.map_err(|_| gone())?.map(Next::Event),
            recv(controls) -> control => match control {
                Ok(Control::Stop) | Err(_) => return Ok(Next::Stop),
                Ok(Control::Pause(promise)) => promise.keep(Err(cannot_pause())),
                Ok(Control::Resume | Control::Stuck) => {}
            },
        }
    }
}

struct Follower<'a> {
    shared: &'a Shared,
    mesh: &'a Mesh,
    workers: &'a Workers,
    floor: &'a AtomicU64,
    feeder: Sender<FeederTask>,
    writer: Sender<(CommitId, Vec<StateReport>)>,
    /// This process's share of the next batch.
    fetched: Option<BatchInput>,
    changes: BTreeMap<Txid, Vec<StateReport>>,
}

impl Follower<'_> {
    fn drive(&mut self, controls: &Receiver<Control>, events: &Events) -> Result<Result<(), Error>, Error> {
        loop {
            match next(self.mesh, controls, events)? {
                Next::Message(Message::End(result)) => return Ok(result),
                Next::Message(message) => self.on_message(message)?,
                Next::Event(event) => self.on_event(event),
                Next::Stop if self.shared.recorder.status() == Status::Finished => {
                    let _ = self.mesh.inbox.recv_timeout(CLOSING_GRACE);
                    return Ok(Ok(()));
                }
                Next::Stop => return Ok(Ok(())),
            }
        }
    }

    fn on_message(&mut self, message: Message) -> Result<(), Error> {
        let out_of_turn = || Error::new(ErrorKind::Failed, "process 0 sent a message out of turn");
        match message {
            Message::Fetch(request) => drop(self.feeder.send(FeederTask::Fetch(request))),
            Message::Hurry => drop(self.feeder.send(FeederTask::Hurry)),
            Message::Open(header) => {
                let fetched = self
                    .fetched
                    .take()
                    .filter(|fetched| fetched.input.txid == header.txid)
                    .ok_or_else(out_of_turn)?;
                self.workers.open(Header { partitions: fetched.partitions, ..header }, fetched.pieces);
            }
            Message::Permit(txid) => self.workers.permit(txid),
            Message::Apply(id) => {
                drop(self.writer.send((id, self.changes.remove(&id.txid).ok_or_else(out_of_turn)?)))
            }
            Message::Announce { committed, floor } => {
                self.floor.store(floor, Ordering::Release);
                self.shared.recorder.announced(committed);
                let _ = self.feeder.send(FeederTask::Committed(committed));
            }
            Message::Drained(txid) => {
                self.shared.recorder.set_status(Status::Finished);
                self.shared.drained.set(Ok(txid));
            }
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
