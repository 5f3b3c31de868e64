//! Once a connection is encrypted, its two processes check that they run the same job.

use std::io;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::channel::{Channel, Failure};
use super::roster::Member;
use crate::compile::Job;

/// What must be the same in every process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Identity {
    version: String,
    topology: String,
    shape: u64,
    workers: usize,
    /// Where tuples travel as raw memory, a hash of the program and of which types do.
    binary: Option<u64>,
}

/// Who a process is to another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Role {
    /// It has an index in a list of addresses.
    Fixed { process: usize, processes: usize },
    /// It has joined. As a caller, it asks the coordinator for a place.
    Member(Member),
    /// It has a place in this roster, and calls another process of it.
    Placed { member: Member, roster: u64 },
}

impl Role {
    fn name(&self) -> String {
        match self {
            Self::Fixed { process, .. } => format!("process {process}"),
            Self::Member(member) | Self::Placed { member, .. } => {
                format!("the process at {}", member.address)
            }
        }
    }
}

impl Identity {
    pub(super) fn of(job: &Job) -> io::Result<Self> {
        let plan = &job.plan;
        let settings = &job.settings;
        let nodes = plan
            .nodes
            .iter()
            .map(|node| format!("{:?}", (node.verb, &node.name, &node.inputs, node.hosts, &node.parameters)));
        let states = job.stored.iter().map(|state| format!("{:?} {:?}", state.map, state.replay));
        let shape = xxh3_64(nodes.chain(states).collect::<String>().as_bytes());
        let mut raw_types: Vec<_> = plan.wire_codecs.keys().map(|id| format!("{id:?}")).collect();
        raw_types.sort();
        let program =
            (!plan.wire_codecs.is_empty()).then(|| std::fs::read(std::env::current_exe()?)).transpose()?;
        Ok(Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            topology: plan.name.clone(),
            shape,
            workers: settings.workers,
            binary: program.map(|program| xxh3_64(&program) ^ xxh3_64(raw_types.concat().as_bytes())),
        })
    }

    /// Why a caller cannot join this process.
    fn objection(&self, role: &Role, (caller, its_role): &(Self, Role)) -> Option<String> {
        let differ = |what: &str, ours: &dyn ToString, theirs: &dyn ToString| {
            let (ours, theirs) = (ours.to_string(), theirs.to_string());
            (ours != theirs)
                .then(|| format!("{what} is {ours} in {} and {theirs} in {}", role.name(), its_role.name()))
        };
        let count = |role: &Role| match role {
            Role::Fixed { processes, .. } => processes.to_string(),
            _ => "open".to_owned(),
        };
        differ("the version of Leister", &self.version, &caller.version)
            .or_else(|| differ("the topology", &self.topology, &caller.topology))
            .or_else(|| differ("the number of processes", &count(role), &count(its_role)))
            .or_else(|| differ("the number of workers", &self.workers, &caller.workers))
            .or_else(|| differ("the hash of the topology's graph", &self.shape, &caller.shape))
            .or_else(|| {
                differ(
                    "the hash of the binary and its abomonated types",
                    &self.binary.unwrap_or(0),
                    &caller.binary.unwrap_or(0),
                )
            })
            .or_else(|| match (role, its_role) {
                (&Role::Fixed { process, processes }, Role::Fixed { process: calling, .. })
                    if !(process + 1..processes).contains(calling) =>
                {
                    Some(format!("process {calling} called process {process}; check the addresses"))
                }
                _ => None,
            })
    }
}

/// The side that connected. Gives who has answered.
pub(super) fn call(channel: &mut Channel, identity: &Identity, role: &Role) -> Result<Role, Failure> {
    channel.send(&(identity, role))?;
    channel.receive::<Result<Role, String>>()?.map_err(Failure::Refused)
}

/// The side that listened. Gives who has called.
pub(super) fn answer(channel: &mut Channel, identity: &Identity, role: &Role) -> Result<Role, Failure> {
    let caller: (Identity, Role) = channel.receive()?;
    let verdict = identity.objection(role, &caller).map_or(Ok(role), Err);
    channel.send(&verdict)?;
    verdict.map(|_| caller.1).map_err(Failure::Refused)
}
