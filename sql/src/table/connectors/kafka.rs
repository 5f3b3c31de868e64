//! `'connector' = 'kafka'`, and `'upsert-kafka'`, which is read as the latest row of each key.

use std::sync::Arc;

use leister::format::Format;
#[cfg(feature = "avro")]
use leister::format::SchemaRegistry;
use leister::sink::{KafkaMessage, KafkaSink};
use leister::spout::{KafkaRecord, KafkaSpout, StartAt, TypedKafkaSpout};
use leister::{Change, Rejected, RowChange};

use super::converted::{Encoded, converted};
use super::messages::{start, text_body};
use crate::mistake::{Mistake, Result};
use crate::row::{Delta, Row};
use crate::table::connector::{Connector, Feed, Reading, Source, Spouted, Writing};
use crate::table::decode::RowSeed;
use crate::table::encode::{Encoder, Spelled, Style};
use crate::table::format::{Kind, Open, TableFormat};
use crate::table::options::{Options, With};

const KINDS: [(&str, Kind); 5] = [
    ("json", Kind::Json),
    ("csv", Kind::Csv),
    ("avro-confluent", Kind::Avro),
    ("avro", Kind::Avro),
    ("raw", Kind::Raw),
];

struct Kafka {
    is_upsert: bool,
    brokers: String,
    topics: Vec<String>,
    properties: Vec<(String, String)>,
    format: TableFormat,
    #[cfg(feature = "avro")]
    registry: Option<SchemaRegistry>,
    group: Option<String>,
    start: Option<StartAt>,
    skips_lost: bool,
    has_raw_key: bool,
    transactional_id: Option<String>,
    dead_letter_topic: Option<String>,
    resends: bool,
}

pub(super) fn new(options: &Options) -> Result<Box<dyn Connector>> {
    let owned = |key| options.text(key).map(str::to_owned);
    let format = TableFormat::new(options, &KINDS)?.of_messages();
    // The client spreads messages without a key by itself, and each commit is a transaction.
    options.choice("sink.partitioner", &[("default", ()), ("round-robin", ())])?;
    options
        .choice("sink.delivery-guarantee", &[("exactly-once", ()), ("at-least-once", ()), ("none", ())])?;
    Ok(Box::new(Kafka {
        is_upsert: options.required("connector")?.trim().eq_ignore_ascii_case("upsert-kafka"),
        brokers: options.required("properties.bootstrap.servers")?.to_owned(),
        topics: options.required("topic")?.split(';').map(|topic| topic.trim().to_owned()).collect(),
        #[cfg(feature = "avro")]
        registry: (format.kind == Kind::Avro).then(|| registry(options)).transpose()?,
        format,
        group: owned("properties.group.id"),
        start: start(options)?,
        skips_lost: options.flag("scan.skip-lost-offsets")? == Some(true),
        has_raw_key: options.choice("key.format", &[("json", false), ("raw", true)])? == Some(true),
        transactional_id: owned("sink.transactional-id"),
        dead_letter_topic: owned("sink.dead-letter-topic"),
        resends: options.flag("sink.resend-if-unsure")? == Some(true),
        properties: options
            .family("properties.", "")
            .into_iter()
            .map(|(a, b)| (a.to_owned(), b.to_owned()))
            .collect(),
    }))
}

#[cfg(feature = "avro")]
fn registry(options: &Options) -> Result<SchemaRegistry> {
    options.choice("avro-confluent.basic-auth.credentials-source", &[("USER_INFO", ())])?;
    let login = options.parsed("avro-confluent.basic-auth.user-info", "USER:PASSWORD", |text| {
        text.split_once(':').map(|(user, password)| (user.to_owned(), password.to_owned()))
    })?;
    let ca_file = options.text("avro-confluent.ca-file");
    Ok(SchemaRegistry::new(options.required("avro-confluent.url")?)
        .with(login, |registry, (user, password)| registry.basic_auth(&user, &password))
        .with(ca_file, SchemaRegistry::ca_file))
}

impl Kafka {
    fn spout<T, V>(
        &self,
        reading: &Reading<'_>,
        decode: impl FnOnce(KafkaSpout) -> TypedKafkaSpout<T, V>,
    ) -> TypedKafkaSpout<T, V> {
        let spout = KafkaSpout::new(&self.brokers, &self.topics)
            .when(!reading.mode.follow, KafkaSpout::bounded)
            .when(self.skips_lost, KafkaSpout::skip_lost_offsets)
            .with(self.start, KafkaSpout::start_at)
            .with(self.group.as_ref(), KafkaSpout::group);
        let spout =
            decode(self.properties.iter().fold(spout, |spout, (name, value)| spout.property(name, value)));
        #[cfg(feature = "avro")]
        let spout = spout.with(self.registry.clone(), TypedKafkaSpout::registry);
        spout
    }

