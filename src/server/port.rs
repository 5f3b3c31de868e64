//! A port for a protocol of the program's own.

use std::fmt;
use std::net::TcpListener;

use super::access::Access;

/// A bound port, with the server's token and certificate. [`ServerConfig::bind`](super::ServerConfig::bind) makes one.
#[doc(hidden)]
pub struct Port {
    pub(super) listener: TcpListener,
    pub(super) access: Access,
    pub(super) max_connections: usize,
    #[cfg(feature = "tls")]
    pub(super) tls: Option<tokio_rustls::TlsAcceptor>,
}

impl Port {
    /// It does not block.
    pub fn listener(&self) -> &TcpListener {
        &self.listener
    }

    /// Whether a client must give the token.
    pub fn needs_token(&self) -> bool {
        !self.admits(&[])
    }

    /// Whether this is the token, or there is none. The time that it takes tells nothing of the token's characters.
    pub fn admits(&self, given: &[u8]) -> bool {
        self.access.admits(given)
    }

    /// The server's limit on open connections.
    pub fn max_connections(&self) -> usize {
        self.max_connections
    }

    /// If the server has a certificate, what a connection must go through. `protocol` is the name for ALPN.
    #[cfg(feature = "tls")]
    pub fn tls(&self, protocol: &str) -> Option<tokio_rustls::TlsAcceptor> {
        let mut config = tokio_rustls::rustls::ServerConfig::clone(self.tls.as_ref()?.config());
        config.alpn_protocols = vec![protocol.into()];
        Some(std::sync::Arc::new(config).into())
    }
}

impl fmt::Debug for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Port").field(&self.listener).finish()
    }
}
