//! `'connector' = 'syslog'` listens for syslog, and `'socket'` for lines.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use leister::Rejected;
use leister::format::{Format, Place};
use leister::spout::{Received, SocketSpout, SyslogMessage};
use leister::time::{TimeFormat, Timestamp};
use leister_formats::MessageDecoder;
use serde::Serialize;

use crate::mistake::{Mistake, Result};
use crate::row::Delta;
use crate::table::connector::{Connector, Reading, Source, Spouted};
use crate::table::decode::{Clocks, RowSeed, Rules, Syntax};
use crate::table::format::{Kind, Open, TableFormat};
use crate::table::options::{Options, With};

/// The fields of a [`Record`].
const COLUMNS: [&str; 11] = [
    "facility",
    "severity",
    "sent",
    "hostname",
    "app_name",
    "proc_id",
    "msg_id",
    "structured_data",
    "message",
    "sender",
    "received",
];

/// The options that both connectors have.
struct Listening {
    spool: String,
    host: Option<String>,
    port: u16,
    has_tcp: bool,
    has_udp: bool,
    acknowledges: bool,
    is_bounded: bool,
    skips_lost: bool,
    max_message_bytes: Option<u64>,
    max_connections: Option<u64>,
    max_spool_bytes: Option<u64>,
    idle_timeout: Option<Duration>,
}

impl Listening {
    fn new(options: &Options) -> Result<Self> {
        options.required("port")?;
        let port = options.parsed("port", "a number up to 65535", |text| text.trim().parse::<u16>().ok())?;
        let protocols = [("tcp", (true, false)), ("udp", (false, true)), ("both", (true, true))];
        let (has_tcp, has_udp) = options.choice("protocol", &protocols)?.unwrap_or((true, false));
        Ok(Self {
            host: options.text("hostname").map(str::to_owned),
            port: port.unwrap_or_default(),
            has_tcp,
            has_udp,
            acknowledges: options.flag("acknowledge")? == Some(true),
            is_bounded: options.flag("scan.bounded")? == Some(true),
            skips_lost: options.flag("scan.skip-lost-messages")? == Some(true),
            max_message_bytes: options.bytes("max-message-bytes")?,
            max_connections: options.number("max-connections")?,
            max_spool_bytes: options.bytes("max-spool-bytes")?,
            idle_timeout: options.duration("idle-timeout")?,
            spool: options.required("spool")?.to_owned(),
        })
    }

    fn spout<T>(&self, spout: SocketSpout<T>) -> SocketSpout<T> {
        spout
            .with(self.host.clone(), SocketSpout::host)
            .when(self.has_tcp, |spout| spout.tcp(self.port))
            .when(self.has_udp, |spout| spout.udp(self.port))
            .when(self.acknowledges, SocketSpout::acknowledge)
            .when(self.is_bounded, SocketSpout::bounded)
            .when(self.skips_lost, SocketSpout::skip_lost_messages)
            .with(self.max_message_bytes, |spout, bytes| spout.max_message_bytes(bytes as usize))
            .with(self.max_connections, |spout, count| spout.max_connections(count as usize))
            .with(self.max_spool_bytes, SocketSpout::max_spool_bytes)
            .with(self.idle_timeout, SocketSpout::idle_timeout)
    }
}

struct Socket {
    listening: Listening,
    format: TableFormat,
}

pub(super) fn socket(options: &Options) -> Result<Box<dyn Connector>> {
    let kinds = [("json", Kind::Json), ("csv", Kind::Csv), ("raw", Kind::Raw)];
    let format = TableFormat::new(options, &kinds)?.of_messages();
    Ok(Box::new(Socket { listening: Listening::new(options)?, format }))
}

impl Open for Socket {
    fn open<T: Send + 'static>(&self, format: Format<T>, reading: &Reading<'_>) -> Spouted<T> {
        let spout = SocketSpout::new(&self.listening.spool, format);
        let (records, rejected) = reading.spout(self.listening.spout(spout));
        (records.map(|record: Received<T>| record.value), rejected)
    }
}

impl Connector for Socket {
    fn reads_again(&self) -> bool {
        false
    }

    fn read(&self, reading: &Reading<'_>) -> Result<Source> {
        self.format.read(reading, self)
    }
}

struct Syslog {
    listening: Listening,
    zone: Option<String>,
}

pub(super) fn new(options: &Options) -> Result<Box<dyn Connector>> {
    let zone = options.text("time-zone");
    if let Some(zone) = zone {
        TimeFormat::iso().zone(zone).check().map_err(|cause| options.refused("time-zone", cause))?;
    }
    Ok(Box::new(Syslog { listening: Listening::new(options)?, zone: zone.map(str::to_owned) }))
}

/// A message goes through JSON, so that its columns may have any type that a record's may.
#[derive(Serialize)]
struct Record<'a> {
    facility: u8,
    severity: u8,
    sent: Option<Timestamp>,
    hostname: Option<&'a str>,
    app_name: Option<&'a str>,
    proc_id: Option<&'a str>,
    msg_id: Option<&'a str>,
    structured_data: BTreeMap<&'a str, BTreeMap<&'a str, &'a str>>,
    message: &'a str,
    sender: &'a str,
    received: Timestamp,
}

fn row(decoder: &MessageDecoder<Delta>, log: &Received<SyslogMessage>) -> Result<Delta, Rejected<String>> {
    let sender = Arc::<str>::from(log.sender.to_string());
    let mut structured_data = BTreeMap::<&str, BTreeMap<&str, &str>>::new();
    for element in &log.structured_data {
        let params = element.params.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        structured_data.entry(element.id.as_str()).or_default().extend(params);
    }
    let record = Record {
        facility: log.facility,
        severity: log.severity,
        sent: log.timestamp,
        hostname: log.hostname.as_deref(),
        app_name: log.app_name.as_deref(),
        proc_id: log.proc_id.as_deref(),
        msg_id: log.msg_id.as_deref(),
        structured_data,
        message: log.message.as_str(),
        sender: &sender,
        received: log.received,
    };
    let json = serde_json::to_vec(&record)
        .map_err(|cause| Rejected::new(log.message.to_string(), cause).at(&*sender, log.number))?;
    decoder.decode(&json, Place::new(&sender, log.number))
}

impl Connector for Syslog {
    fn reads_again(&self) -> bool {
        false
    }

    fn read(&self, reading: &Reading<'_>) -> Result<Source> {
        let mut names = reading.columns.all.iter().map(|column| &column.name);
        if let Some(name) = names.find(|name| !COLUMNS.contains(&name.name.as_str())) {
            return Err(Mistake::new(format_args!("a syslog message has no '{}'", name.spelled))
                .help(format_args!("it has {}", COLUMNS.join(", ")))
                .at(name.span));
        }
        let rules = Rules {
            syntax: Syntax::Json,
            clocks: Clocks::default(),
            may_lack: Some(true),
            null_literal: None,
        };
        // Escapes can make the JSON longer than any message.
        let format = Format::json_lines_with(RowSeed::new(reading, &rules)?).max_line_bytes(usize::MAX);
        let decoder = MessageDecoder::new(&format).map_err(Mistake::new)?;
        let spout = SocketSpout::syslog(&self.listening.spool).with(self.zone.as_deref(), SocketSpout::zone);
        let (logs, unread) = reading.spout(self.listening.spout(spout));
        let (rows, unfit) =
            logs.try_map_chunks(move |logs| logs.iter().map(|log| row(&decoder, log).map(Some)).collect());
        Ok(Source::Rows((rows, unread.union(unfit))))
    }
}
