//! Logs in on a socket that stays ours, since the client has no replication protocol.
//!
//! The client still finds the server, and does the authentication, so a URL means the same as everywhere.

use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use leister_core::ErrorKind;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, SslNegotiation};
use tokio_postgres::tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::error::Failure;

const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Duplex for S {}

pub(super) type Socket = Box<dyn Duplex>;

/// `config` names one address, and has worked for the client.
pub(super) async fn login(
    mut config: Config,
    tls: MakeRustlsConnect,
    replication: bool,
    timeout: Duration,
) -> Result<Socket, Failure> {
    let (mut socket, binding) = encrypt(dial(&config, timeout).await?, &config, tls).await?;
    let lent = Lent { socket: &mut socket, binding: binding.into(), replication, unsent: Vec::new() };
    // So the client asks for no TLS of its own, and hands the socket straight to `Encrypted`.
    config.ssl_mode(SslMode::Require).ssl_negotiation(SslNegotiation::Direct);
    drop(config.connect_raw(lent, Encrypted).await?);
    Ok(socket)
}

async fn dial(config: &Config, timeout: Duration) -> io::Result<Socket> {
    let port = config.get_ports().first().copied().unwrap_or(5432);
    match (config.get_hostaddrs().first(), config.get_hosts().first()) {
        (Some(&address), _) => {
            let socket = TcpStream::connect((address, port)).await?;
            socket.set_nodelay(true)?;
            // Some commands may take any time, so only this notices a server that is gone.
            let idle = timeout.clamp(Duration::from_secs(1), Duration::from_secs(600));
            SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(idle))?;
            Ok(Box::new(socket))
        }
        #[cfg(unix)]
        (None, Some(Host::Unix(folder))) => {
            Ok(Box::new(tokio::net::UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))).await?))
        }
        _ => Err(io::Error::other("the server has no address")),
    }
}

async fn encrypt(
    mut socket: Socket,
    config: &Config,
    mut tls: MakeRustlsConnect,
) -> Result<(Socket, Option<ChannelBinding>), Failure> {
    let mode = config.get_ssl_mode();
    if mode == SslMode::Disable {
        return Ok((socket, None));
    }
    if config.get_ssl_negotiation() != SslNegotiation::Direct {
        socket.write_all(&SSL_REQUEST).await?;
        match socket.read_u8().await? {
            b'S' => {}
            _ if mode == SslMode::Prefer => return Ok((socket, None)),
            _ => return Err(Failure::new(ErrorKind::Config, "the server does not support TLS")),
        }
    }
    let name = if let Some(Host::Tcp(name)) = config.get_hosts().first() { name.as_str() } else { "" };
    let Ok(connector) = MakeTlsConnect::<Socket>::make_tls_connect(&mut tls, name);
    let stream = connector.connect(socket).await?;
    let binding = stream.channel_binding();
    Ok((Box::new(stream), Some(binding)))
}

/// The socket while the client has it.
struct Lent<'a> {
    socket: &'a mut Socket,
    binding: std::cell::Cell<Option<ChannelBinding>>,
    /// Whether the next message is the first, and must ask for replication.
    replication: bool,
    unsent: Vec<u8>,
}

struct Encrypted;

impl<'a> TlsConnect<Lent<'a>> for Encrypted {
    type Stream = Lent<'a>;
    type Error = io::Error;
    type Future = Ready<io::Result<Lent<'a>>>;

    fn connect(self, stream: Lent<'a>) -> Self::Future {
        ready(Ok(stream))
    }
}

impl TlsStream for Lent<'_> {
    fn channel_binding(&self) -> ChannelBinding {
        self.binding.take().unwrap_or_else(ChannelBinding::none)
    }
}

impl AsyncRead for Lent<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.socket).poll_read(context, into)
    }
}

impl AsyncWrite for Lent<'_> {
    fn poll_write(mut self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.unsent.extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { socket, replication, unsent, .. } = self.get_mut();
        // The first message is its length, a version, pairs of strings, and a zero.
        if *replication && unsent.pop().is_some() {
            *replication = false;
            unsent.extend_from_slice(b"replication\0database\0\0");
            let length = (unsent.len() as u32).to_be_bytes();
            unsent[..4].copy_from_slice(&length);
        }
        while !unsent.is_empty() {
            match std::task::ready!(Pin::new(&mut **socket).poll_write(context, unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                sent => drop(unsent.drain(..sent)),
            }
        }
        Pin::new(&mut **socket).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(context)
    }
}
