//! What the spout's builders set.

use std::path::PathBuf;
use std::time::Duration;

use leister_core::{Error, ErrorKind};
use leister_formats::MAX_RECORD_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    Lines,
    Syslog,
}

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub protocol: Protocol,
    pub spool: PathBuf,
    pub host: String,
    pub tcp: Option<u16>,
    pub udp: Option<u16>,
    pub acknowledges: bool,
    pub is_bounded: bool,
    pub skips_lost: bool,
    pub max_message_bytes: usize,
    pub max_connections: usize,
    pub max_spool_bytes: u64,
    pub idle_timeout: Duration,
}

impl Options {
    pub(crate) fn new(protocol: Protocol, spool: PathBuf) -> Self {
        Self {
            protocol,
            spool,
            host: "127.0.0.1".to_owned(),
            tcp: None,
            udp: None,
            acknowledges: false,
            is_bounded: false,
            skips_lost: false,
            max_message_bytes: 1 << 20,
            // Half of the files that a process may usually open.
            max_connections: 512,
            max_spool_bytes: 1 << 30,
            idle_timeout: Duration::MAX,
        }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let rules = [
            (!self.spool.as_os_str().is_empty(), "the spool's path is empty"),
            (self.is_bounded || self.tcp.or(self.udp).is_some(), "it has no port; set `tcp`, `udp` or both"),
            (
                self.is_bounded || !self.acknowledges || self.tcp.is_some(),
                "messages are acknowledged only over TCP",
            ),
            (
                (1..=MAX_RECORD_BYTES).contains(&self.max_message_bytes),
                "the limit of a message must be between 1 byte and 16 MiB",
            ),
            (self.max_connections > 0, "the limit of connections must be at least 1"),
            (self.max_spool_bytes >= 4096, "the limit of the spool must be at least 4 KiB"),
            (!self.idle_timeout.is_zero(), "the idle timeout must be more than 0"),
        ];
        let broken = rules.into_iter().find(|(holds, _)| !holds);
        broken.map_or(Ok(()), |(_, rule)| Err(Error::new(ErrorKind::Config, rule)))
    }
}
