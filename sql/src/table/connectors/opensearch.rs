//! `'connector' = 'opensearch'` or `'elasticsearch'` writes an index.

use std::time::Duration;

use leister::sink::OpenSearchSink;

use super::upserts;
use crate::mistake::Result;
use crate::table::connector::{Connector, Feed, Writing};
use crate::table::encode::{Encoder, Style};
use crate::table::options::{Options, With};

struct Index {
    urls: String,
    name: String,
    login: Option<(String, String)>,
    api_key: Option<String>,
    ca_file: Option<String>,
    timeout: Option<Duration>,
    key_delimiter: Option<char>,
    bulk_bytes: Option<u64>,
    bulks_in_flight: Option<u64>,
    dead_letter_index: Option<String>,
    ledger_index: Option<String>,
    allows_async_translog: bool,
}

pub(super) fn new(options: &Options) -> Result<Box<dyn Connector>> {
    let owned = |key| options.text(key).map(str::to_owned);
    options.choice("format", &[("json", ())])?;
    // Every commit is sent at once, and shows once.
    options
        .choice("sink.delivery-guarantee", &[("exactly-once", ()), ("at-least-once", ()), ("none", ())])?;
    options.duration("sink.bulk-flush.interval")?;

    let prefix = options.text("connection.path-prefix").unwrap_or_default().trim_matches('/');
    let hosts = options.required("hosts")?.split([';', ',']);
    let urls = Vec::from_iter(hosts.map(|host| format!("{}/{prefix}", host.trim().trim_end_matches('/'))));
    let name = options.required("index")?;
    if name.contains('{') {
        let mistake = options.mistake("index", "the name of an index cannot depend on the row");
        return Err(mistake.help("write to a data stream, or to an alias that rolls over"));
    }
    let login = match (owned("username"), owned("password")) {
        (None, None) => None,
        _ => Some((options.required("username")?.to_owned(), options.required("password")?.to_owned())),
    };
    let api_key = owned("api-key");
    if login.is_some() && api_key.is_some() {
        return Err(options.mistake("api-key", "give either 'api-key', or 'username' and 'password'"));
    }
    Ok(Box::new(Index {
        urls: urls.join(","),
        name: name.to_owned(),
        login,
        api_key,
        ca_file: owned("ca-file"),
        timeout: options.duration("timeout")?,
        key_delimiter: options.character("document-id.key-delimiter")?,
        bulk_bytes: options.bytes("sink.bulk-flush.max-size")?,
        bulks_in_flight: options.number("sink.bulk-flush.max-in-flight")?,
        dead_letter_index: owned("sink.dead-letter-index"),
        ledger_index: owned("sink.ledger-index"),
        allows_async_translog: options.flag("sink.allow-async-translog")? == Some(true),
    }))
}

impl Connector for Index {
    fn write(&self, writing: &Writing<'_>, feed: &mut dyn Feed) -> Result<()> {
        let style = Style { plain_decimals: true, ..Style::default() };
        let encoder = Encoder::new(writing.columns.in_records(), style);
        let key = writing.columns.primary_key.iter().map(|&at| writing.columns.all[at].name.spelled.clone());
        let key = Vec::from_iter(key);
        let sink = match key.is_empty() {
            true => OpenSearchSink::append(&self.urls, &self.name),
            false => OpenSearchSink::upsert(&self.urls, &self.name, key),
        };
        let sink = sink
            .with(self.login.as_ref(), |sink, (user, password)| sink.basic_auth(user, password))
            .with(self.api_key.as_deref(), OpenSearchSink::api_key)
            .with(self.ca_file.as_ref(), OpenSearchSink::ca_file)
            .with(self.timeout, OpenSearchSink::timeout)
            .with(self.key_delimiter, OpenSearchSink::key_delimiter)
            .with(self.bulk_bytes, |sink, bytes| sink.bulk_bytes(bytes as usize))
            .with(self.bulks_in_flight, |sink, requests| sink.bulks_in_flight(requests as usize))
            .with(self.dead_letter_index.as_ref(), OpenSearchSink::dead_letter_index)
            .with(self.ledger_index.as_ref(), OpenSearchSink::ledger_index)
            .when(self.allows_async_translog, OpenSearchSink::allow_async_translog);
        upserts::write(writing, feed, encoder, sink, OpenSearchSink::changes)
    }
}
