//! Connects a cluster with a fixed list of addresses: each process calls those with a lower index, and waits for all.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use super::channel::{Channel, Failure, Readiness};
use super::handshake::Role;
use super::link::SILENCE;
use super::mesh::{Mesh, name};
use super::port::{POLL, Port, Wait};
use crate::compile::Job;
use crate::config::Membership;
use crate::{Error, ErrorKind};

pub(crate) struct FixedCluster {
    port: Port,
    addresses: Vec<String>,
    own: usize,
    /// Whether all processes have ever been connected. After that, a refusal is blamed on the other side.
    has_joined: bool,
}

impl FixedCluster {
    pub(crate) fn open(membership: Membership, job: &Job) -> Result<Self, Error> {
        let Membership { addresses, secret, .. } = membership;
        let own = job.settings.process;
        let role = Role::Fixed { process: own, processes: addresses.len() };
        Ok(Self { port: Port::open(&addresses[own], secret, job, role)?, addresses, own, has_joined: false })
    }

    pub(crate) fn addresses(&self) -> &[String] {
        &self.addresses
    }

    /// Waits until every process is connected. `pause` waits for a moment, and says whether to go on; if not, the
    /// result is `None`. An error here ends the run.
    pub(crate) fn connect_all(
        &mut self,
        timeout: Duration,
        bytes_sent: Arc<AtomicU64>,
        mut pause: impl FnMut(Duration) -> bool,
    ) -> Result<Option<Mesh>, Error> {
        let mut wait = Wait::new();
        let mut channels: Vec<Option<Channel>> = self.addresses.iter().map(|_| None).collect();
        loop {
            let mut causes = vec![String::new(); channels.len()];
            for (process, slot) in channels.iter_mut().enumerate() {
                if process > self.own {
                    *slot = self.port.callers.take(&self.role(process)).or(slot.take());
                } else if process < self.own && slot.is_none() {
                    match self.call(process) {
                        Ok(channel) => *slot = Some(channel),
                        Err(Failure::Io(cause)) => causes[process] = format!(" ({cause})"),
                        Err(Failure::Refused(cause)) if self.has_joined => {
                            causes[process] = format!(" ({cause})")
                        }
                        Err(Failure::Refused(cause)) => {
                            let message = format!("cannot join {}: {cause}", name(&self.addresses, process));
                            return Err(Error::new(ErrorKind::Config, message));
                        }
                    }
                }
            }

            for slot in &mut channels {
                slot.take_if(|channel| channel.readiness() == Readiness::Closed);
            }
            let missing =
                (0..channels.len()).filter(|&process| process != self.own && channels[process].is_none());
            let missing: Vec<String> =
                missing.map(|process| name(&self.addresses, process) + &causes[process]).collect();
            if missing.is_empty() {
                self.has_joined = true;
                *self.port.callers.refusal.lock() = None;
                return Mesh::new(&self.addresses, channels, bytes_sent, None).map(Some);
            }
            wait.note(&missing.join(" and "), timeout, &self.port.callers)?;
            if !pause(if wait.began.elapsed() < SILENCE { POLL } else { 10 * POLL }) {
                return Ok(None);
            }
        }
    }

    fn role(&self, process: usize) -> Role {
        Role::Fixed { process, processes: self.addresses.len() }
    }

    fn call(&self, callee: usize) -> Result<Channel, Failure> {
        match self.port.call(&self.addresses[callee], &self.role(self.own))? {
            (Role::Fixed { process, .. }, _) if process != callee => {
                Err(Failure::Refused(format!("it is process {process}; check the order of the addresses")))
            }
            (_, channel) => Ok(channel),
        }
    }
}
