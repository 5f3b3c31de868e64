//! The connectors, by their names.

mod blackhole;
#[cfg(any(feature = "kafka", feature = "opensearch", feature = "postgres", feature = "rabbitmq"))]
mod converted;
#[cfg(any(feature = "mysql", feature = "postgres"))]
mod database;
mod filesystem;
#[cfg(feature = "kafka")]
mod kafka;
mod markers;
#[cfg(any(feature = "kafka", feature = "rabbitmq"))]
mod messages;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "opensearch")]
mod opensearch;
#[cfg(feature = "postgres")]
mod postgres;
mod print;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
mod stdin;
#[cfg(feature = "syslog")]
mod syslog;
#[cfg(any(feature = "opensearch", feature = "postgres"))]
mod upserts;

use leister::time::EventTime;

use super::connector::Connector;
use super::format::lacks_feature;
use super::options::{Options, With};
use crate::mistake::{Mistake, Result};
use crate::syntax::TableDefinition;

type New = fn(&Options) -> Result<Box<dyn Connector>>;

/// A connector's constructor, or else the feature that this build lacks for it.
type Entry = Result<New, &'static str>;

macro_rules! with_feature {
    ($feature:literal, $new:path) => {{
        #[cfg(feature = $feature)]
        let new = Ok($new as New);
        #[cfg(not(feature = $feature))]
        let new = Err($feature);
        new
    }};
}

const CONNECTORS: &[(&str, Entry)] = &[
    ("blackhole", Ok(blackhole::new)),
    ("elasticsearch", OPENSEARCH),
    ("elasticsearch-7", OPENSEARCH),
    ("filesystem", Ok(filesystem::new)),
    ("jdbc", Ok(jdbc)),
    ("kafka", with_feature!("kafka", kafka::new)),
    ("mysql", MYSQL),
    ("opensearch", OPENSEARCH),
    ("opensearch-2", OPENSEARCH),
    ("postgres", POSTGRES),
    ("postgres-cdc", with_feature!("postgres", postgres::replica)),
    ("print", Ok(print::new)),
    ("rabbitmq", with_feature!("rabbitmq", rabbitmq::new)),
    ("socket", with_feature!("syslog", syslog::socket)),
    ("stdin", Ok(stdin::new)),
    ("stdout", Ok(print::new)),
    ("syslog", with_feature!("syslog", syslog::new)),
    ("upsert-kafka", with_feature!("kafka", kafka::new)),
];

const MYSQL: Entry = with_feature!("mysql", mysql::new);
const OPENSEARCH: Entry = with_feature!("opensearch", opensearch::new);
const POSTGRES: Entry = with_feature!("postgres", postgres::new);

fn make(entry: Entry, options: &Options) -> Result<Box<dyn Connector>> {
    entry.map_err(|feature| lacks_feature(feature).at(options.span("connector")))?(options)
}

/// Flink's name for any database.
fn jdbc(options: &Options) -> Result<Box<dyn Connector>> {
    // No driver is needed.
    options.text("driver");
    match options.required("url")?.trim().trim_start_matches("jdbc:").split_once("://") {
        Some(("postgres" | "postgresql", _)) => make(POSTGRES, options),
        Some(("mysql" | "mariadb", _)) => make(MYSQL, options),
        _ => Err(options.mistake("url", "'url' must start with jdbc:postgresql:// or jdbc:mysql://")),
    }
}

/// What a table's options name, and what they add to its watermark.
pub(crate) fn open(
    table: &TableDefinition,
) -> Result<(Box<dyn Connector>, impl Fn(EventTime) -> EventTime + use<>)> {
    let options = Options::new(table)?;
    let name = options.required("connector")?;
    let connector = make(options.choice("connector", CONNECTORS)?.unwrap_or(Ok(blackhole::new)), &options)?;
    let idle = options.duration("scan.watermark.idle-timeout")?;
    let ahead = options.duration("scan.watermark.max-ahead")?;
    options.finish()?;
    if let Some(column) = table.partitioned_by.first().filter(|_| !name.eq_ignore_ascii_case("filesystem")) {
        return Err(Mistake::new("only a table of files can be PARTITIONED BY columns").at(column.span));
    }
    if !connector.appends() && table.primary_key.is_empty() {
        let mistake = options.mistake("connector", "a table whose rows change needs a primary key");
        return Err(mistake.help("add PRIMARY KEY (…) NOT ENFORCED after its columns"));
    }
    // To Flink, 0 means never.
    let idle = idle.filter(|idle| !idle.is_zero());
    Ok((connector, move |rule: EventTime| {
        rule.with(idle, EventTime::idle_after).with(ahead, EventTime::max_ahead)
    }))
}
