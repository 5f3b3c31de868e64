//! TLS to a server or a sentinel.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use leister_core::remote::config_error;
use leister_core::{Error, tls};
use rustls::pki_types::ServerName;
use rustls::{ClientConnection, StreamOwned};

use crate::settings::Settings;

/// Reads the files each time, so a certificate can be renewed under a running job.
pub(crate) fn client(host: &str, settings: &Settings) -> Result<ClientConnection, Error> {
    let builder = tls::builder()?.with_root_certificates(tls::roots(settings.ca_file.as_deref())?);
    let config = match &settings.identity {
        Some((certificate, key)) => builder.with_client_cert_resolver(tls::read_identity(certificate, key)?),
        None => builder.with_no_client_auth(),
    };
    let name = ServerName::try_from(host.to_owned()).map_err(config_error)?;
    ClientConnection::new(config.into(), name).map_err(config_error)
}

pub(crate) struct TlsStream(StreamOwned<ClientConnection, TcpStream>);

impl TlsStream {
    pub fn connect(client: ClientConnection, tcp: TcpStream) -> io::Result<Self> {
        let mut stream = Self(StreamOwned::new(client, tcp));
        while stream.0.conn.is_handshaking() {
            stream.0.conn.complete_io(&mut stream.0.sock).map_err(|error| stream.explain(error))?;
        }
        Ok(stream)
    }

    /// In TLS 1.3 a server refuses a client's certificate after the handshake, and hangs up. A write then fails as
    /// in an outage, with the reason still unread.
    fn explain(&mut self, error: io::Error) -> io::Error {
        let StreamOwned { conn, sock } = &mut self.0;
        if matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset)
            && conn.read_tls(sock).is_ok()
            && let Err(alert) = conn.process_new_packets()
        {
            return io::Error::new(io::ErrorKind::InvalidData, alert);
        }
        error
    }
}

impl Read for TlsStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for TlsStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(|error| self.explain(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().map_err(|error| self.explain(error))
    }
}
