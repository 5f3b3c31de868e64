//! Two processes prove that they know the secret, without sending it, and that they run the same job.
//!
//! Each sends a nonce. The caller then sends who it is, with an HMAC-SHA256 over that and both nonces; the answer is
//! signed alike. So a stranger learns nothing of the job, and no recording can be played again.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use hmac::{Hmac, KeyInit, Mac};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use xxhash_rust::xxh3::xxh3_64;

use crate::compile::Job;

const MAGIC: [u8; 8] = *b"leister\x01";
const MAX_BYTES: usize = 4096;

/// What must be the same in every process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Identity {
    pub process: usize,
    version: String,
    topology: String,
    shape: u64,
    processes: usize,
    workers: usize,
    /// Where tuples travel as raw memory, a hash of the program and of which types do.
    binary: Option<u64>,
}

pub(super) enum Failure {
    /// The connection broke, or the other end is no Leister process.
    Io(io::Error),
    Refused(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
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
            process: settings.process,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            topology: plan.name.clone(),
            shape,
            processes: settings.processes,
            workers: settings.workers,
            binary: program.map(|program| xxh3_64(&program) ^ xxh3_64(raw_types.concat().as_bytes())),
        })
    }

    /// Why `caller` cannot join this process.
    fn objection(&self, caller: &Self) -> Option<String> {
        let differ = |what: &str, ours: &dyn ToString, theirs: &dyn ToString| {
            let ours = ours.to_string();
            let theirs = theirs.to_string();
            (ours != theirs).then(|| {
                format!(
                    "{what} is {ours} in process {} and {theirs} in process {}",
                    self.process, caller.process
                )
            })
        };
        differ("the version of Leister", &self.version, &caller.version)
            .or_else(|| differ("the topology", &self.topology, &caller.topology))
            .or_else(|| differ("the number of processes", &self.processes, &caller.processes))
            .or_else(|| differ("the number of workers", &self.workers, &caller.workers))
            .or_else(|| differ("the hash of the topology's graph", &self.shape, &caller.shape))
            .or_else(|| {
                differ(
                    "the hash of the binary and its abomonated types",
                    &self.binary.unwrap_or(0),
                    &caller.binary.unwrap_or(0),
                )
            })
            .or_else(|| {
                let misplaced = !(self.process + 1..self.processes).contains(&caller.process);
                misplaced.then(|| {
                    format!("process {} called process {}; check the addresses", caller.process, self.process)
                })
            })
    }
}

/// The side that connected, to process `callee`.
pub(super) fn call(
    socket: &mut TcpStream,
    secret: &[u8],
    identity: &Identity,
    callee: usize,
) -> Result<(), Failure> {
    let session = Session::open(socket, secret, true)?;
    session.send(socket, b"call", identity)?;
    match session.receive::<Result<usize, String>>(socket, b"answer")? {
        Some(Ok(process)) if process == callee => Ok(()),
        Some(Ok(process)) => {
            Err(Failure::Refused(format!("it is process {process}; check the order of the addresses")))
        }
        Some(Err(objection)) => Err(Failure::Refused(objection)),
        None => Err(Failure::Refused("it has another secret".to_owned())),
    }
}

/// The side that listened. Returns the caller's process.
pub(super) fn answer(socket: &mut TcpStream, secret: &[u8], identity: &Identity) -> Result<usize, Failure> {
    let session = Session::open(socket, secret, false)?;
    let Some(caller) = session.receive::<Identity>(socket, b"call")? else {
        // An empty, unsigned answer: a signed one would let a stranger guess at the secret.
        socket.write_all(&[0; 2 + 32])?;
        return Err(Failure::Refused("it has another secret".to_owned()));
    };
    let verdict = identity.objection(&caller).map_or(Ok(identity.process), Err);
    session.send(socket, b"answer", &verdict)?;
    verdict.map(|_| caller.process).map_err(Failure::Refused)
}

/// A keyed hash that has taken in both nonces.
struct Session(Hmac<Sha256>);

impl Session {
    fn open(socket: &mut TcpStream, secret: &[u8], is_caller: bool) -> io::Result<Self> {
        let mut ours = [0; 32];
        let mut theirs = [0; 32];
        let mut magic = [0; MAGIC.len()];
        getrandom::fill(&mut ours).map_err(|cause| io::Error::other(cause.to_string()))?;
        socket.write_all(&[&MAGIC[..], &ours].concat())?;
        socket.read_exact(&mut magic)?;
        if magic != MAGIC {
            return Err(io::Error::other("it does not speak Leister's cluster protocol"));
        }
        socket.read_exact(&mut theirs)?;
        // TCP connects a caller to itself if it is given the very port that it calls, and nobody listens there.
        if theirs == ours {
            return Err(io::Error::other("the connection leads back to its start"));
        }
        let mac = Hmac::new_from_slice(secret).map_err(|cause| io::Error::other(cause.to_string()))?;
        let (first, second) = if is_caller { (ours, theirs) } else { (theirs, ours) };
        Ok(Self(Hmac::<Sha256>::chain_update(mac, first).chain_update(second)))
    }

    fn send(&self, socket: &mut TcpStream, purpose: &[u8], message: &impl Serialize) -> io::Result<()> {
        let json = serde_json::to_vec(message)?;
        let signature = self.0.clone().chain_update(purpose).chain_update(&json).finalize().into_bytes();
        socket.write_all(&[&(json.len() as u16).to_be_bytes()[..], &json, &signature].concat())
    }

    /// `None` if the signature is wrong.
    fn receive<T: DeserializeOwned>(&self, socket: &mut TcpStream, purpose: &[u8]) -> io::Result<Option<T>> {
        let mut length = [0; 2];
        let mut signature = [0; 32];
        socket.read_exact(&mut length)?;
        let length = usize::from(u16::from_be_bytes(length));
        if length > MAX_BYTES {
            return Err(io::Error::other("its greeting is too long"));
        }
        let mut json = vec![0; length];
        socket.read_exact(&mut json)?;
        socket.read_exact(&mut signature)?;
        let signed =
            self.0.clone().chain_update(purpose).chain_update(&json).verify_slice(&signature).is_ok();
        Ok(signed.then(|| serde_json::from_slice(&json)).transpose()?)
    }
}
