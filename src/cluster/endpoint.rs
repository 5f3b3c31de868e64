//! Makes connections: each process calls those with a lower index, and listens for the others.

use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use socket2::SockRef;

use super::Mesh;
use super::handshake::{self, Failure, Identity};
use super::link::{HEARTBEAT, SILENCE, configure};
use crate::compile::Job;
use crate::config::Membership;
use crate::threads::{no_thread, thread};
use crate::{Error, ErrorKind};

const POLL: Duration = Duration::from_millis(25);
const CALL_TIMEOUT: Duration = Duration::from_secs(2);
const REMIND_EVERY: Duration = Duration::from_secs(10);
/// The most handshakes at once. Further callers are refused.
const MAX_HANDSHAKES: usize = 256;

/// This process's port, open for as long as the topology runs.
pub(crate) struct Endpoint {
    connections: Arc<Connections>,
    listener: TcpListener,
    listener_thread: Option<std::thread::JoinHandle<()>>,
    /// Whether all processes have ever been connected. After that, a refusal is blamed on the other side.
    has_joined: bool,
}

/// What the endpoint shares with its listener thread.
struct Connections {
    membership: Membership,
    identity: Identity,
    /// By process, the latest connection that has passed the handshake.
    waiting: Mutex<Vec<Option<TcpStream>>>,
    /// Why the latest caller was refused, since all processes were last connected.
    refusal: Mutex<Option<String>>,
    closed: AtomicBool,
}

impl Endpoint {
    pub(crate) fn open(membership: Membership, job: &Job) -> Result<Self, Error> {
        let address = job.settings.listen.as_ref().unwrap_or(&membership.addresses[job.settings.process]);
        let refuse = |cause: io::Error| {
            Error::new(
                ErrorKind::Config,
                format!("cannot listen for the cluster's other processes on {address}: {cause}"),
            )
        };
        let listener = TcpListener::bind(address).map_err(refuse)?;
        let accepting = listener.try_clone().map_err(refuse)?;
        let identity = Identity::of(job).map_err(refuse)?;
        let waiting = Mutex::new(membership.addresses.iter().map(|_| None).collect());
        let connections = Arc::new(Connections {
            membership,
            identity,
            waiting,
            refusal: Mutex::default(),
            closed: AtomicBool::new(false),
        });
        let for_listener = connections.clone();
        let listener_thread =
            thread("listen").spawn(move || for_listener.listen(&accepting)).map_err(no_thread)?;
        Ok(Self { connections, listener, listener_thread: Some(listener_thread), has_joined: false })
    }

