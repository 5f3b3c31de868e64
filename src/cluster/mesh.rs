//! The connections of one attempt, and the threads that read them and keep them alive.

use std::any::Any;
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::{AllocatorBuilder, Hooks};

use super::Message;
use super::channel::Channel;
use super::link::{Frame, Link};
use super::timely_stream::{Assembler, TimelyStream};
use crate::threads::{no_thread, thread};
use crate::{Error, ErrorKind};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// How long the peers get to read the last message.
const LINGER: Duration = Duration::from_secs(1);
const WATCH_INTERVAL: Duration = Duration::from_millis(50);

/// Looks at the cluster during an attempt. Says whether others wait to be let in, or gives an error that ends it.
pub(super) type Watch = Box<dyn Fn() -> Result<bool, Error> + Send>;

/// This process's connections to all others, for one attempt. Dropping it ends the attempt everywhere.
pub(crate) struct Mesh {
    /// By process; `None` for this one.
    peers: Vec<Option<Peer>>,
    /// Each message with its sender. An error says that the sender is lost, and is the last from it.
    pub inbox: Receiver<(usize, Result<Message, Error>)>,
    /// Set before an error, or another process's failure, goes to the inbox.
    broken: Arc<AtomicBool>,
    /// The heartbeats and the watch go on until this is dropped.
    running: Option<Sender<()>>,
}

struct Peer {
    link: Arc<Link>,
    for_timely: (Sender<Vec<u8>>, Receiver<Vec<u8>>),
}

impl Mesh {
    /// `addresses` and `channels` are by process.
    pub(super) fn new(
        addresses: &[String],
        channels: Vec<Option<Channel>>,
        bytes_sent: Arc<AtomicU64>,
        watch: Option<Watch>,
    ) -> Result<Self, Error> {
        let (to_inbox, inbox) = crossbeam_channel::unbounded();
        let (running, until_dropped) = crossbeam_channel::bounded(0);
        let mut mesh = Self { peers: Vec::new(), inbox, broken: Arc::default(), running: Some(running) };
        for (process, channel) in channels.into_iter().enumerate() {
            let Some(channel) = channel else {
                mesh.peers.push(None);
                continue;
            };
            let (link, reader) = Link::new(channel, bytes_sent.clone()).map_err(unusable)?;
            let link = Arc::new(link);
            let for_timely = crossbeam_channel::unbounded();
            let mut assembler = Assembler::new(for_timely.0.clone());
            mesh.peers.push(Some(Peer { link: link.clone(), for_timely }));

            let (to_inbox, broken) = (to_inbox.clone(), mesh.broken.clone());
            let name = name(addresses, process);
            let read = move || {
                let cause = link.read(reader, &name, |frame| match frame {
                    Frame::Timely(bytes) => assembler.take(bytes),
                    Frame::Message(message) => {
                        broken.fetch_or(matches!(*message, Message::AttemptFailed(_)), Ordering::SeqCst);
                        let _ = to_inbox.send((process, Ok(*message)));
                    }
                });
                broken.store(true, Ordering::SeqCst);
                let _ = to_inbox.send((
                    process,
                    Err(Error::new(ErrorKind::Unavailable, format!("lost {name}: {cause}"))),
                ));
            };
            thread("link").spawn(read).map_err(no_thread)?;
        }
        if let Some(watch) = watch {
            let (own, links, broken) = (mesh.own(), mesh.links(), mesh.broken.clone());
            let until_dropped = until_dropped.clone();
            let look = move || {
                let mut has_asked = false;
                while until_dropped.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    match watch() {
                        Ok(true) if !std::mem::replace(&mut has_asked, true) => {
                            drop(to_inbox.send((own, Ok(Message::Regroup))));
                        }
                        Ok(_) => {}
                        Err(error) => {
                            broken.store(true, Ordering::SeqCst);
                            let _ = to_inbox.send((own, Err(error)));
                            // The others must not wait while a call to the store keeps the attempt from ending here.
                            return links.iter().for_each(|link| link.close(Shutdown::Both));
                        }
                    }
                }
            };
            thread("watch").spawn(look).map_err(no_thread)?;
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

    /// Whether there is any other process.
    pub(crate) fn has_peers(&self) -> bool {
        self.peers.len() > 1
    }

    /// Whether the attempt has failed for a cause outside of this process's own work.
    pub(crate) fn is_broken(&self) -> bool {
        self.broken.load(Ordering::SeqCst)
    }

    /// Whether a process has been lost, or has said that it leaves.
    pub(super) fn is_gone(&self, process: usize) -> bool {
        self.peers[process]
            .iter()
            .any(|peer| peer.link.has_ended() || peer.link.is_quiet() || peer.link.is_leaving())
    }

    /// A way to tell one process something, from any thread. It does not keep the connection open.
    pub(crate) fn sender(&self, process: usize) -> impl Fn(&Message) + Send + use<> {
        let link = self.peers[process].as_ref().map(|peer| Arc::downgrade(&peer.link)).unwrap_or_default();
        move |message| link.upgrade().iter().for_each(|link| link.send_message(message))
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
        let hooks = Hooks::default();
        let local = ProcessBuilder::new_typed_vector(workers, hooks.refill.clone(), None);
        let (builders, threads) =
            initialize_networking_from_sockets(local, streams, self.own(), workers, hooks)
                .map_err(unusable)?;
        let ending =
            EndOfStreams(self.peers.iter().flatten().map(|peer| peer.for_timely.0.clone()).collect());
        // In this order: the streams end, and then timely's threads are joined.
        Ok((builders.into_iter().map(AllocatorBuilder::Tcp).collect(), Box::new((ending, threads))))
    }

    fn own(&self) -> usize {
        self.peers.iter().position(Option::is_none).unwrap_or(0)
    }

    fn links(&self) -> Vec<Arc<Link>> {
        self.peers.iter().flatten().map(|peer| peer.link.clone()).collect()
    }
}

impl Drop for Mesh {
    fn drop(&mut self) {
        self.running = None;
        // Closing outright could reset a connection before the peer has read what was sent.
        for link in self.links() {
            link.close(if link.is_quiet() { Shutdown::Both } else { Shutdown::Write });
        }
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

pub(super) fn name(addresses: &[String], process: usize) -> String {
    format!("process {process} at {}", addresses[process])
}

fn unusable(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Unavailable, format!("a connection to another process cannot be used: {cause}"))
}
