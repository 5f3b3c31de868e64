//! The connectors, by their names.

mod blackhole;
mod filesystem;
mod markers;
mod print;
mod stdin;

use leister::time::EventTime;

use super::connector::Connector;
use super::format::lacks_feature;
use super::options::{Options, With};
use crate::mistake::{Mistake, Result};
use crate::syntax::TableDefinition;

type New = fn(&Options) -> Result<Box<dyn Connector>>;

/// A connector's constructor, or else the feature that this build lacks for it.
macro_rules! with_feature {
    ($feature:literal, $new:path) => {{
        #[cfg(feature = $feature)]
        let new = Ok($new as New);
        #[cfg(not(feature = $feature))]
        let new = Err($feature);
        new
    }};
}

const CONNECTORS: &[(&str, Result<New, &str>)] = &[
    ("blackhole", Ok(blackhole::new)),
    ("filesystem", Ok(filesystem::new)),
    ("print", Ok(print::new)),
    ("stdin", Ok(stdin::new)),
    ("stdout", Ok(print::new)),
];

/// What a table's options name, and what they add to its watermark.
pub(crate) fn open(
    table: &TableDefinition,
) -> Result<(Box<dyn Connector>, impl Fn(EventTime) -> EventTime + use<>)> {
    let options = Options::new(table)?;
    let name = options.required("connector")?;
    let new = options.choice("connector", CONNECTORS)?.unwrap_or(Ok(blackhole::new));
    let connector = new.map_err(|feature| lacks_feature(feature).at(options.span("connector")))?(&options)?;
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
