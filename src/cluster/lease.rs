//! The coordinator's lease, by which the processes of an elastic cluster find each other.
//!
//! It is the highest of the numbered objects in `leases/`. To renew it, take it over or give it up is to create the
//! next one, so of several who try, one succeeds. No clocks are compared: a lease has run out once a process has itself
//! seen it unchanged for long enough. If two still believe that they hold it, the batch log's fence decides.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::roster::Member;
use crate::objects::{Objects, create_own};
use crate::threads::{no_thread, thread};
use crate::{Error, ErrorKind};

const FOLDER: &str = "leases";
/// How many are kept, so that a slow listing finds one.
const KEPT: u64 = 8;

const RENEWAL: Duration = Duration::from_secs(1);
/// How often the lease is read while it is late, or this process has no place.
const SEARCH: Duration = Duration::from_millis(200);
/// How long others wait for a renewal.
const TERM: Duration = Duration::from_secs(5);
/// The same, if nobody listens at the holder's address.
const SHORT_TERM: Duration = Duration::from_secs(2);
/// How long the holder trusts a renewal, from before it began.
const TRUSTED: Duration = Duration::from_secs(4);
/// Process 1 is first in line, since few key groups move if it coordinates. Other members follow, and then newcomers.
const TURN: Duration = Duration::from_millis(500);
/// A process that cannot read the lease for this long leaves the job to the others.
const CUT_OFF: Duration = Duration::from_secs(6);

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Lease {
    /// `None` once it is given up.
    pub holder: Option<Member>,
    /// Of the holder's latest attempt, by process.
    pub members: Vec<Member>,
}

/// What this process knows of the lease. It is shared with the thread that reads and renews it.
pub(super) struct Leases {
    own: Member,
    objects: Arc<dyn Objects>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// 0 while there is no lease.
    number: u64,
    lease: Lease,
    /// Since when every reading has shown this number.
    unchanged_since: Option<Instant>,
    read_at: Option<Instant>,
    error: Option<Error>,
    trusted_until: Option<Instant>,
    /// A holder at whose address nobody, or somebody else, answers.
    vanished: Option<u64>,
    /// The members, for the next renewal.
    to_publish: Option<Vec<Member>>,
    searching: bool,
    /// Until then, this process leaves the lease to others.
    resigned_until: Option<Instant>,
}

/// Dropping it ends the thread, which gives the lease up.
pub(super) struct Renewer {
    wake: Option<Sender<()>>,
    ended: Receiver<()>,
}

impl Leases {
    pub(super) fn new(own: Member, objects: Arc<dyn Objects>) -> Arc<Self> {
        Arc::new(Self { own, objects, state: Mutex::default() })
    }

    pub(super) fn start(self: Arc<Self>) -> Result<Renewer, Error> {
        let (wake, woken) = crossbeam_channel::bounded(1);
        let (running, ended) = crossbeam_channel::bounded::<()>(0);
        let keep = move || {
            let _running = running;
            loop {
                let began = Instant::now();
                let stepped = self.step(Instant::now);
                let mut state = self.state.lock();
                state.error = stepped.as_ref().err().cloned();
                state.unchanged_since.take_if(|_| stepped.is_err());
                drop(state);
                let wait = stepped.unwrap_or(RENEWAL / 2);
                if woken.recv_deadline(began + wait) == Err(RecvTimeoutError::Disconnected) {
                    break;
                }
            }
            if let Err(error) = self.release() {
                tracing::debug!(%error, "the lease is left to run out");
            }
        };
        thread("lease").spawn(keep).map_err(no_thread)?;
        Ok(Renewer { wake: Some(wake), ended })
    }

    /// The lease, or why it has not been read lately.
    pub(super) fn current(&self) -> Result<Lease, Error> {
        let state = self.state.lock();
        match &state.error {
            Some(error) => Err(error.clone()),
            None if state.read_at.is_none_or(|at| at.elapsed() >= CUT_OFF) => Err(self.no_answer()),
            None => Ok(state.lease.clone()),
        }
    }

