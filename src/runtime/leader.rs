//! How process 0 directs the other processes during an attempt.

use std::collections::BTreeMap;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use leister_dsl::__private::StateId;

use crate::checkpoint::{Position, Uploaded};
use crate::cluster::{Mesh, Message, Part};
use crate::commit::{BatchInput, BatchRequest, Event, OtherLanes};
use crate::compile::Job;
use crate::sink::CommitId;
use crate::{Error, ErrorKind, Txid, clock};

/// Makes the spouts of all processes look like one set to the coordinator: once any has input, the rest are hurried,
/// and their answers are joined.
pub(super) struct Leader<'a> {
    pub mesh: &'a Mesh,
    others: usize,
    own: Option<BatchInput>,
    parts: Vec<Part>,
    hurried: bool,
    /// The batch is a repetition, and keeps its clock reading.
    repeats: bool,
    /// Not every process has said that it has read its part of the tables that load first.
    loading: bool,
    /// By process, the states that have subscribers there.
    watched: BTreeMap<usize, Vec<StateId>>,
    applied: Sender<Uploaded>,
}

struct Followers {
    tell: Box<dyn Fn(&Message) + Send>,
    count: usize,
    applied: Receiver<Uploaded>,
}

/// What a message, or this process's own input, leads to.
#[allow(clippy::large_enum_variant, reason = "it is returned and matched at once")]
pub(super) enum Reaction {
    Event(Event),
    /// Hurry this process's spouts.
    Hurry,
    Nothing,
}

impl<'a> Leader<'a> {
    /// Also gives the other processes' lanes, for the committer. Their writes fail once the leader is dropped.
    pub(super) fn new(mesh: &'a Mesh, job: &Job) -> (Self, Box<dyn OtherLanes>) {
        let (applied, acknowledged) = crossbeam_channel::unbounded();
        let others = job.settings.processes - 1;
        let followers =
            Followers { tell: Box::new(mesh.broadcaster()), count: others, applied: acknowledged };
        let leader = Self {
            mesh,
            others,
            own: None,
            parts: Vec::new(),
            hurried: false,
            repeats: false,
            loading: !job.plan.loaded_first.is_empty(),
            watched: BTreeMap::new(),
            applied,
        };
        (leader, Box::new(followers))
    }

    /// Requests each other process's share of a batch, and returns the request for this one's.
    pub(super) fn share(&mut self, request: &BatchRequest) -> BatchRequest {
        // Rounded up, since a process without room could be the only one with input.
        let records = request.records.div_ceil(self.others + 1);
        let share = BatchRequest { records, loading: self.loading, ..request.clone() };
        self.mesh.broadcast(&Message::Fetch(share.clone()));
        self.hurried = request.hurry;
        self.repeats = request.repeat.is_some();
        share
    }

    pub(super) fn add_watched(&self, states: &mut Vec<StateId>) {
        states.extend(self.watched.values().flatten());
        states.sort_unstable();
        states.dedup();
    }

    /// Sends changes to the processes that have subscribers to them.
    pub(super) fn pass_on(&self, changes: &[(StateId, Txid, Arc<[u8]>)]) {
        for (&process, states) in &self.watched {
            for (state, txid, bytes) in changes.iter().filter(|(state, ..)| states.contains(state)) {
                self.mesh.send(process, &Message::Changes(*state, *txid, bytes.to_vec().into()));
            }
        }
    }

    pub(super) fn take_own(&mut self, fetched: BatchInput) -> Reaction {
        let has_input = !fetched.is_empty();
        self.own = Some(fetched);
        self.gather(has_input)
    }

    pub(super) fn receive(&mut self, process: usize, message: Message) -> Result<Reaction, Error> {
        Ok(match message {
            Message::Part(part) => {
                let has_input =
                    !part.input.moves.is_empty() || part.sizes.iter().any(|&(records, _)| records > 0);
                self.parts.push(part);
                self.gather(has_input)
            }
            Message::Processed(txid, report) => Reaction::Event(Event::Processed(txid, report)),
            Message::Failed(txid, error) => {
                Reaction::Event(Event::Failed(txid, error.at(format_args!("process {process}"))))
            }
            Message::Applied(uploaded) => {
                let _ = self.applied.send(uploaded);
                Reaction::Nothing
            }
            Message::Watch(states) => {
                self.watched.insert(process, states);
                Reaction::Nothing
            }
            Message::AttemptFailed(error) => return Err(error.at(format_args!("process {process}"))),
            _ => {
                return Err(Error::new(
                    ErrorKind::Failed,
                    format!("process {process} acts as if it were process 0"),
                ));
            }
        })
    }

    fn gather(&mut self, has_input: bool) -> Reaction {
        if let Some(mut fetched) = self.own.take_if(|_| self.parts.len() == self.others) {
            self.loading = fetched.loading || self.parts.iter().any(|part| part.loading);
            for part in self.parts.drain(..) {
                for (spout, moves) in &part.input.moves {
                    fetched.input.moves.entry(spout.clone()).or_default().follow_with(moves);
                }
                for (size, (records, bytes)) in fetched.sizes.iter_mut().zip(part.sizes) {
                    size.records += records;
                    size.bytes += bytes;
                }
                fetched.input.end_of_input &= part.input.end_of_input;
                fetched.range += &part.range;
            }
            // Spouts that have ended answer at once, which may be long before another process has input.
            if !self.repeats {
                fetched.input.clock = clock::now();
            }
            return Reaction::Event(Event::Fetched(fetched));
        }
        if has_input && !std::mem::replace(&mut self.hurried, true) {
            Reaction::Hurry
        } else {
            Reaction::Nothing
        }
    }
}

impl OtherLanes for Followers {
    fn begin(&self, id: CommitId) {
        (self.tell)(&Message::Apply(id));
    }

    fn wait(&self) -> Result<Vec<Uploaded>, Error> {
        let dropped = |_| Error::new(ErrorKind::Unavailable, "the attempt was dropped");
        (0..self.count).map(|_| self.applied.recv().map_err(dropped)).collect()
    }

    fn committed(&self, position: Position) {
        (self.tell)(&Message::Committed(position));
    }
}
