//! Connects a cluster whose processes may come and go.
//!
//! Whoever holds the lease coordinates. The others call it, and wait. It sends them a roster; they call each other,
//! and say when they have. A process that cannot reach another of the roster stays out until it can.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use super::channel::{Channel, Failure, Readiness};
use super::handshake::Role;
use super::lease::{Lease, Leases, Renewer};
use super::mesh::{Mesh, Watch};
use super::port::{POLL, Port, Wait};
use super::roster::{Member, Roster, admit, arrange};
use crate::clock::unsigned_now;
use crate::compile::Job;
use crate::config::{MAX_PROCESSES, Settings};
use crate::objects::Objects;
use crate::store::KEY_GROUPS;
use crate::{Error, ErrorKind};

/// How long the coordinator waits for a member of the last attempt that is not known to be gone.
const GRACE: Duration = Duration::from_secs(2);
/// How long the processes of a roster get to call each other. It is less than the silence that ends an attempt.
const LINKING: Duration = Duration::from_secs(5);
/// A connection that waits for a roster has no heartbeats, so it is made anew after this long.
const REDIAL: Duration = Duration::from_secs(15);
/// For a call that only tries whether a member can be reached.
const NO_ROSTER: u64 = 0;

pub(crate) struct ElasticCluster {
    // In this order: once the lease is given up, the others must find nobody here.
    port: Port,
    renewer: Renewer,
    leases: Arc<Leases>,
    own: Member,
    /// The most members. Further processes wait as spares.
    capacity: usize,
    bytes_sent: Arc<AtomicU64>,
    /// Of the last attempt that this process took part in.
    members: Vec<Member>,
    /// Those whom this process, as coordinator, need not wait for.
    gone: Vec<Member>,
    /// A member that this process could not call.
    unreachable: Option<Member>,
    /// The coordinator that has refused this process, and the number of its lease then.
    refused: Option<(u64, u64)>,
    /// After its first attempt, a refusal is blamed on the other side.
    has_joined: bool,
}

/// This process's part in an attempt.
pub(crate) struct Place {
    pub mesh: Mesh,
    pub process: usize,
    /// By process.
    pub addresses: Vec<String>,
}

/// Waits for a moment, and says whether to go on.
type Pause<'a> = &'a mut dyn FnMut(Duration) -> bool;

/// How one try at an attempt has ended.
enum Tried {
    Connected(Roster, Vec<Option<Channel>>),
    /// Who is missing, and why.
    Missing(String),
    Again,
}

impl ElasticCluster {
    /// `job` is as any process of several would run it.
    #[cfg_attr(not(feature = "checkpoints"), allow(dead_code))]
    pub(crate) fn open(
        address: String,
        secret: Vec<u8>,
        job: &Job,
        objects: Arc<dyn Objects>,
        bytes_sent: Arc<AtomicU64>,
    ) -> Result<Self, Error> {
        let started = unsigned_now();
        let own = Member { started, id: getrandom::u64().unwrap_or_else(|_| fastrand::u64(..)), address };
        let port = Port::open(&own.address, secret, job, Role::Member(own.clone()))?;
        let leases = Leases::new(own.clone(), objects);
        let renewer = leases.clone().start()?;
        let (members, gone) = Default::default();
        Ok(Self {
            port,
            renewer,
            leases,
            own,
            capacity: MAX_PROCESSES.min(KEY_GROUPS as usize / job.settings.workers),
            bytes_sent,
            members,
            gone,
            unreachable: None,
            refused: None,
            has_joined: false,
        })
    }

    /// A way to ask, from any thread, whether this process still holds the lease.
    pub(crate) fn lease_check(&self) -> Arc<dyn Fn() -> bool + Send + Sync> {
        let leases = self.leases.clone();
        Arc::new(move || leases.is_held())
    }

    /// Lets another process coordinate.
    pub(crate) fn resign(&self) {
        self.leases.resign();
        self.renewer.wake();
    }

    /// Notes who has left the attempt. The coordinator calls it before it lets the others go.
    pub(crate) fn note_gone(&mut self, mesh: &Mesh) {
        let gone = self.members.iter().enumerate().filter(|&(process, _)| mesh.is_gone(process));
        self.gone = gone.map(|(_, member)| member.clone()).collect();
    }

