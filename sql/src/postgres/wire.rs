//! A connection's messages. `pgwire`'s own loop would take a gigabyte from anybody, and wait for ever.

use std::io;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use pgwire::messages::{DecodeContext, PgWireBackendMessage, PgWireFrontendMessage, ProtocolVersion};
use pgwire::tokio::TlsAcceptor;
use pgwire::tokio::server::{MaybeTls, negotiate_tls};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::error::{Error, LIMIT, Result};

const MESSAGE_BYTES: usize = 2 << 20;
const BUFFER_BYTES: usize = 64 << 10;
/// For a client to take a buffer's worth.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Wire {
    stream: MaybeTls,
    input: BytesMut,
    output: BytesMut,
    context: DecodeContext,
}

impl Wire {
    /// `None` if the client wants TLS, and there is none.
    pub(super) async fn accept(socket: TcpStream, tls: Option<TlsAcceptor>) -> io::Result<Option<Self>> {
        let Some(framed) = negotiate_tls::<()>(socket, tls).await? else { return Ok(None) };
        let (parts, mut context) = (framed.into_parts(), DecodeContext::new(ProtocolVersion::PROTOCOL3_0));
        context.awaiting_frontend_ssl = false;
        Ok(Some(Self { stream: parts.io, input: parts.read_buf, output: BytesMut::new(), context }))
    }

    pub(super) fn is_encrypted(&self) -> bool {
        matches!(self.stream, MaybeTls::Tls(_))
    }

    /// Sends what is buffered before it waits.
    pub(super) async fn receive(&mut self) -> Result<PgWireFrontendMessage> {
        loop {
            let length = self.input.get(1..5).filter(|_| !self.context.awaiting_frontend_startup);
            if length.is_some_and(|mut length| length.get_u32() as usize > MESSAGE_BYTES) {
                return Err(Error::fatal(
                    LIMIT,
                    format_args!("a message is over {} MiB", MESSAGE_BYTES >> 20),
                ));
            }
            if let Some(message) = PgWireFrontendMessage::decode(&mut self.input, &self.context)? {
                self.context.awaiting_frontend_startup = false;
                return Ok(message);
            }
            self.flush().await?;
            self.read().await?;
        }
    }

    async fn read(&mut self) -> io::Result<()> {
        self.input.reserve(4096);
        match self.stream.read_buf(&mut self.input).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    /// Returns once the client has gone.
    pub(super) async fn closed(&mut self) -> Error {
        while self.input.len() < BUFFER_BYTES {
            if let Err(error) = self.read().await {
                return error.into();
            }
        }
        std::future::pending().await
    }

    pub(super) async fn send(&mut self, message: PgWireBackendMessage) -> Result<()> {
        message.encode(&mut self.output)?;
        if self.output.len() >= BUFFER_BYTES { self.flush().await } else { Ok(()) }
    }

    pub(super) async fn flush(&mut self) -> Result<()> {
        let write = async {
            self.stream.write_all_buf(&mut self.output).await?;
            self.stream.flush().await
        };
        Ok(tokio::time::timeout(WRITE_TIMEOUT, write).await.map_err(io::Error::from)??)
    }
}
