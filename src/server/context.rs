use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hyper::StatusCode;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::access::Access;
use super::config::{Limits, OwnFunction, ServerConfig};
use super::events::Events;
use super::failure::Failure;
use crate::drpc::Service;
use crate::{Answer, Client};

/// Requests up to this size are bounded by the number of connections alone.
const SMALL_REQUEST_BYTES: usize = 64 << 10;
const MAX_LARGE_REQUESTS: usize = 64;
const MAX_INSPECTIONS: usize = 4;

/// What all connections share.
pub(super) struct Context {
    pub service: Arc<dyn Service>,
    /// Random, so that the dashboard notices a restart however quick it is.
    pub run: u32,
    pub access: Access,
    pub limits: Limits,
    #[cfg(feature = "tls")]
    pub tls: Option<tokio_rustls::TlsAcceptor>,
    pub connections: Arc<Semaphore>,
    pub turned_away: AtomicU64,
    /// The job, if it takes orders.
    pub controlled: Option<Client>,
    /// The job, if it may be inspected.
    pub inspected: Option<Client>,
    pub inspections: Arc<Semaphore>,
    pub events: Option<Events>,
    own_functions: Vec<OwnFunction>,
    large_requests: Semaphore,
    /// Idle connections queue here, and the one that gets a permit closes.
    evictions: Semaphore,
}

impl Context {
    pub fn new(service: Arc<dyn Service>, access: Access, limits: Limits) -> Self {
        Self {
            service,
            run: fastrand::u32(..),
            access,
            limits,
            #[cfg(feature = "tls")]
            tls: None,
            connections: Arc::new(Semaphore::new(limits.connections)),
            turned_away: AtomicU64::new(0),
            controlled: None,
            inspected: None,
            inspections: Arc::new(Semaphore::new(MAX_INSPECTIONS)),
            events: None,
            own_functions: Vec::new(),
            large_requests: Semaphore::new(MAX_LARGE_REQUESTS),
            evictions: Semaphore::new(0),
        }
    }

    /// Opens the routes that `config` allows beyond queries.
    pub fn opted_in(mut self, config: &ServerConfig, client: Option<&Client>) -> Self {
        let client_if = |allowed| client.filter(|_| allowed).cloned();
        self.controlled = client_if(config.allow_control);
        self.inspected = client_if(config.allow_inspect);
        self.events = client_if(config.allow_events).map(|client| Events::new(client, self.limits));
        self.own_functions.clone_from(&config.functions);
        self
    }

    #[cfg(feature = "tls")]
    pub fn with_tls(self, tls: Option<tokio_rustls::TlsAcceptor>) -> Self {
        Self { tls, ..self }
    }

    pub async fn execute(&self, function: &str, args: Vec<u8>) -> Result<Answer<String>, Failure> {
        if args.len() > self.limits.argument_bytes {
            return Err(Failure::too_large("argument", self.limits.argument_bytes));
        }
        let args = String::from_utf8(args).map_err(|error| {
            Failure::bad_query(StatusCode::BAD_REQUEST, format_args!("the argument is not UTF-8: {error}"))
        })?;
        Ok(match self.own_functions.iter().find(|own| own.name == function) {
            Some(own) => (own.answer)(args).await?,
            None => self.service.execute(function, args).await?,
        })
    }

    pub fn functions(&self) -> Vec<String> {
        let own = self.own_functions.iter().map(|own| own.name.clone());
        self.service.functions().into_iter().chain(own).collect()
    }

    /// Leave to hold a request of this size, so that memory is not the connections times the size limit.
    pub fn room_for(&self, bytes: usize) -> Result<Option<SemaphorePermit<'_>>, Failure> {
        let permit = (bytes > SMALL_REQUEST_BYTES).then(|| self.large_requests.try_acquire()).transpose();
        permit.map_err(|_| Failure::overloaded("too many large requests are under way; try again later"))
    }

    /// Returns when a new connection needs the caller's place. The first to wait is the first to go.
    pub async fn evicted(&self) {
        if let Ok(eviction) = self.evictions.acquire().await {
            eviction.forget();
        }
    }

    /// Tells an idle connection to close. Returns whether there was one.
    pub fn evict(&self) -> bool {
        self.evictions.add_permits(1);
        self.evictions.forget_permits(1) == 0
    }

    pub fn too_many_connections(&self) -> Failure {
        let limit = self.limits.connections;
        Failure::overloaded(format_args!("the limit of {limit} connections is reached; try again later"))
    }

    /// The topology's figures and the server's own, for Prometheus.
    pub fn to_prometheus(&self) -> String {
        let open = self.limits.connections - self.connections.available_permits();
        self.service.metrics().to_prometheus_with(&[
            ("connections", "Open client connections.", open as u64),
            (
                "connections_refused_total",
                "Connections that came past the limit.",
                self.turned_away.load(Ordering::Relaxed),
            ),
        ])
    }
}
