//! `'connector' = 'print'` writes each row to standard output, as a line of JSON.

use leister::sink::StdoutSink;

use crate::mistake::Result;
use crate::table::connector::{Connector, Feed, Writing};
use crate::table::encode::{Encoder, Style};
use crate::table::options::Options;

struct Print {
    prefix: String,
}

pub(super) fn new(options: &Options) -> Result<Box<dyn Connector>> {
    options.choice("format", &[("json", ())])?;
    let prefix = options.text("print-identifier").map_or(String::new(), |name| format!("{name}> "));
    Ok(Box::new(Print { prefix }))
}

impl Connector for Print {
    fn writes_retractions(&self) -> bool {
        true
    }

    fn write(&self, writing: &Writing<'_>, feed: &mut dyn Feed) -> Result<()> {
        let style = Style { with_operation: !feed.appends(), plain_decimals: true, ..Style::default() };
        let (encoder, prefix) = (Encoder::new(writing.columns.in_records(), style), self.prefix.clone());
        let lines = feed.changes()?.try_each(move |change, out| {
            out.emit(prefix.clone() + &serde_json::to_string(&encoder.record(&change))?);
            Ok(())
        });
        lines.sink(writing.name, StdoutSink::lines());
        Ok(())
    }
}