    /// Fails if an attempt under this coordinator should end.
    pub(super) fn check(&self, coordinator: &Member) -> Result<(), Error> {
        let state = self.state.lock();
        if state.read_at.is_none_or(|at| at.elapsed() >= CUT_OFF) {
            let cause = state.error.clone().unwrap_or_else(|| self.no_answer());
            return Err(Error::new(
                ErrorKind::Unavailable,
                format_args!("the lease cannot be read: {cause}"),
            ));
        }
        match &state.lease.holder {
            Some(holder) if holder != coordinator => Err(Error::new(
                ErrorKind::Unavailable,
                format!(
                    "the process at {} has taken over from the one at {}",
                    holder.address, coordinator.address
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Whether this process holds the lease, and nobody should have found it run out.
    pub(super) fn is_held(&self) -> bool {
        let (state, now) = (self.state.lock(), Some(Instant::now()));
        now < state.trusted_until && now >= state.resigned_until
    }

    /// Gives the lease up. This process takes it again only if no other has, after a term.
    pub(super) fn resign(&self) {
        self.state.lock().resigned_until = Some(Instant::now() + TERM);
    }

    /// It grows with each renewal.
    pub(super) fn number(&self) -> u64 {
        self.state.lock().number
    }

    pub(super) fn note_vanished(&self, holder: &Member) {
        self.state.lock().vanished = Some(holder.id);
    }

    pub(super) fn set_searching(&self, searching: bool) {
        self.state.lock().searching = searching;
    }

    pub(super) fn publish(&self, members: Vec<Member>) {
        self.state.lock().to_publish = Some(members);
    }

    /// Reads the lease, and renews it or takes it over if that is due. Gives the time until the next step.
    fn step(&self, now: impl Fn() -> Instant) -> Result<Duration, Error> {
        let began = now();
        let numbers = self.read(&now)?;
        if Some(began) < self.state.lock().resigned_until {
            return self.release().map(|()| SEARCH);
        }
        let mut state = self.state.lock();
        let unchanged =
            state.unchanged_since.map_or(Duration::ZERO, |since| began.saturating_duration_since(since));
        let is_own = state.lease.holder.as_ref() == Some(&self.own);
        if !is_own {
            (state.trusted_until, state.to_publish) = (None, None);
            if unchanged < self.patience(&state) {
                return Ok(if state.searching || unchanged >= RENEWAL { SEARCH } else { RENEWAL });
            }
        }
        let members = state.to_publish.as_ref().unwrap_or(&state.lease.members).clone();
        let (number, lease) =
            (state.number.saturating_add(1), Lease { holder: Some(self.own.clone()), members });
        drop(state);
        if !self.create(number, &lease)? {
            return Ok(SEARCH);
        }
        let mut state = self.state.lock();
        (state.number, state.lease) = (number, lease);
        // A number that was deleted long ago can be created again, so a takeover counts once a listing confirms it.
        if !is_own {
            return Ok(Duration::ZERO);
        }
        state.trusted_until = Some(began + TRUSTED);
        drop(state);
        let old: Vec<String> =
            numbers.into_iter().filter(|&old| old < number.saturating_sub(KEPT)).map(name).collect();
        if old.len() as u64 >= KEPT {
            // What stays is tried again.
            let _ = self.objects.delete(&old);
        }
        Ok(RENEWAL)
    }

    /// Brings the state up to date, and gives the numbers in the store.
    fn read(&self, now: &impl Fn() -> Instant) -> Result<Vec<u64>, Error> {
        let listed = self.objects.list(FOLDER)?;
        let numbers: Vec<u64> =
            listed.iter().filter_map(|name| name.rsplit('/').next()?.parse().ok()).collect();
        let known = self.state.lock().number;
        let newer = numbers.iter().copied().max().filter(|&newest| newest > known);
        let bytes = newer.map(|number| self.objects.get(&name(number), None)).transpose()?;

        let mut state = self.state.lock();
        if let Some((number, bytes)) = newer.zip(bytes) {
            // One that is damaged or gone has an unknown holder, and runs out like any other.
            let unknown = Member { started: 0, id: 0, address: String::new() };
            let lease = bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok());
            let holder = state.lease.holder.clone().filter(|holder| *holder != self.own).unwrap_or(unknown);
            state.lease =
                lease.unwrap_or(Lease { holder: Some(holder), members: state.lease.members.clone() });
            (state.number, state.unchanged_since) = (number, None);
        }
        state.unchanged_since.get_or_insert_with(now);
        state.read_at = Some(now());
        Ok(numbers)
    }

    /// How long another's lease must be unchanged before this process takes it over.
    fn patience(&self, state: &State) -> Duration {
        let Lease { holder, members } = &state.lease;
        let turn = match members.iter().position(|member| member.address == self.own.address) {
            Some(0 | 1) => Duration::ZERO,
            Some(_) => TURN,
            None if members.len() < 2 => Duration::ZERO,
            None => 2 * TURN,
        };
        turn + match holder {
            None => Duration::ZERO,
            Some(holder) if state.vanished == Some(holder.id) => SHORT_TERM,
            Some(_) => TERM,
        }
    }

    fn release(&self) -> Result<(), Error> {
        let mut state = self.state.lock();
        if state.lease.holder.as_ref() != Some(&self.own) {
            return Ok(());
        }
        state.trusted_until = None;
        let members = state.to_publish.as_ref().unwrap_or(&state.lease.members).clone();
        let number = state.number.saturating_add(1);
        drop(state);
        self.create(number, &Lease { holder: None, members }).map(drop)
    }

    fn create(&self, number: u64, lease: &Lease) -> Result<bool, Error> {
        create_own(&*self.objects, &name(number), &serde_json::to_vec(lease).map_err(anyhow::Error::from)?)
    }

    fn no_answer(&self) -> Error {
        Error::new(ErrorKind::Unavailable, format_args!("{} does not answer", self.objects.location()))
    }
}

fn name(number: u64) -> String {
    format!("{FOLDER}/{number:020}")
}

impl Renewer {
    /// Has the lease read, or renewed, at once.
    pub(super) fn wake(&self) {
        let _ = self.wake.as_ref().map(|wake| wake.try_send(()));
    }
}

impl Drop for Renewer {
    fn drop(&mut self) {
        self.wake = None;
        // If the store hangs, the lease runs out by itself.
        let _ = self.ended.recv_timeout(TERM);
    }
}

#[cfg(test)]
#[cfg(feature = "checkpoints")]
mod tests;
