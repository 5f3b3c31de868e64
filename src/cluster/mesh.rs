//! The connections of one attempt, and the threads that read them and keep them alive.

use std::any::Any;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::{AllocatorBuilder, Hooks};

use super::Message;
use super::link::{Frame, Link};
use super::timely_stream::{Assembler, TimelyStream};
use crate::config::Membership;
use crate::threads::{no_thread, thread};
use crate::{Error, ErrorKind};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// How long the peers get to read the last message.
const LINGER: Duration = Duration::from_secs(1);

/// This process's connections to all others, for one attempt. Dropping it ends the attempt everywhere.
pub(crate) struct Mesh {
    /// By process; `None` for this one.
    peers: Vec<Option<Peer>>,
    /// Each message with its sender. An error says that the sender is lost, and is the last from it.
    pub inbox: Receiver<(usize, Result<Message, Error>)>,
    /// The heartbeats go on until this is dropped.
    _beating: Sender<()>,
}

struct Peer {
    link: Arc<Link>,
    for_timely: (Sender<Vec<u8>>, Receiver<Vec<u8>>),
}

impl Mesh {
    pub(super) fn new(
        membership: &Membership,
        sockets: Vec<Option<TcpStream>>,
        bytes_sent: Arc<AtomicU64>,
    ) -> Result<Self, Error> {
        let (to_inbox, inbox) = crossbeam_channel::unbounded();
        let (beating, until_dropped) = crossbeam_channel::bounded(0);
        let mut mesh = Self { peers: Vec::new(), inbox, _beating: beating };
        for (process, socket) in sockets.into_iter().enumerate() {
            let link =
                socket.map(|socket| Link::new(socket, bytes_sent.clone())).transpose().map_err(unusable)?;
            mesh.peers.push(
                link.map(|link| Peer { link: Arc::new(link), for_timely: crossbeam_channel::unbounded() }),
            );
            let Some(Some(Peer { link, for_timely })) = mesh.peers.last() else { continue };

            let reader = link.clone();
            let to_inbox = to_inbox.clone();
            let name = membership.name(process);
            let mut assembler = Assembler::new(for_timely.0.clone());
            let read = move || {
                let cause = reader.read(&name, |frame| match frame {
                    Frame::Timely(bytes) => assembler.take(bytes),
                    Frame::Message(message) => drop(to_inbox.send((process, Ok(*message)))),
                });
                let _ = to_inbox.send((
                    process,
                    Err(Error::new(ErrorKind::Unavailable, format!("lost {name}: {cause}"))),
                ));
            };
            thread("link").spawn(read).map_err(no_thread)?;
        }
        let links = mesh.links();
        let beat = move || {
            // The others may have been waiting for this process for some time.
            links.iter().for_each(|link| link.send_heartbeat());
            while until_dropped.recv_timeout(HEARTBEAT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                links.iter().for_each(|link| link.send_heartbeat());
            }
        };
        thread("beat").spawn(beat).map_err(no_thread)?;
        Ok(mesh)
    }

    pub(crate) fn send(&self, process: usize, message: &Message) {
        self.peers[process].iter().for_each(|peer| peer.link.send_message(message));
    }

    /// Whether a message from `process` may still come, or be in the inbox.
    pub(crate) fn may_hear_from(&self, process: usize) -> bool {
        self.peers[process].iter().any(|peer| !peer.link.has_ended()) || !self.inbox.is_empty()
    }

    /// A way to tell every other process something, from any thread.
    pub(crate) fn broadcaster(&self) -> impl Fn(&Message) + Send + use<> {
        let links = self.links();
        move |message| links.iter().for_each(|link| link.send_message(message))
    }

    pub(crate) fn broadcast(&self, message: &Message) {
        self.peers.iter().flatten().for_each(|peer| peer.link.send_message(message));
    }

    /// Timely's side of the connections, and what must be dropped after its workers have ended.
    pub(crate) fn allocators(
        &self,
        workers: usize,
    ) -> Result<(Vec<AllocatorBuilder>, Box<dyn Any + Send>), Error> {
        let stream = |peer: &Peer| TimelyStream::new(peer.link.clone(), peer.for_timely.1.clone());
        let streams = self.peers.iter().map(|peer| peer.as_ref().map(stream)).collect();
        let own = self.peers.iter().position(Option::is_none).unwrap_or(0);
        let hooks = Hooks::default();
        let local = ProcessBuilder::new_typed_vector(workers, hooks.refill.clone(), None);
        let (builders, threads) =
            initialize_networking_from_sockets(local, streams, own, workers, hooks).map_err(unusable)?;
        let ending =
            EndOfStreams(self.peers.iter().flatten().map(|peer| peer.for_timely.0.clone()).collect());
        // In this order: the streams end, and then timely's threads are joined.
        Ok((builders.into_iter().map(AllocatorBuilder::Tcp).collect(), Box::new((ending, threads))))
    }

    fn links(&self) -> Vec<Arc<Link>> {
        self.peers.iter().flatten().map(|peer| peer.link.clone()).collect()
    }
}

impl Drop for Mesh {
    fn drop(&mut self) {
        // Closing outright could reset a connection before the peer has read what was sent.
        self.links().iter().for_each(|link| link.close(Shutdown::Write));
        let end = Instant::now() + LINGER;
        while self.inbox.recv_deadline(end).is_ok() {}
        self.links().iter().for_each(|link| link.close(Shutdown::Both));
    }
}

struct EndOfStreams(Vec<Sender<Vec<u8>>>);

impl Drop for EndOfStreams {
    fn drop(&mut self) {
        self.0.iter().for_each(|stream| drop(stream.send(Vec::new())));
    }
}

fn unusable(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Unavailable, format!("a connection to another process cannot be used: {cause}"))
}