    fn sink<T>(&self, sink: KafkaSink<T>) -> KafkaSink<T> {
        let sink = self.properties.iter().fold(sink, |sink, (name, value)| sink.property(name, value));
        sink.with(self.transactional_id.as_ref(), KafkaSink::transactional_id)
            .with(self.dead_letter_topic.as_ref(), KafkaSink::dead_letter_topic)
            .when(self.resends, KafkaSink::resend_if_unsure)
    }

    /// Gives a row's key, if the table has one.
    fn key(
        &self,
        writing: &Writing<'_>,
    ) -> Result<Option<impl Fn(&Change<Row>) -> Vec<u8> + Send + Sync + use<>>> {
        let (columns, is_raw) = (writing.columns, self.has_raw_key);
        if is_raw && columns.primary_key.len() != 1 {
            return Err(Mistake::new("a 'raw' key needs a PRIMARY KEY of one column"));
        }
        let encoder =
            Encoder::new(columns.primary_key.iter().map(|&at| (at, &columns.all[at])), Style::default());
        Ok((!encoder.columns.is_empty()).then_some(move |change: &Change<Row>| match &encoder.columns[..] {
            [(at, _, data_type)] if is_raw => {
                Spelled { cell: change.row().at(*at).cell(), data_type }.to_string().into()
            }
            _ => serde_json::to_vec(&encoder.record(change)).unwrap_or_default(),
        }))
    }

    /// CSV, or the one column as it is.
    fn write_text(
        &self,
        topic: &str,
        writing: &Writing<'_>,
        feed: &mut dyn Feed,
        encoder: Encoder,
    ) -> Result<()> {
        let (body, key) = (text_body(&self.format, writing, encoder)?, self.key(writing)?);
        let messages =
            feed.rows("give the table a PRIMARY KEY and the format 'json'")?.try_each(move |row, out| {
                let change = Change::Insert(row);
                out.emit(
                    KafkaMessage::new(body(&change)?)
                        .with(key.as_ref(), |message, key| message.key(key(&change))),
                );
                Ok(())
            });
        messages.sink(writing.name, self.sink(KafkaSink::new(&self.brokers, topic)));
        Ok(())
    }
}

impl Open for Kafka {
    fn open<T: Send + 'static>(&self, format: Format<T>, reading: &Reading<'_>) -> Spouted<T> {
        reading.spout(self.spout(reading, |spout| spout.decode(format)))
    }
}

/// A tombstone deletes its key's row.
fn upsert((record, row): (KafkaRecord, Option<Delta>)) -> Result<Option<RowChange<Delta>>, Rejected<String>> {
    let Some(key) = &record.key else {
        let rejected = Rejected::new(String::new(), "a message of an 'upsert-kafka' table needs a key");
        return Err(
            rejected.with(row.and_then(|row| row.origin), |rejected, at| rejected.at(&*at.source, at.line))
        );
    };
    let key = key.escape_ascii().to_string().into();
    Ok(Some(match row {
        Some(row) => RowChange::Update { key, old: None, row },
        None => RowChange::Delete { key, old: None },
    }))
}

impl Connector for Kafka {
    fn appends(&self) -> bool {
        !self.is_upsert
    }

    fn reads_again(&self) -> bool {
        !matches!(self.start, Some(StartAt::Latest))
    }

    fn read(&self, reading: &Reading<'_>) -> Result<Source> {
        if !self.is_upsert {
            return self.format.read(reading, self);
        }
        let format = self.format.with_seed(RowSeed::new(reading, &self.format.rules)?)?;
        let (records, unread) = reading.spout(self.spout(reading, |spout| spout.decode_records(format)));
        let (changes, keyless) = records.try_map_chunks(|records| records.into_iter().map(upsert).collect());
        Ok(Source::Changes((changes, unread.union(keyless))))
    }

    fn write(&self, writing: &Writing<'_>, feed: &mut dyn Feed) -> Result<()> {
        let [topic] = &self.topics[..] else {
            return Err(Mistake::new(format_args!(
                "the table '{}' is written, so it must have one topic",
                writing.table
            )));
        };
        let encoder = Encoder::new(writing.columns.in_records(), self.format.style()?);
        let sink = match self.format.kind {
            Kind::Json => KafkaSink::json(&self.brokers, topic),
            #[cfg(feature = "avro")]
            _ if let Some(registry) = self.registry.clone() => {
                KafkaSink::avro(&self.brokers, topic, registry, crate::table::schema::schema_of(&encoder))
            }
            _ => return self.write_text(topic, writing, feed, encoder),
        };
        let key = self.key(writing)?;
        let (changes, sink) = match key {
            Some(_) if !feed.appends() => {
                (feed.upserts()?, sink.retracts_if(|it: &Encoded| matches!(it.change, Change::Retract(_))))
            }
            _ => (feed.rows("give the table a PRIMARY KEY")?.map(Change::Insert), sink),
        };
        let sink = sink.with(key, |sink, key| sink.key(move |it| key(&it.change)));
        let encoder = Arc::new(encoder);
        changes.sink(
            writing.name,
            converted(self.sink(sink), move |change| Encoded { encoder: encoder.clone(), change }),
        );
        Ok(())
    }
}
