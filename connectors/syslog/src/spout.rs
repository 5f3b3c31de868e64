//! The spout and its builders.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use leister_core::spout::{Batch, Committed, LagGauge, Next, Open, Positions, Spout};
use leister_core::time::TimeFormat;
use leister_core::{Error, ErrorKind, Guarantee, Text};
use leister_formats::Format;

use crate::decode::{Decoder, Received};
use crate::monitor::{Backlog, SocketMonitor};
use crate::options::{Options, Protocol};
use crate::session::Session;
use crate::syslog::{self, SyslogMessage};

/// Listens for syslog or for lines, over TCP and UDP, and emits each as a [`Received<T>`].
///
/// It syncs what arrives to a *spool*, a folder of its own, and is transactional from there on. What had not reached
/// the spool is lost in a crash, unless its sender waits to be [acknowledged](Self::acknowledge) and sends it again.
/// In a cluster, process 0 listens.
///
/// ```
/// # use leister_syslog::SocketSpout;
/// let logs = SocketSpout::syslog("data/spool").tcp(5514).udp(5514).zone("Europe/Berlin");
/// ```
pub struct SocketSpout<T> {
    options: Options,
    /// A mistake is reported when the topology starts.
    decoder: Result<Arc<Decoder<T>>, Error>,
    monitor: SocketMonitor,
    session: Option<Session>,
    /// Why there is no session, although this process is to have one.
    outage: Option<Error>,
}

impl SocketSpout<SyslogMessage> {
    /// Messages of RFC 3164 and RFC 5424. Over TCP, each ends with its line or starts with its length.
    pub fn syslog(spool: impl Into<PathBuf>) -> Self {
        Self::with_decoder(Protocol::Syslog, spool.into(), Ok(Decoder::Text(syslog::parse, None)))
    }

    /// The zone of times that have no offset, as in RFC 3164: an IANA name, or an offset such as `+05:30`. The default
    /// is UTC.
    #[must_use]
    pub fn zone(mut self, name: &str) -> Self {
        let zone = TimeFormat::iso().zone(name);
        self.decoder = zone.check().map(|()| Arc::new(Decoder::Text(syslog::parse, Some(zone))));
        self
    }
}

impl SocketSpout<Text> {
    /// Lines of UTF-8, without their line ends.
    pub fn lines(spool: impl Into<PathBuf>) -> Self {
        Self::with_decoder(
            Protocol::Lines,
            spool.into(),
            Ok(Decoder::Text(|line, _, _| Ok(line.into()), None)),
        )
    }
}

impl<T> SocketSpout<T> {
    /// Lines that each hold one record: a JSON value, or a row of CSV with no header.
    pub fn new(spool: impl Into<PathBuf>, format: Format<T>) -> Self {
        Self::with_decoder(Protocol::Lines, spool.into(), Decoder::of_format(&format))
    }

    fn with_decoder(protocol: Protocol, spool: PathBuf, decoder: Result<Decoder<T>, Error>) -> Self {
        let options = Options::new(protocol, spool);
        Self {
            options,
            decoder: decoder.map(Arc::new),
            monitor: SocketMonitor::new(),
            session: None,
            outage: None,
        }
    }

    /// Listens for TCP on this port. With 0 the system picks one, which the [`monitor`](Self::monitor) tells.
    #[must_use]
    pub fn tcp(mut self, port: u16) -> Self {
        self.options.tcp = Some(port);
        self
    }

    /// Listens for UDP on this port, which may be 0 too.
    #[must_use]
    pub fn udp(mut self, port: u16) -> Self {
        self.options.udp = Some(port);
        self
    }

    /// The name or IP address to listen on. The default is `127.0.0.1`. Whoever can reach it can send.
    #[must_use]
    pub fn host(mut self, host: impl Into<String>) -> Self {
        self.options.host = host.into();
        self
    }

    /// Answers each message over TCP with the line `OK`, once it is synced to the spool. Senders must read these.
    #[must_use]
    pub fn acknowledge(mut self) -> Self {
        self.options.acknowledges = true;
        self
    }

    /// Rejects a longer message, in parts of about this size. The default is 1 MiB, and the most 16 MiB.
    #[must_use]
    pub fn max_message_bytes(mut self, bytes: usize) -> Self {
        self.options.max_message_bytes = bytes;
        self
    }

    /// Resets a new connection while so many are open. The default is 512.
    #[must_use]
    pub fn max_connections(mut self, connections: usize) -> Self {
        self.options.max_connections = connections;
        self
    }

    /// While the spool is this large, connections are not read and datagrams are dropped. The default is 1 GiB.
    #[must_use]
    pub fn max_spool_bytes(mut self, bytes: u64) -> Self {
        self.options.max_spool_bytes = bytes;
        self
    }

    /// Closes a connection that sends no whole message for this long, or takes no acknowledgement. By default it stays
    /// open for as long as its sender's machine answers.
    #[must_use]
    pub fn idle_timeout(mut self, time: Duration) -> Self {
        self.options.idle_timeout = time;
        self
    }

    /// Goes on with a warning if the spool is lost, damaged or does not fit the batch log. By default the job stops.
    #[must_use]
    pub fn skip_lost_messages(mut self) -> Self {
        self.options.skips_lost = true;
        self
    }

    /// Opens no port, reads what the spool holds, and ends.
    #[must_use]
    pub fn bounded(mut self) -> Self {
        self.options.is_bounded = true;
        self
    }

    /// Take it before the spout goes to its topology.
    pub fn monitor(&self) -> SocketMonitor {
        self.monitor.clone()
    }
}

impl<T: Send + 'static> Spout for SocketSpout<T> {
    type Item = Received<T>;

    fn guarantee(&self) -> Guarantee {
        Guarantee::Transactional
    }

    fn lag_gauge(&self) -> Option<Box<dyn LagGauge>> {
        Some(Box::new(Backlog(self.monitor())))
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        self.options.check()?;
        self.decoder.as_ref().map_err(Error::clone)?;
        self.outage = None;
        match &mut self.session {
            _ if context.process != 0 => {
                self.session = None;
                let mut figures = self.monitor.figures();
                figures.read = figures.synced;
            }
            Some(session) => session.rewind(context)?,
            None => match Session::start(&self.options, &self.monitor, context).map_err(Error::from) {
                // The last coordinator lets the spool go only once this attempt has begun.
                Err(error) if error.kind() == ErrorKind::Unavailable && context.processes > 1 => {
                    self.outage = Some(error)
                }
                session => self.session = Some(session?),
            },
        }
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<Received<T>>) -> anyhow::Result<Next> {
        self.outage.clone().map_or(Ok(()), Err)?;
        let (Some(session), Ok(decoder)) = (&mut self.session, &self.decoder) else { return Ok(Next::Done) };
        session.next_batch(decoder, batch)
    }

    fn repeat_batch(&mut self, end: &Positions, batch: &mut Batch<Received<T>>) -> anyhow::Result<()> {
        self.outage.clone().map_or(Ok(()), Err)?;
        let (Some(session), Ok(decoder)) = (&mut self.session, &self.decoder) else { return Ok(()) };
        session.repeat_batch(decoder, end, batch)
    }

    fn committed(&mut self, context: &Committed) -> anyhow::Result<()> {
        if let Some(session) = &mut self.session {
            session.committed(context.txid);
        }
        Ok(())
    }
}

impl<T> fmt::Debug for SocketSpout<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SocketSpout").field("options", &self.options).finish_non_exhaustive()
    }
}
