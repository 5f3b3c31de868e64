//! Which server a map's requests go to.

use std::sync::Arc;

use leister_core::{Error, ErrorKind};
use parking_lot::Mutex;

use crate::pool::{Pool, Replies, Request};
use crate::sentinel;
use crate::settings::Settings;
use crate::term::Term;

/// Finds the primary, and keeps its connections.
pub(crate) struct Router {
    pub settings: Arc<Settings>,
    current: Mutex<Option<Arc<Pool>>>,
}

pub(crate) enum Route {
    /// A writer has a cache and a fence, so it stays with the primary that it was opened on.
    Fixed(Arc<Pool>),
    /// A reader goes to whichever is the primary.
    Following(Arc<Router>),
}

impl Router {
    pub fn new(settings: Settings) -> Arc<Self> {
        Arc::new(Self { settings: settings.into(), current: Mutex::default() })
    }

    pub fn route(self: &Arc<Self>, read_only: bool) -> Result<Route, Error> {
        // If the primary has changed while the store lay idle, this ends its term.
        let known = self.current.lock().clone().filter(|_| self.settings.sentinels.is_some());
        if let Some(pool) = known {
            _ = pool.call(&Request::default());
        }
        Ok(if read_only { Route::Following(self.clone()) } else { Route::Fixed(self.pool()?) })
    }

    fn pool(&self) -> Result<Arc<Pool>, Error> {
        let mut current = self.current.lock();
        if let Some(pool) = current.as_ref().filter(|pool| !pool.has_ended()) {
            return Ok(pool.clone());
        }
        let mut server = self.settings.server.clone();
        let mut term = None;
        if let Some(sentinels) = &self.settings.sentinels {
            let report = sentinel::ask_all(&self.settings, sentinels)?;
            if !report.is_up {
                let message = format!("the primary {} is down, or is being replaced", report.address);
                return Err(Error::new(ErrorKind::Unavailable, message));
            }
            tracing::info!("{}: the primary is {}", self.settings.location(), report.address);
            server = server.set_addr(report.address.clone());
            term = Some(Term::new(report));
        }
        Ok(current.insert(Pool::new(server, self.settings.clone(), term)).clone())
    }
}

impl Route {
    pub fn pool(&self) -> Result<Arc<Pool>, Error> {
        match self {
            Self::Fixed(pool) => Ok(pool.clone()),
            Self::Following(router) => router.pool(),
        }
    }

    /// Sends a request that is safe to repeat.
    pub fn call(&self, request: &Request) -> Result<Replies, Error> {
        self.pool()?.call(request)
    }
}
