//! One connection, over TCP, TLS or a Unix socket.
//!
//! The client's own connection takes its TLS provider from a process-wide default, which a library must not
//! set, and drops the code of an error in `SELECT`. So only its encoder and parser are used.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use leister_core::remote::config_error;
use leister_core::tls;
use leister_core::{Error, ErrorKind};
use redis::{Cmd, ConnectionAddr, ConnectionInfo, Parser, RedisResult, Value, cmd};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};

use crate::error::{bad_login, classify};

#[derive(Clone)]
pub(crate) struct Settings {
    pub server: ConnectionInfo,
    pub timeout: Duration,
    pub ca_file: Option<PathBuf>,
}

trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

pub(crate) struct Connection {
    stream: Box<dyn Stream>,
    parser: Parser,
}

impl Connection {
    pub fn open(settings: &Settings) -> Result<Self, Error> {
        let mut connection = Self { stream: open_stream(settings)?, parser: Parser::new() };
        let login = settings.server.redis_settings();
        if let Some(password) = login.password() {
            connection.log_in(login.username(), password).map_err(|error| match classify(&error) {
                outage if outage.kind() == ErrorKind::Unavailable => outage,
                _ => bad_login(),
            })?;
        }
        if login.db() != 0 {
            connection.call(cmd("SELECT").arg(login.db())).map_err(|error| classify(&error))?;
        }
        Ok(connection)
    }

    pub fn send(&mut self, commands: &[u8]) -> RedisResult<()> {
        self.stream.write_all(commands)?;
        Ok(self.stream.flush()?)
    }

    pub fn receive(&mut self) -> RedisResult<Value> {
        self.parser.parse_value(&mut self.stream)?.extract_error()
    }

    fn call(&mut self, command: &Cmd) -> RedisResult<Value> {
        self.send(&command.get_packed_command())?;
        self.receive()
    }

    fn log_in(&mut self, user: Option<&str>, password: &str) -> RedisResult<Value> {
        match self.call(cmd("AUTH").arg(user).arg(password)) {
            // A server before version 6 has no users.
            Err(error) if user.is_some() && error.to_string().contains("wrong number of arguments") => {
                self.log_in(None, password)
            }
            reply => reply,
        }
    }
}

fn open_stream(Settings { server, timeout, ca_file }: &Settings) -> Result<Box<dyn Stream>, Error> {
    let failed = |error: io::Error| classify(&error.into());
    match (server.addr(), ca_file) {
        (ConnectionAddr::TcpTls { insecure: true, .. }, _) => {
            Err(config_error("the certificate is always verified; drop `#insecure`, and see `ca_file`"))
        }
        (ConnectionAddr::TcpTls { host, port, .. }, _) => {
            let roots = match ca_file {
                Some(path) => tls::read_roots(path)?.0,
                None => tls::system_roots(),
            };
            let client = ClientConfig::builder_with_provider(tls::provider())
                .with_safe_default_protocol_versions()
                .map_err(config_error)?
                .with_root_certificates(roots)
                .with_no_client_auth();
            let name = ServerName::try_from(host.clone()).map_err(config_error)?;
            let mut tls = ClientConnection::new(client.into(), name).map_err(config_error)?;
            let mut tcp = open_tcp(host, *port, *timeout).map_err(failed)?;
            while tls.is_handshaking() {
                tls.complete_io(&mut tcp).map_err(failed)?;
            }
            Ok(Box::new(StreamOwned::new(tls, tcp)))
        }
        (_, Some(_)) => Err(config_error("a CA file needs TLS, so the URL must start with rediss://")),
        (ConnectionAddr::Tcp(host, port), _) => {
            Ok(Box::new(open_tcp(host, *port, *timeout).map_err(failed)?))
        }
        #[cfg(unix)]
        (ConnectionAddr::Unix(path), _) => {
            let socket = std::os::unix::net::UnixStream::connect(path).map_err(failed)?;
            socket.set_read_timeout(Some(*timeout)).map_err(failed)?;
            socket.set_write_timeout(Some(*timeout)).map_err(failed)?;
            Ok(Box::new(socket))
        }
        _ => Err(config_error("this system has no such kind of address")),
    }
}

/// Tries each address of the host in turn.
fn open_tcp(host: &str, port: u16, timeout: Duration) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("the host has no address"));
    for address in (host, port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, timeout));
    }
    let socket = outcome?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))?;
    Ok(socket)
}
