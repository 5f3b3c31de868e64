//! This process's port, where others call it, and its own calls to them.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use socket2::SockRef;

use super::channel::{Channel, Failure, Readiness};
use super::handshake::{self, Identity, Role};
use crate::compile::Job;
use crate::threads::{no_thread, thread};
use crate::{Error, ErrorKind};

/// How often a process that waits for others looks for them.
pub(super) const POLL: Duration = Duration::from_millis(25);
const CALL_TIMEOUT: Duration = Duration::from_secs(2);
const REMIND_EVERY: Duration = Duration::from_secs(10);
/// The most handshakes at once. Further callers are refused.
const MAX_HANDSHAKES: usize = 256;

/// It is open for as long as the topology runs.
pub(super) struct Port {
    pub callers: Arc<Callers>,
    listener: TcpListener,
    listener_thread: Option<std::thread::JoinHandle<()>>,
}

/// What the port shares with its listener thread.
pub(super) struct Callers {
    secret: Vec<u8>,
    identity: Identity,
    role: Role,
    /// For each role, the latest connection that has passed the handshake.
    waiting: Mutex<Vec<(Role, Channel)>>,
    /// Why the latest caller was refused.
    pub refusal: Mutex<Option<String>>,
    closed: AtomicBool,
}

impl Port {
    /// `address` is the one that others know.
    pub(super) fn open(address: &str, secret: Vec<u8>, job: &Job, role: Role) -> Result<Self, Error> {
        let address = job.settings.listen.as_deref().unwrap_or(address);
        let refuse = |cause: io::Error| {
            Error::new(
                ErrorKind::Config,
                format!("cannot listen for the cluster's other processes on {address}: {cause}"),
            )
        };
        let listener = TcpListener::bind(address).map_err(refuse)?;
        let accepting = listener.try_clone().map_err(refuse)?;
        let callers = Arc::new(Callers {
            secret,
            identity: Identity::of(job).map_err(refuse)?,
            role,
            waiting: Mutex::default(),
            refusal: Mutex::default(),
            closed: AtomicBool::new(false),
        });
        let for_listener = callers.clone();
        let listener_thread =
            thread("listen").spawn(move || for_listener.listen(&accepting)).map_err(no_thread)?;
        Ok(Self { callers, listener, listener_thread: Some(listener_thread) })
    }

    /// Calls in `role`, and gives who has answered. The name is looked up each time, since a process may come back on
    /// another machine.
    pub(super) fn call(&self, address: &str, role: &Role) -> Result<(Role, Channel), Failure> {
        let mut connected = Err(io::Error::other("the name has no address"));
        for address in address.to_socket_addrs()? {
            connected = connected.or_else(|_| TcpStream::connect_timeout(&address, CALL_TIMEOUT));
        }
        let mut channel = Channel::call(connected?, &self.callers.secret, CALL_TIMEOUT)?;
        Ok((handshake::call(&mut channel, &self.callers.identity, role)?, channel))
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.callers.closed.store(true, Ordering::Relaxed);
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
        self.callers.waiting.lock().clear();
    }
}

impl Callers {
    /// Those who have called, and are still connected.
    pub(super) fn waiting(&self) -> Vec<Role> {
        let mut waiting = self.waiting.lock();
        waiting.retain_mut(|(_, channel)| channel.readiness() != Readiness::Closed);
        waiting.iter().map(|(role, _)| role.clone()).collect()
    }

    pub(super) fn take(&self, role: &Role) -> Option<Channel> {
        self.waiting.lock().extract_if(.., |(caller, _)| caller == role).next().map(|(_, channel)| channel)
    }

    fn listen(self: Arc<Self>, listener: &TcpListener) {
        while !self.closed.load(Ordering::Relaxed) {
            let Ok((socket, from)) = listener.accept() else {
                std::thread::sleep(if self.closed.load(Ordering::Relaxed) { Duration::ZERO } else { POLL });
                continue;
            };
            if Arc::strong_count(&self) > MAX_HANDSHAKES {
                continue;
            }
            let callers = self.clone();
            let greet = move || match callers.greet(socket) {
                Ok(()) => {}
                Err(Failure::Refused(cause)) => {
                    // A refused process may call many times a second, so each cause is logged once.
                    if callers.refusal.lock().replace(cause.clone()).as_ref() != Some(&cause) {
                        tracing::warn!("refused a process from {from}: {cause}");
                    }
                }
                Err(Failure::Io(cause)) => tracing::info!("refused a connection from {from}: {cause}"),
            };
            let _ = thread("greet").spawn(greet);
        }
    }

    fn greet(&self, socket: TcpStream) -> Result<(), Failure> {
        let mut channel = Channel::answer(socket, &self.secret, CALL_TIMEOUT)?;
        let role = handshake::answer(&mut channel, &self.identity, &self.role)?;
        let mut waiting = self.waiting.lock();
        waiting.retain_mut(|(earlier, channel)| *earlier != role && channel.readiness() != Readiness::Closed);
        waiting.push((role, channel));
        Ok(())
    }
}

/// A wait for other processes, which is logged now and then.
pub(super) struct Wait {
    pub began: Instant,
    reminded: Option<Instant>,
}

impl Wait {
    pub(super) fn new() -> Self {
        Self { began: Instant::now(), reminded: None }
    }

    /// Gives the error that ends the run, once the wait has lasted for `timeout`.
    pub(super) fn note(&mut self, missing: &str, timeout: Duration, callers: &Callers) -> Result<(), Error> {
        if self.began.elapsed() >= timeout {
            let refusal =
                callers.refusal.lock().as_ref().map(|cause| format!("; a caller was refused: {cause}"));
            return Err(Error::new(
                ErrorKind::Unavailable,
                format!("gave up after waiting {timeout:?} for {missing}{}", refusal.unwrap_or_default()),
            ));
        }
        if self.reminded.map_or(self.began.elapsed() >= 8 * POLL, |last| last.elapsed() >= REMIND_EVERY) {
            tracing::warn!("waiting for {missing}");
            self.reminded = Some(Instant::now());
        }
        Ok(())
    }
}
