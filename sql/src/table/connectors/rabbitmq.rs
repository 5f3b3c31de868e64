//! `'connector' = 'rabbitmq'`: streams, which are read and written, or a queue, which is read.

use std::sync::Arc;

use leister::Change;
use leister::format::Format;
use leister::sink::{RabbitMessage, RabbitSink};
use leister::spout::{RabbitMq, RabbitQueueSpout, RabbitStreamSpout, StartAt};

use super::converted::{Encoded, converted};
use super::messages::{start, text_body};
use crate::mistake::{Mistake, Result};
use crate::table::connector::{Connector, Feed, Reading, Source, Spouted, Writing};
use crate::table::encode::Encoder;
use crate::table::format::{Kind, Open, TableFormat};
use crate::table::options::{Options, With};

const KINDS: [(&str, Kind); 3] = [("json", Kind::Json), ("csv", Kind::Csv), ("raw", Kind::Raw)];

struct Streams {
    broker: RabbitMq,
    format: TableFormat,
    names: Vec<String>,
    start: Option<StartAt>,
    skips_lost_offsets: bool,
    producer_name: Option<String>,
    skips_lost_rows: bool,
}

struct Queue {
    broker: RabbitMq,
    format: TableFormat,
    name: String,
    prefetch: Option<u16>,
}

pub(super) fn new(options: &Options) -> Result<Box<dyn Connector>> {
    let (broker, format) = (broker(options)?, TableFormat::new(options, &KINDS)?.of_messages());
    let Some(queue) = options.text("queue") else {
        return Ok(Box::new(Streams {
            broker,
            format,
            names: options.required("stream")?.split(';').map(|name| name.trim().to_owned()).collect(),
            start: start(options)?,
            skips_lost_offsets: options.flag("scan.skip-lost-offsets")? == Some(true),
            producer_name: options.text("sink.producer-name").map(str::to_owned),
            skips_lost_rows: options.flag("sink.skip-lost-rows")? == Some(true),
        }));
    };
    if options.choice("scan.delivery-guarantee", &[("at-least-once", ())])?.is_none() {
        return Err(options
            .mistake("queue", "after a crash, a queue can deliver a message again, which then counts twice")
            .help("accept that with 'scan.delivery-guarantee' = 'at-least-once', or read a 'stream'"));
    }
    let prefetch = options.parsed("scan.prefetch", "a number from 1 to 65535", |text| {
        text.trim().parse::<u16>().ok().filter(|messages| *messages > 0)
    })?;
    Ok(Box::new(Queue { broker, format, name: queue.to_owned(), prefetch }))
}

fn broker(options: &Options) -> Result<RabbitMq> {
    let identity = match options.text("certificate-file") {
        Some(certificate) => Some((certificate, options.required("key-file")?)),
        None => None,
    };
    Ok(RabbitMq::new(options.required("url")?.trim())
        .with(options.duration("timeout")?, RabbitMq::timeout)
        .with(options.text("ca-file"), RabbitMq::ca_file)
        .with(identity, |broker, (certificate, key)| broker.client_certificate(certificate, key)))
}

impl Streams {
    fn sink<T>(&self, sink: RabbitSink<T>) -> RabbitSink<T> {
        sink.with(self.producer_name.as_ref(), RabbitSink::producer_name)
            .when(self.skips_lost_rows, RabbitSink::skip_lost_rows)
    }
}

impl Open for Streams {
    fn open<T: Send + 'static>(&self, format: Format<T>, reading: &Reading<'_>) -> Spouted<T> {
        let spout = RabbitStreamSpout::new(self.broker.clone(), &self.names)
            .when(!reading.mode.follow, RabbitStreamSpout::bounded)
            .when(self.skips_lost_offsets, RabbitStreamSpout::skip_lost_offsets)
            .with(self.start, RabbitStreamSpout::start_at);
        reading.spout(spout.decode(format))
    }
}

impl Connector for Streams {
    fn reads_again(&self) -> bool {
        !matches!(self.start, Some(StartAt::Latest))
    }

    fn read(&self, reading: &Reading<'_>) -> Result<Source> {
        self.format.read(reading, self)
    }

    fn write(&self, writing: &Writing<'_>, feed: &mut dyn Feed) -> Result<()> {
        let [stream] = &self.names[..] else {
            return Err(Mistake::new(format_args!(
                "the table '{}' is written, so it must have one stream",
                writing.table
            )));
        };
        let encoder = Encoder::new(writing.columns.in_records(), self.format.style()?);
        let rows = feed.rows("write to a table that takes changes")?;
        if self.format.kind == Kind::Json {
            let sink = self.sink(RabbitSink::json(self.broker.clone(), stream));
            let encoder = Arc::new(encoder);
            let encoded = move |change| Encoded { encoder: encoder.clone(), change };
            rows.map(Change::Insert).sink(writing.name, converted(sink, encoded));
            return Ok(());
        }
        let body = text_body(&self.format, writing, encoder)?;
        let messages = rows.try_each(move |row, out| {
            out.emit(RabbitMessage::new(body(&Change::Insert(row))?));
            Ok(())
        });
        messages.sink(writing.name, self.sink(RabbitSink::new(self.broker.clone(), stream)));
        Ok(())
    }
}

impl Open for Queue {
    fn open<T: Send + 'static>(&self, format: Format<T>, reading: &Reading<'_>) -> Spouted<T> {
        reading.topology.accept_inexact();
        let spout = RabbitQueueSpout::new(self.broker.clone(), &self.name)
            .when(!reading.mode.follow, RabbitQueueSpout::bounded)
            .with(self.prefetch, RabbitQueueSpout::prefetch);
        reading.spout(spout.decode(format))
    }
}

impl Connector for Queue {
    fn reads_again(&self) -> bool {
        false
    }

    fn read(&self, reading: &Reading<'_>) -> Result<Source> {
        self.format.read(reading, self)
    }
}
