//! What tables in Kafka and in RabbitMQ have in common.

use datafusion::arrow::datatypes::DataType;
use leister::Change;
use leister::spout::StartAt;
use leister::time::Timestamp;

use crate::mistake::Result;
use crate::row::Row;
use crate::table::connector::Writing;
use crate::table::encode::Encoder;
use crate::table::format::{Kind, TableFormat, not_one_text};
use crate::table::options::Options;

pub(super) fn start(options: &Options) -> Result<Option<StartAt>> {
    const MILLIS: &str = "scan.startup.timestamp-millis";
    let modes = [
        ("earliest-offset", Some(StartAt::Earliest)),
        ("latest-offset", Some(StartAt::Latest)),
        ("timestamp", None),
    ];
    let millis = options.parsed(MILLIS, "milliseconds since 1970", |text| text.trim().parse().ok())?;
    match (options.choice("scan.startup.mode", &modes)?, millis) {
        (Some(None) | None, Some(millis)) => Ok(Some(StartAt::Timestamp(Timestamp::from_millis(millis)))),
        (Some(None), None) => {
            Err(options.mistake("scan.startup.mode", format_args!("it needs the option '{MILLIS}'")))
        }
        (Some(_), Some(_)) => Err(options.mistake(MILLIS, "it needs 'scan.startup.mode' = 'timestamp'")),
        (mode, None) => Ok(mode.flatten()),
    }
}

/// Gives the body of a row's message: a line of CSV without its end, or the one column as it is.
pub(super) fn text_body(
    format: &TableFormat,
    writing: &Writing<'_>,
    encoder: Encoder,
) -> Result<impl Fn(&Change<Row>) -> anyhow::Result<Vec<u8>> + Send + Sync + use<>> {
    let csv = (format.kind == Kind::Csv).then(|| format.write_format(&encoder)).transpose()?;
    if csv.is_none() && !matches!(writing.columns.all, [only] if only.data_type == DataType::Utf8) {
        return Err(not_one_text(writing.table));
    }
    Ok(move |change: &Change<Row>| {
        let Some(csv) = &csv else { return Ok(change.row().at(0).payload().to_vec()) };
        let mut line = csv.encoder().encode(&[encoder.record(change)])?.rows;
        line.pop();
        Ok(line)
    })
}