    /// Waits until this process has a place in an attempt; `None` if `pause` says to stop. An error ends the run.
    pub(crate) fn connect(&mut self, settings: &Settings, pause: Pause<'_>) -> Result<Option<Place>, Error> {
        self.leases.set_searching(true);
        self.renewer.wake();
        let (mut for_store, mut for_peers) = (Wait::new(), Wait::new());
        loop {
            let tried = match self.leases.current() {
                Ok(lease) => {
                    for_store = Wait::new();
                    self.try_once(lease, pause)?
                }
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    let limit = settings.max_outage.unwrap_or(Duration::MAX);
                    for_store.note(&format!("the lease ({error})"), limit, &self.port.callers)?;
                    Tried::Again
                }
                Err(error) => return Err(error),
            };
            let wait = match tried {
                Tried::Connected(roster, channels) => return self.begin(roster, channels).map(Some),
                Tried::Missing(missing) => {
                    for_peers.note(&missing, settings.peer_timeout, &self.port.callers)?;
                    4 * POLL
                }
                Tried::Again => {
                    for_peers = Wait::new();
                    POLL
                }
            };
            if !pause(wait) {
                return Ok(None);
            }
        }
    }

    fn try_once(&mut self, lease: Lease, pause: Pause<'_>) -> Result<Tried, Error> {
        match &lease.holder {
            Some(holder) if *holder != self.own => self.apply(holder, &lease.members, pause),
            Some(_) if self.leases.is_held() => Ok(self.gather(&lease.members, pause)),
            _ => Ok(Tried::Again),
        }
    }

    fn begin(&mut self, roster: Roster, channels: Vec<Option<Channel>>) -> Result<Place, Error> {
        let process = channels.iter().position(Option::is_none).unwrap_or(0);
        let addresses: Vec<String> = roster.members.iter().map(|member| member.address.clone()).collect();
        let (leases, callers) = (self.leases.clone(), self.port.callers.clone());
        let coordinator = roster.members[0].clone();
        let admits = process == 0 && addresses.len() < self.capacity;
        let watch: Watch = Box::new(move || {
            leases.check(&coordinator)?;
            Ok(admits && callers.waiting().iter().any(|role| matches!(role, Role::Member(_))))
        });
        if process == 0 {
            self.leases.publish(roster.members.clone());
            self.renewer.wake();
        }
        self.leases.set_searching(false);
        *self.port.callers.refusal.lock() = None;
        (self.members, self.has_joined) = (roster.members, true);
        self.gone.clear();
        Ok(Place {
            mesh: Mesh::new(&addresses, channels, self.bytes_sent.clone(), Some(watch))?,
            process,
            addresses,
        })
    }

    /// As coordinator: sends a roster to those who have called, and waits until they have called each other.
    fn gather(&mut self, published: &[Member], pause: Pause<'_>) -> Tried {
        // The lease may lag behind this process's own last attempt.
        let before = if self.members.first() == Some(&self.own) { &self.members } else { published };
        // The first of those before is this process, or has lost the lease.
        let expected = || before.iter().skip(1).filter(|member| !self.gone.contains(member));
        let began = Instant::now();
        let waiting = loop {
            let waiting = self.port.callers.waiting().into_iter().filter_map(|role| match role {
                Role::Member(member) if member != self.own => Some(member),
                _ => None,
            });
            let waiting: Vec<Member> = admit(before, waiting.collect(), self.capacity - 1);
            let is_here =
                |member: &Member| waiting.iter().chain([&self.own]).any(|it| it.address == member.address);
            if expected().all(is_here) || began.elapsed() >= GRACE {
                break waiting;
            }
            if !pause(POLL) {
                return Tried::Again;
            }
        };

        let roster = Roster { id: fastrand::u64(1..), members: arrange(before, &self.own, waiting) };
        let mut channels = vec![None];
        for member in &roster.members[1..] {
            let Some(mut channel) = self.port.callers.take(&Role::Member(member.clone())) else {
                return Tried::Again;
            };
            // A failure shows below.
            let _ = channel.send(&roster);
            channels.push(Some(channel));
        }
        let began = Instant::now();
        let mut unlinked: Vec<usize> = (1..channels.len()).collect();
        loop {
            let mut lost = Vec::new();
            unlinked.retain(|&process| {
                let Some(channel) = &mut channels[process] else { return false };
                let is_idle = channel.readiness() == Readiness::Idle;
                if !is_idle && channel.receive::<()>().is_err() {
                    lost.push(roster.members[process].clone());
                }
                is_idle
            });
            if lost.is_empty() && unlinked.is_empty() && self.leases.is_held() {
                return Tried::Connected(roster, channels);
            }
            if !lost.is_empty() || unlinked.is_empty() || began.elapsed() >= LINKING || !pause(POLL / 5) {
                self.gone.append(&mut lost);
                return Tried::Again;
            }
        }
    }

    /// As any other process: calls the coordinator, and waits for a roster.
    fn apply(&mut self, coordinator: &Member, members: &[Member], pause: Pause<'_>) -> Result<Tried, Error> {
        self.members.clear();
        self.gone.clear();
        if let Some(member) =
            self.unreachable.take().filter(|member| members.contains(member) && member != coordinator)
            && let Err(Failure::Io(cause)) = self.call(&member, Some(NO_ROSTER))
        {
            let missing = format!("the process at {} ({cause})", member.address);
            self.unreachable = Some(member);
            return Ok(Tried::Missing(missing));
        }
        let name = format!("the coordinator at {}", coordinator.address);
        let mut channel = match self.call(coordinator, None) {
            Ok(channel) => channel,
            Err(Failure::Refused(cause)) => {
                // Only a renewal shows that it is the holder who refuses, and not a stranger who now has its address.
                self.refused.take_if(|(id, _)| *id != coordinator.id);
                let (_, since) = *self.refused.get_or_insert((coordinator.id, self.leases.number()));
                if !self.has_joined && self.leases.number() > since && self.leases.check(coordinator).is_ok()
                {
                    return Err(Error::new(ErrorKind::Config, format!("cannot join {name}: {cause}")));
                }
                return Ok(Tried::Missing(format!("{name} ({cause})")));
            }
            Err(Failure::Io(cause)) => {
                if cause.kind() == io::ErrorKind::ConnectionRefused {
                    self.leases.note_vanished(coordinator);
                }
                return Ok(Tried::Missing(format!("{name} ({cause})")));
            }
        };
        let began = Instant::now();
        while channel.readiness() == Readiness::Idle {
            if began.elapsed() >= REDIAL || self.leases.check(coordinator).is_err() || !pause(POLL) {
                return Ok(Tried::Again);
            }
        }
        Ok(channel.receive().map_or(Tried::Again, |roster| self.link(roster, channel, pause)))
    }

    /// Calls the older members of a roster, and waits for the younger.
    fn link(&mut self, roster: Roster, mut coordinator: Channel, pause: Pause<'_>) -> Tried {
        let began = Instant::now();
        let mut channels: Vec<Option<Channel>> = roster.members.iter().map(|_| None).collect();
        let others = || roster.members.iter().enumerate().skip(1);
        for (process, member) in others().filter(|(_, member)| **member < self.own) {
            let cause = match self.call(member, Some(roster.id)) {
                Ok(channel) => {
                    channels[process] = Some(channel);
                    continue;
                }
                Err(Failure::Io(cause)) => cause.to_string(),
                Err(Failure::Refused(cause)) => cause,
            };
            self.unreachable = Some(member.clone());
            return Tried::Missing(format!("the process at {} ({cause})", member.address));
        }
        for (process, member) in others().filter(|(_, member)| **member > self.own) {
            let role = Role::Placed { member: member.clone(), roster: roster.id };
            while channels[process].is_none() {
                channels[process] = self.port.callers.take(&role);
                let is_over = coordinator.readiness() != Readiness::Idle || began.elapsed() >= 2 * LINKING;
                if is_over || channels[process].is_none() && !pause(POLL / 5) {
                    return Tried::Again;
                }
            }
        }
        if coordinator.send(&()).is_err() {
            return Tried::Again;
        }
        channels[0] = Some(coordinator);
        Tried::Connected(roster, channels)
    }

    /// Calls a member of `roster`, or asks it for a place.
    fn call(&self, member: &Member, roster: Option<u64>) -> Result<Channel, Failure> {
        let own = self.own.clone();
        let role = match roster {
            Some(roster) => Role::Placed { member: own, roster },
            None => Role::Member(own),
        };
        match self.port.call(&member.address, &role)? {
            (Role::Member(callee), channel) if callee == *member => Ok(channel),
            _ => {
                Err(io::Error::new(io::ErrorKind::ConnectionRefused, "another process has its address")
                    .into())
            }
        }
    }
}
