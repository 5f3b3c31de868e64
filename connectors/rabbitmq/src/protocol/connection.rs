//! A socket that carries frames, and the login.

use leister_core::Error;
use leister_core::remote::config_error;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, ReadHalf, WriteHalf};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::fields::{Content, Fields, sized};
use crate::broker::{Endpoint, io_failure, outage};

/// A chunk comes in one frame, whatever limit was agreed.
pub(crate) const MAX_FRAME: usize = 1 << 30;
/// Memory for a frame is taken in these steps, as it arrives.
const FRAME_STEP: usize = 16 << 20;
const READ_BUFFER: usize = 64 << 10;

/// Set in the key of a response.
pub(crate) const RESPONSE: u16 = 0x8000;
const METADATA_UPDATE: u16 = 0x10;
const PEER_PROPERTIES: u16 = 0x11;
const SASL_HANDSHAKE: u16 = 0x12;
const SASL_AUTHENTICATE: u16 = 0x13;
const TUNE: u16 = 0x14;
const OPEN: u16 = 0x15;
const CLOSE: u16 = 0x16;

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Socket for S {}

/// With its length, key and version.
pub(crate) struct Frame(pub Vec<u8>);

impl Frame {
    const HEAD: usize = 8;

    pub fn key(&self) -> u16 {
        u16::from_be_bytes([self.0[4], self.0[5]])
    }

    pub fn content(&self) -> Fields<'_> {
        Fields(&self.0[Self::HEAD..])
    }

    /// What a response holds after its code, which must be that of success.
    pub fn answer(&self) -> Result<Fields<'_>, Error> {
        let mut fields = self.content();
        fields.u32()?;
        check(fields.u16()?).map(|()| fields)
    }

    pub fn has_code(&self, code: u16) -> bool {
        self.content().0.get(4..6) == Some(&code.to_be_bytes())
    }
}

/// Turns a response code into an error.
pub(crate) fn check(code: u16) -> Result<(), Error> {
    Err(match code {
        0x01 => return Ok(()),
        0x02 => outage("the stream has been deleted"),
        0x06 => outage("the stream is not available"),
        0x07 => config_error("the broker takes no logins with a password (SASL PLAIN)"),
        0x08 | 0x09 => config_error("the user name or password is wrong"),
        0x0b => config_error("this user may only log in from the broker's own machine"),
        0x0c => config_error("the virtual host does not exist, or the user has no access to it"),
        0x10 => {
            config_error("access is refused; a spout needs the right to read, and a sink to read and write")
        }
        0x11 => outage("the broker refuses, as it does to publishers when it is short of disk space"),
        code => outage(format_args!("the broker answered with code {code}")),
    })
}

pub(crate) struct Input {
    socket: BufReader<ReadHalf<Box<dyn Socket>>>,
    partial: Vec<u8>,
}

impl Input {
    /// The next frame. Nothing is lost if this is cancelled.
    pub async fn read(&mut self) -> Result<Frame, Error> {
        self.fill_to(Frame::HEAD).await?;
        let length = Fields(&self.partial).u32()? as usize;
        if self.partial.starts_with(b"AMQP") {
            return Err(config_error("this is AMQP's port; that of streams is 5552 by default"));
        }
        if !(4..=MAX_FRAME).contains(&length) {
            let problem = format!("the server sent a frame of {length} bytes, and the limit is {MAX_FRAME}");
            return Err(config_error(problem));
        }
        self.fill_to(4 + length).await?;
        let frame = Frame(std::mem::take(&mut self.partial));
        match frame.key() {
            METADATA_UPDATE => Err(outage("the stream has moved or been deleted")),
            CLOSE => {
                let mut fields = frame.content();
                fields.take(6)?;
                Err(outage(format_args!("the broker closed the connection: {}", fields.string()?)))
            }
            _ => Ok(frame),
        }
    }

    /// The next frame with this key. Others are dropped.
    pub async fn wait_for(&mut self, key: u16) -> Result<Frame, Error> {
        loop {
            let frame = self.read().await?;
            if frame.key() == key {
                return Ok(frame);
            }
        }
    }

