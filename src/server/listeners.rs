use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;

use leister_core::remote::config_error;

use super::access::Access;
use super::config::Limits;
use super::context::Context;
use super::{Port, Server, ServerConfig};
use crate::drpc::Service;
use crate::{Client, Error};

/// Connections that may wait to be accepted. With too few, a burst of clients waits a second to retry.
const BACKLOG: i32 = 4096;
const ALLOW: &str = "allow unauthenticated access (--allow-unauthenticated)";

/// Bound ports that do not answer yet.
pub(crate) struct Listeners {
    http: Option<TcpListener>,
    thrift: Option<TcpListener>,
    config: ServerConfig,
    access: Access,
    limits: Limits,
    #[cfg(feature = "tls")]
    tls: Option<tokio_rustls::TlsAcceptor>,
}

impl Listeners {
    /// Checks every setting, and only then binds.
    pub(crate) fn bind(config: &ServerConfig) -> Result<Self, Error> {
        let http = config.http.as_deref().map(|addr| Address::resolve("HTTP", addr)).transpose()?;
        let thrift = config.thrift.as_deref().map(|addr| Address::resolve("Thrift", addr)).transpose()?;
        http.iter().try_for_each(|http| http.check_guarded(config))?;
        if let Some(thrift) = thrift.as_ref().filter(|it| !it.is_loopback() && !config.allow_unauthenticated)
        {
            return Err(thrift.refusal(format_args!(
                "Thrift carries no token, so anyone who reaches it could query; listen on 127.0.0.1, or {ALLOW}"
            )));
        }
        Ok(Self {
            config: config.clone(),
            access: Access::new(config, http.as_ref().is_none_or(Address::is_loopback))?,
            limits: config.limits.checked()?,
            #[cfg(feature = "tls")]
            tls: config.tls.as_ref().map(|(chain, key)| super::tls::acceptor(chain, key)).transpose()?,
            http: http.map(Address::bind).transpose()?,
            thrift: thrift.map(Address::bind).transpose()?,
        })
    }

    pub(crate) fn http_addr(&self) -> Option<SocketAddr> {
        self.http.as_ref()?.local_addr().ok()
    }

    pub(crate) fn thrift_addr(&self) -> Option<SocketAddr> {
        self.thrift.as_ref()?.local_addr().ok()
    }

    /// Starts to answer. With no port, no thread is started and `service` is dropped.
    pub(crate) fn serve(self, service: Arc<dyn Service>, client: Option<&Client>) -> Result<Server, Error> {
        let context = Context::new(service, self.access, self.limits).opted_in(&self.config, client);
        #[cfg(feature = "tls")]
        let context = context.with_tls(self.tls);
        Server::start(self.http, self.thrift, context)
            .map_err(|error| config_error(format_args!("cannot start the server's thread: {error}")))
    }
}

impl ServerConfig {
    /// Binds `HOST:PORT` now, for a protocol that the program serves itself. The rules are those of HTTP: off loopback
    /// it needs a token. Errors call the protocol by this name.
    ///
    /// ```
    /// use leister::server::ServerConfig;
    ///
    /// let port = ServerConfig::new().token("s3cret").bind("Gopher", "127.0.0.1:0")?;
    /// assert!(port.admits(b"s3cret") && !port.admits(b"guess"));
    /// # anyhow::Ok(())
    /// ```
    #[doc(hidden)]
    pub fn bind(&self, protocol: &'static str, addr: &str) -> Result<Port, Error> {
        let address = Address::resolve(protocol, addr)?;
        address.check_guarded(self)?;
        Ok(Port {
            access: Access::new(self, address.is_loopback())?,
            max_connections: self.limits.checked()?.connections,
            #[cfg(feature = "tls")]
            tls: self.tls.as_ref().map(|(chain, key)| super::tls::acceptor(chain, key)).transpose()?,
            listener: address.bind()?,
        })
    }
}

#[cfg(feature = "cli")]
pub(crate) fn is_loopback(address: &str) -> bool {
    Address::resolve("HTTP", address).is_ok_and(|address| address.is_loopback())
}

struct Address<'a> {
    protocol: &'static str,
    given: &'a str,
    resolved: Vec<SocketAddr>,
}

impl<'a> Address<'a> {
    fn resolve(protocol: &'static str, given: &'a str) -> Result<Self, Error> {
        let mut address = Self { protocol, given, resolved: Vec::new() };
        address.resolved.extend(given.to_socket_addrs().map_err(|error| {
            address.refusal(format_args!("{error}; give HOST:PORT, such as 127.0.0.1:3774"))
        })?);
        Ok(address)
    }

    fn is_loopback(&self) -> bool {
        self.resolved.iter().all(|addr| addr.ip().to_canonical().is_loopback())
    }

    fn check_guarded(&self, config: &ServerConfig) -> Result<(), Error> {
        if self.is_loopback() || config.token.is_some() || config.allow_unauthenticated {
            return Ok(());
        }
        Err(self.refusal(format_args!(
            "anyone who reaches it could query; set a token, listen on 127.0.0.1, or {ALLOW}"
        )))
    }

    fn bind(self) -> Result<TcpListener, Error> {
        let bind = || {
            let listener = TcpListener::bind(&*self.resolved)?;
            socket2::SockRef::from(&listener).listen(BACKLOG)?;
            listener.set_nonblocking(true)?;
            io::Result::Ok(listener)
        };
        bind().map_err(|error| match error.kind() {
            io::ErrorKind::AddrInUse => {
                self.refusal("the port is in use; stop the program that has it, or choose another port")
            }
            _ => self.refusal(format_args!("{error}; choose another address")),
        })
    }

    fn refusal(&self, why: impl std::fmt::Display) -> Error {
        config_error(format_args!("cannot serve {} on {:?}: {why}", self.protocol, self.given))
    }
}