    /// Waits until every process is connected. `pause` waits for a moment, and says whether to go on; if not, the
    /// result is `None`. An error here ends the run.
    pub(crate) fn connect_all(
        &mut self,
        timeout: Duration,
        bytes_sent: Arc<AtomicU64>,
        mut pause: impl FnMut(Duration) -> bool,
    ) -> Result<Option<Mesh>, Error> {
        let connections = &self.connections;
        let began = Instant::now();
        let mut reminded = None::<Instant>;
        let own = connections.identity.process;
        let mut causes = vec![String::new(); connections.membership.addresses.len()];
        loop {
            for (callee, last_cause) in causes.iter_mut().enumerate().take(own) {
                if connections.waiting.lock()[callee].is_some() {
                    continue;
                }
                match connections.call(callee) {
                    Ok(socket) => connections.waiting.lock()[callee] = Some(socket),
                    Err(Failure::Io(cause)) => *last_cause = format!(" ({cause})"),
                    Err(Failure::Refused(cause)) if self.has_joined => *last_cause = format!(" ({cause})"),
                    Err(Failure::Refused(cause)) => {
                        let message = format!("cannot join {}: {cause}", connections.membership.name(callee));
                        return Err(Error::new(ErrorKind::Config, message));
                    }
                }
            }

            let mut waiting = connections.waiting.lock();
            waiting.iter_mut().for_each(|slot| drop(slot.take_if(|socket| !is_alive(socket))));
            let missing = (0..waiting.len()).filter(|&process| process != own && waiting[process].is_none());
            let missing: Vec<String> =
                missing.map(|process| connections.membership.name(process) + &causes[process]).collect();
            if missing.is_empty() {
                self.has_joined = true;
                *connections.refusal.lock() = None;
                let sockets = waiting.iter_mut().map(Option::take).collect();
                return Mesh::new(&connections.membership, sockets, bytes_sent).map(Some);
            }
            drop(waiting);

            let missing = missing.join(" and ");
            if began.elapsed() >= timeout {
                let refusal = connections
                    .refusal
                    .lock()
                    .as_ref()
                    .map(|cause| format!("; a caller was refused: {cause}"));
                return Err(Error::new(
                    ErrorKind::Unavailable,
                    format!("gave up after waiting {timeout:?} for {missing}{}", refusal.unwrap_or_default()),
                ));
            }
            if reminded.map_or(began.elapsed() >= 8 * POLL, |reminded| reminded.elapsed() >= REMIND_EVERY) {
                tracing::warn!("waiting for {missing}");
                reminded = Some(Instant::now());
            }
            if !pause(if began.elapsed() < SILENCE { POLL } else { 10 * POLL }) {
                return Ok(None);
            }
        }
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.connections.closed.store(true, Ordering::Relaxed);
        // On Linux a shutdown ends the wait in `accept`. Elsewhere it takes one more connection.
        let woken = SockRef::from(&self.listener).shutdown(Shutdown::Both).is_ok()
            || self
                .listener
                .local_addr()
                .and_then(|own| TcpStream::connect_timeout(&own, CALL_TIMEOUT))
                .is_ok();
        if let Some(listener_thread) = self.listener_thread.take().filter(|_| woken) {
            let _ = listener_thread.join();
        }
    }
}

impl Connections {
    fn listen(self: Arc<Self>, listener: &TcpListener) {
        while !self.closed.load(Ordering::Relaxed) {
            let Ok((mut socket, from)) = listener.accept() else {
                std::thread::sleep(if self.closed.load(Ordering::Relaxed) { Duration::ZERO } else { POLL });
                continue;
            };
            if Arc::strong_count(&self) > MAX_HANDSHAKES {
                continue;
            }
            let connections = self.clone();
            let greet = move || {
                let greeted = configure(&socket, CALL_TIMEOUT).map_err(Failure::Io);
                match greeted.and_then(|()| {
                    handshake::answer(&mut socket, &connections.membership.secret, &connections.identity)
                }) {
                    Ok(process) => connections.waiting.lock()[process] = Some(socket),
                    Err(Failure::Refused(cause)) => {
                        // A refused process may call many times a second, so each cause is logged once.
                        if connections.refusal.lock().replace(cause.clone()).as_ref() != Some(&cause) {
                            tracing::warn!("refused a process from {from}: {cause}");
                        }
                    }
                    Err(Failure::Io(cause)) => tracing::info!("refused a connection from {from}: {cause}"),
                }
            };
            let _ = thread("greet").spawn(greet);
        }
    }

    /// The name is looked up each time, since a process may come back on another machine.
    fn call(&self, callee: usize) -> Result<TcpStream, Failure> {
        let mut connected = Err(io::Error::other("the name has no address"));
        for address in self.membership.addresses[callee].to_socket_addrs()? {
            connected = connected.or_else(|_| TcpStream::connect_timeout(&address, CALL_TIMEOUT));
        }
        let mut socket = connected?;
        configure(&socket, CALL_TIMEOUT)?;
        handshake::call(&mut socket, &self.membership.secret, &self.identity, callee)?;
        Ok(socket)
    }
}

/// Whether an unused connection is still open. Heartbeats are skipped, since its end may lie behind them.
fn is_alive(mut socket: &TcpStream) -> bool {
    let mut next = [0];
    let _ = socket.set_nonblocking(true);
    let alive = loop {
        match socket.peek(&mut next) {
            Ok(1) if next == [HEARTBEAT] => drop(socket.read_exact(&mut next)),
            Ok(read) => break read > 0,
            Err(error) => break error.kind() == io::ErrorKind::WouldBlock,
        }
    };
    alive && socket.set_nonblocking(false).is_ok()
}