    async fn fill_to(&mut self, length: usize) -> Result<(), Error> {
        while let missing @ 1.. = length.saturating_sub(self.partial.len()) {
            if self.partial.len() == self.partial.capacity() {
                self.partial.reserve_exact(missing.min(FRAME_STEP));
            }
            let read = (&mut self.socket).take(missing as u64).read_buf(&mut self.partial).await;
            if read.map_err(|error| io_failure(&error))? == 0 {
                return Err(outage("the broker closed the connection"));
            }
        }
        Ok(())
    }
}

pub(crate) struct Output(WriteHalf<Box<dyn Socket>>);

impl Output {
    pub async fn send(&mut self, key: u16, content: &[&[u8]]) -> Result<(), Error> {
        let mut frame = Vec::new();
        sized(&mut frame, |frame| {
            frame.extend([key, 1].map(u16::to_be_bytes).as_flattened());
            content.iter().for_each(|part| frame.extend_from_slice(part));
        });
        self.0.write_all(&frame).await.map_err(|error| io_failure(&error))?;
        self.0.flush().await.map_err(|error| io_failure(&error))
    }

    /// Responses come in order, so the correlation id says nothing.
    pub async fn ask(&mut self, key: u16, content: Content) -> Result<(), Error> {
        self.send(key, &[&1_u32.to_be_bytes(), &content.0]).await
    }
}

pub(crate) struct Connection {
    pub input: Input,
    pub output: Output,
    /// The largest frame that the broker takes.
    pub frame_max: usize,
    /// The host and port by which the cluster knows this node.
    pub advertised: (String, String),
}

impl Connection {
    pub async fn open(endpoint: &Endpoint, host: &str, port: u16) -> Result<Self, Error> {
        let tcp = TcpStream::connect((host, port)).await.map_err(|error| io_failure(&error))?;
        tcp.set_nodelay(true).map_err(|error| io_failure(&error))?;
        let socket: Box<dyn Socket> = match endpoint.tls.clone() {
            None => Box::new(tcp),
            Some(config) => {
                let name = ServerName::try_from(host.to_owned()).map_err(config_error)?;
                let secured = TlsConnector::from(config).connect(name, tcp).await;
                Box::new(secured.map_err(|error| io_failure(&error))?)
            }
        };
        let (input, output) = tokio::io::split(socket);
        let input = Input { socket: BufReader::with_capacity(READ_BUFFER, input), partial: Vec::new() };
        let mut connection = Self { input, output: Output(output), frame_max: 0, advertised: <_>::default() };
        connection.log_in(endpoint).await?;
        Ok(connection)
    }

    pub async fn request(&mut self, key: u16, content: Content) -> Result<Frame, Error> {
        self.output.ask(key, content).await?;
        self.input.wait_for(key | RESPONSE).await
    }

    async fn log_in(&mut self, endpoint: &Endpoint) -> Result<(), Error> {
        let product = Content::default().u32(1).string("product").string("Leister");
        self.request(PEER_PROPERTIES, product).await?.answer()?;
        self.request(SASL_HANDSHAKE, Content::default()).await?.answer()?;
        let login = format!("\0{}\0{}", endpoint.user, endpoint.password);
        let login = Content::default().string("PLAIN").u32(login.len() as u32).raw(login.as_bytes());
        self.request(SASL_AUTHENTICATE, login).await?.answer()?;

        let offered = self.input.wait_for(TUNE).await?.content().u32()?;
        self.frame_max = if offered == 0 { MAX_FRAME } else { MAX_FRAME.min(offered as usize) };
        // No heartbeats: a spout or sink keeps asking about its stream, and times the answer.
        self.output.send(TUNE | RESPONSE, &[&Content::default().u32(offered).u32(0).0]).await?;

        let opened = self.request(OPEN, Content::default().string(&endpoint.vhost)).await?;
        let mut properties = opened.answer()?;
        for _ in 0..properties.u32()? {
            match (properties.string()?, properties.string()?) {
                ("advertised_host", host) => host.clone_into(&mut self.advertised.0),
                ("advertised_port", port) => port.clone_into(&mut self.advertised.1),
                _ => {}
            }
        }
        Ok(())
    }
}
