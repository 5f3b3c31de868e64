//! Accepts connections, and admits those that may read.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use leister::Client;
use leister::server::Port;
use parking_lot::Mutex;
use pgwire::messages::startup::{
    Authentication, BackendKeyData, NegotiateProtocolVersion, SecretKey, Startup,
};
use pgwire::messages::{PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};
use pgwire::tokio::TlsAcceptor;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::error::{Error, NOT_ADMITTED, PROTOCOL, Result, TOO_MANY_CONNECTIONS, WRONG_PASSWORD};
use super::session::Session;
use super::wire::Wire;
use crate::read::Service;

const CONNECTIONS: usize = 200;
/// From connecting to being admitted.
const START_TIMEOUT: Duration = Duration::from_secs(10);

struct Server {
    port: Port,
    tls: Option<TlsAcceptor>,
    service: Service,
    client: Client,
    limit: usize,
    places: Arc<Semaphore>,
    /// By the random key with which a client cancels its session's query.
    sessions: Mutex<HashMap<(i32, i32), Arc<Notify>>>,
}

/// Answers on the service's threads, for as long as they run.
pub(crate) fn serve(port: Port, service: &Service, client: Client) -> io::Result<()> {
    let _threads = service.threads.enter();
    let listener = TcpListener::from_std(port.listener().try_clone()?)?;
    // The server's own limit is half of the open files, and a commit needs some too.
    let limit = CONNECTIONS.min(port.max_connections().div_ceil(4));
    let server = Arc::new(Server {
        tls: port.tls("postgresql"),
        port,
        service: service.clone(),
        client,
        limit,
        places: Arc::new(Semaphore::new(limit)),
        sessions: Mutex::default(),
    });
    service.threads.spawn(async move {
        // The further ones are for being turned away, and for cancelling.
        let sockets = Arc::new(Semaphore::new(limit + limit.div_ceil(4)));
        while let Ok(permit) = sockets.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((socket, _)) => drop(tokio::spawn(server.clone().connection(socket, permit))),
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    });
    Ok(())
}

impl Server {
    async fn connection(self: Arc<Self>, socket: TcpStream, _permit: OwnedSemaphorePermit) {
        let deadline = Instant::now() + START_TIMEOUT;
        let Ok(Ok(Some(mut wire))) = timeout_at(deadline, Wire::accept(socket, self.tls.clone())).await
        else {
            return;
        };
        let ended = match timeout_at(deadline, self.admit(&mut wire)).await {
            Ok(Ok(Some(startup))) => self.session(&mut wire, &startup).await,
            Ok(Ok(None)) | Err(_) => return,
            Ok(Err(error)) => Err(error),
        };
        if let Err(error) = ended
            && wire.send(error.message()).await.is_ok()
        {
            let _ = wire.flush().await;
        }
    }

    /// `None` if the client has only come to cancel a query.
    async fn admit(&self, wire: &mut Wire) -> Result<Option<Startup>> {
        let startup = match wire.receive().await? {
            Frontend::Startup(startup) if startup.protocol_number_major == 3 => startup,
            Frontend::CancelRequest(cancel) => {
                let key = cancel.secret_key.as_i32().map(|secret| (cancel.pid, secret));
                if let Some(session) = key.and_then(|key| self.sessions.lock().get(&key).cloned()) {
                    session.notify_waiters();
                }
                return Ok(None);
            }
            _ => return Err(Error::fatal(PROTOCOL, "this server speaks version 3 of PostgreSQL's protocol")),
        };
        if self.tls.is_some() && !wire.is_encrypted() {
            return Err(Error::fatal(
                NOT_ADMITTED,
                "this server needs TLS; connect with sslmode=verify-full",
            ));
        }
        let unknown =
            Vec::from_iter(startup.parameters.keys().filter(|name| name.starts_with("_pq_.")).cloned());
        if startup.protocol_number_minor > 0 || !unknown.is_empty() {
            let newest = NegotiateProtocolVersion::new(Startup::PROTOCOL_VERSION_3_0, unknown);
            wire.send(Backend::NegotiateProtocolVersion(newest)).await?;
        }
        if self.port.needs_token() {
            wire.send(Backend::Authentication(Authentication::CleartextPassword)).await?;
            let Frontend::PasswordMessageFamily(given) = wire.receive().await? else {
                return Err(Error::fatal(PROTOCOL, "expected a password"));
            };
            if !self.port.admits(given.into_password()?.password.trim().as_bytes()) {
                return Err(Error::fatal(WRONG_PASSWORD, "the password is not the job's token"));
            }
        }
        Ok(Some(startup))
    }

    async fn session(&self, wire: &mut Wire, startup: &Startup) -> Result<()> {
        let _place = self.places.try_acquire().map_err(|_| {
            Error::fatal(
                TOO_MANY_CONNECTIONS,
                format_args!("the limit of {} connections is reached", self.limit),
            )
        })?;
        let random = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
        let (key, cancelled) = (((random >> 33) as i32, random as i32), Arc::new(Notify::new()));
        wire.send(Backend::Authentication(Authentication::Ok)).await?;
        wire.send(Backend::BackendKeyData(BackendKeyData::new(key.0, SecretKey::I32(key.1)))).await?;
        self.sessions.lock().insert(key, cancelled.clone());
        let ended = Session::new(wire, &self.service, &self.client, &cancelled, startup).run().await;
        self.sessions.lock().remove(&key);
        ended
    }
}
