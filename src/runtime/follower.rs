//! One attempt in a process other than process 0. It reads its own partitions and writes its own lanes, when told to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, never, select};
use leister_dsl::__private::{Header, StateReport};

use super::attempt::Notice;
use super::feeder::{self, Feed};
use super::supervisor::Supervisor;
use super::worker::{Setup, Workers};
use super::{Control, Shared, no_thread, thread};
use crate::cluster::{Begin, Mesh, Message, Part};
use crate::commit::{BatchInput, Event, Lanes, recover_custom};
use crate::metrics::Status;
use crate::panics::contain;
use crate::pending::Promise;
use crate::sink::CommitId;
use crate::{Error, ErrorKind, Txid};

/// How long a process that is stopped at the end of the input lets process 0, which closes the sinks, go first.
const CLOSING_GRACE: Duration = Duration::from_secs(3);

/// How an attempt ended. Only process 0 counts failures and gives up.
pub(super) enum Ending {
    Job(Result<(), Error>),
    Attempt(Error),
}

pub(super) fn run(supervisor: &mut Supervisor, mesh: &Mesh) -> Ending {
    supervisor.wishes.pausing.drain(..).for_each(refuse_pause);
    let error = match contain(|| follow(supervisor, mesh)) {
        Ok(result) => return Ending::Job(result),
        Err(error) => error,
    };
    supervisor.shared.recorder.set_status(Status::Failing);
    mesh.send(0, &Message::AttemptFailed(error.clone()));
    // Process 0 now ends the job or hangs up. Another peer may have gone only because the job is over.
    while mesh.may_hear_from(0) {
        match next(mesh, &supervisor.controls, &never()) {
            Ok(Next::Message(Message::End(result))) => return Ending::Job(result),
            Ok(Next::Stop) => return Ending::Job(Ok(())),
            _ => {}
        }
    }
    Ending::Attempt(error)
}

/// Gives the job's result, or the error that ends the attempt.
fn follow(supervisor: &mut Supervisor, mesh: &Mesh) -> Result<Result<(), Error>, Error> {
    let Supervisor { job, shared, spouts, controls, rung, waker, .. } = supervisor;
    let Begin { log_id, epoch, committed, contents, emptiness } = loop {
        match next(mesh, controls, &never())? {
            Next::Message(Message::Begin(begin)) => break begin,
            Next::Message(Message::End(result)) => return Ok(result),
            Next::Stop => return Ok(Ok(())),
            _ => {}
        }
    };
    let mut lanes = match Lanes::join(job, log_id, epoch) {
        // This process is the one that is set up wrongly, so it leaves, and the others wait for a better one.
        Err(error) if matches!(error.kind(), ErrorKind::Mismatch | ErrorKind::Config) => {
            return Ok(Err(error));
        }
        lanes => lanes?,
    };
    let floor = Arc::new(AtomicU64::new(committed));
    recover_custom(job, CommitId::new(committed, epoch), log_id)?;
    spouts.open(committed, &contents, waker)?;

    let (notify, notices) = crossbeam_channel::unbounded();
    let bindings = lanes.bind(&emptiness, epoch, &floor);
    let job = job.clone();
    let saved = contents.saved;
    let setup =
        Setup { job, shared: shared.clone(), bindings, saved, committed, epoch, notices: notify.clone() };
    let workers = Workers::spawn(setup, Some(mesh))?;
    shared.recorder.set_status(Status::Running);

    let (feeds, feeds_in) = crossbeam_channel::unbounded();
    let (applies, applies_in) = crossbeam_channel::unbounded();
    std::thread::scope(|scope| {
        let shared = &**shared;
        let notify = &notify;
        let rung = &*rung;
        let feed =
            move || Notice::on_failure(notify, || feeder::run(spouts, &feeds_in, rung, notify, shared));
        let write = move || {
            Notice::on_failure(notify, || {
                applies_in.iter().try_for_each(|(id, reports)| {
                    lanes.apply(id, reports).map(|()| mesh.send(0, &Message::Applied))
                })
            })
        };
        thread("feed").spawn_scoped(scope, feed).map_err(no_thread)?;
        thread("commit").spawn_scoped(scope, write).map_err(no_thread)?;

        let workers = &workers;
        let floor = &*floor;
        let mut follower = Follower {
            shared,
            mesh,
            workers,
            floor,
            feeds,
            applies,
            fetched: None,
            changes: BTreeMap::new(),
        };
        // A store that is cut off too can keep the threads waiting for much longer.
        follower.drive(controls, &notices).inspect_err(|_| shared.recorder.set_status(Status::Failing))
    })
}

enum Next {
    Message(Message),
    Event(Event),
    /// The other processes will wait for this one to come back.
    Stop,
}

fn refuse_pause(promise: Promise<Txid>) {
    promise.keep(Err(Error::new(ErrorKind::Config, "a cluster is paused from process 0")));
}

fn next(mesh: &Mesh, controls: &Receiver<Control>, notices: &Receiver<Notice>) -> Result<Next, Error> {
    let gone = || Error::new(ErrorKind::Unavailable, "the attempt was dropped");
    loop {
        select! {
            recv(mesh.inbox) -> letter => return letter.map_err(|_| gone())?.1.map(Next::Message),
            recv(notices) -> notice => match notice.map_err(|_| gone())? {
                Notice::Event(event) => return Ok(Next::Event(event)),
                Notice::Broken(error) => return Err(error),
            },
            recv(controls) -> control => match control {
                Ok(Control::Stop) | Err(_) => return Ok(Next::Stop),
                Ok(Control::Pause(promise)) => refuse_pause(promise),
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
    feeds: Sender<Feed>,
    applies: Sender<(CommitId, Vec<StateReport>)>,
    /// This process's share of the next batch.
    fetched: Option<BatchInput>,
    changes: BTreeMap<Txid, Vec<StateReport>>,
}

impl Follower<'_> {
    fn drive(
        &mut self,
        controls: &Receiver<Control>,
        notices: &Receiver<Notice>,
    ) -> Result<Result<(), Error>, Error> {
        loop {
            match next(self.mesh, controls, notices)? {
                Next::Message(Message::End(result)) => return Ok(result),
                Next::Message(message) => self.obey(message)?,
                Next::Event(event) => self.pass_on(event),
                Next::Stop if self.shared.recorder.status() == Status::Finished => {
                    let _ = self.mesh.inbox.recv_timeout(CLOSING_GRACE);
                    return Ok(Ok(()));
                }
                Next::Stop => return Ok(Ok(())),
            }
        }
    }

    fn obey(&mut self, message: Message) -> Result<(), Error> {
        let out_of_turn = || Error::new(ErrorKind::Failed, "process 0 sent a message out of turn");
        match message {
            Message::Fetch(request) => drop(self.feeds.send(Feed::Fetch(request))),
            Message::Hurry => drop(self.feeds.send(Feed::Hurry)),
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
                drop(self.applies.send((id, self.changes.remove(&id.txid).ok_or_else(out_of_turn)?)))
            }
            Message::Announce { committed, floor } => {
                self.floor.store(floor, Ordering::Release);
                self.shared.recorder.announced(committed);
                let _ = self.feeds.send(Feed::Committed(committed));
            }
            Message::Drained(txid) => {
                self.shared.recorder.set_status(Status::Finished);
                self.shared.drained.set(Ok(txid));
            }
            _ => return Err(out_of_turn()),
        }
        Ok(())
    }

    fn pass_on(&mut self, event: Event) {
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
