//! One connection, over TCP, TLS or a Unix socket.
//!
//! The client's own connection takes its TLS provider from a process-wide default, which a library must not
//! set, and drops the code of an error in `SELECT`. So only its encoder and parser are used.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use leister_core::remote::config_error;
use leister_core::{Error, ErrorKind};
use redis::{Cmd, ConnectionAddr, ConnectionInfo, Parser, RedisResult, Value, cmd};

use crate::error::{bad_login, classify};
use crate::settings::Settings;
use crate::tls::{self, TlsStream};

trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

/// Any signal, even the end of a child process, can interrupt a read that has a time-out. The parser would give up.
struct Uninterrupted<'a>(&'a mut dyn Stream);

impl Read for Uninterrupted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => return outcome,
            }
        }
    }
}

pub(crate) struct Connection {
    stream: Box<dyn Stream>,
    parser: Parser,
}

impl Connection {
    pub fn open(server: &ConnectionInfo, settings: &Settings) -> Result<Self, Error> {
        let mut connection = Self { stream: open_stream(server.addr(), settings)?, parser: Parser::new() };
        let login = server.redis_settings();
        if let Some(password) = login.password() {
            connection.log_in(login.username(), password).map_err(|error| match classify(&error) {
                other if other.kind() == ErrorKind::Unavailable || error.is_io_error() => other,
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
        self.parser.parse_value(Uninterrupted(&mut *self.stream))?.extract_error()
    }

    pub fn call(&mut self, command: &Cmd) -> RedisResult<Value> {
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

fn open_stream(address: &ConnectionAddr, settings: &Settings) -> Result<Box<dyn Stream>, Error> {
    let failed = |error: io::Error| classify(&error.into());
    let timeout = settings.timeout;
    match address {
        ConnectionAddr::TcpTls { insecure: true, .. } => {
            Err(config_error("the certificate is always verified; drop `#insecure`, and see `ca_file`"))
        }
        ConnectionAddr::TcpTls { host, port, .. } => {
            let client = tls::client(host, settings)?;
            let tcp = open_tcp(host, *port, timeout).map_err(failed)?;
            Ok(Box::new(TlsStream::connect(client, tcp).map_err(failed)?))
        }
        _ if settings.ca_file.is_some() || settings.identity.is_some() => Err(config_error(
            "a certificate file needs TLS, so the URL must start with rediss:// or rediss+sentinel://",
        )),
        ConnectionAddr::Tcp(host, port) => Ok(Box::new(open_tcp(host, *port, timeout).map_err(failed)?)),
        #[cfg(unix)]
        ConnectionAddr::Unix(path) => {
            let socket = std::os::unix::net::UnixStream::connect(path).map_err(failed)?;
            socket.set_read_timeout(Some(timeout)).map_err(failed)?;
            socket.set_write_timeout(Some(timeout)).map_err(failed)?;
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
