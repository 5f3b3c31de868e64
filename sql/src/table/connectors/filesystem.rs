//! `'connector' = 'filesystem'`: files in a folder, S3 or HDFS.

use std::time::Duration;

use leister::Change;
use leister::format::Format;
use leister::lake::{self, Place};
use leister::sink::ObjectSink;
use leister::spout::{FileSpout, ObjectSpout};

use super::markers::Markers;
use crate::mistake::{Mistake, Result};
use crate::row::Row;
use crate::table::columns::TableColumn;
use crate::table::connector::{Connector, Feed, Reading, Source, Spouted, Writing};
use crate::table::encode::{Encoder, OPERATION, Spelled, Style};
use crate::table::format::{Kind, Open, TableFormat};
use crate::table::infer;
use crate::table::options::{Options, With};
use crate::table::secrets::Secrets;

const KINDS: [(&str, Kind); 5] = [
    ("json", Kind::Json),
    ("csv", Kind::Csv),
    ("parquet", Kind::Parquet),
    ("avro", Kind::Avro),
    ("raw", Kind::Raw),
];

struct Files {
    /// Unless it is in S3 or HDFS.
    local: Option<String>,
    place: Place,
    format: TableFormat,
    poll_interval: Option<Duration>,
    forget_after: Option<Duration>,
    roll_bytes: Option<u64>,
    roll_age: Option<Duration>,
    gzip: bool,
    markers: Option<Markers>,
    secrets: Secrets,
}

pub(super) fn new(options: &Options) -> Result<Box<dyn Connector>> {
    let path = options.required("path")?;
    let format = TableFormat::new(options, &KINDS)?;
    let is_text = matches!(format.kind, Kind::Json | Kind::Csv);
    // Files are checked at each commit.
    options.duration("sink.rolling-policy.check-interval")?;
    Ok(Box::new(Files {
        local: lake::local_path(path).map_err(|cause| options.refused("path", cause))?.map(str::to_owned),
        place: lake::place(path).map_err(|cause| options.refused("path", cause))?,
        format,
        poll_interval: options.duration("source.monitor-interval")?,
        forget_after: options.duration("source.forget-after")?,
        roll_bytes: options.bytes("sink.rolling-policy.file-size")?,
        roll_age: options.duration("sink.rolling-policy.rollover-interval")?,
        gzip: is_text
            && options.choice("sink.compression", &[("none", false), ("gzip", true)])? == Some(true),
        markers: Markers::new(options)?,
        secrets: options.secrets.clone(),
    }))
}

impl Open for Files {
    fn open<T: Send + 'static>(&self, format: Format<T>, reading: &Reading<'_>) -> Spouted<T> {
        match &self.local {
            Some(path) => reading.spout(
                FileSpout::new(path, format)
                    .when(reading.mode.follow, FileSpout::follow)
                    .with(self.poll_interval, FileSpout::poll_interval)
                    .with(self.forget_after, FileSpout::forget_after),
            ),
            None => reading.spout(
                ObjectSpout::new(self.place.clone(), format)
                    .when(reading.mode.follow, ObjectSpout::follow)
                    .with(self.poll_interval, ObjectSpout::poll_interval)
                    .with(self.forget_after, ObjectSpout::forget_after),
            ),
        }
    }
}

impl Connector for Files {
    fn infer_columns(&self) -> Result<Vec<TableColumn>> {
        infer::columns(self.local.as_deref(), &self.place, &self.format)
            .map_err(|mistake| Mistake { message: self.secrets.hide(&mistake.message), ..mistake })
    }

    fn read(&self, reading: &Reading<'_>) -> Result<Source> {
        self.format.read(reading, self)
    }

    fn writes_retractions(&self) -> bool {
        true
    }

    fn write(&self, writing: &Writing<'_>, feed: &mut dyn Feed) -> Result<()> {
        if self.local.as_deref().unwrap_or(self.place.path()).contains('*') {
            return Err(Mistake::new(format_args!(
                "the table '{}' is written, so its path must be a folder",
                writing.table
            )));
        }
        let columns = writing.columns;
        if let Some(column) = columns.all.iter().find(|it| it.name.name == OPERATION && !feed.appends()) {
            let message = format!(
                "the files get a column '{OPERATION}' of their own, since this query changes its rows"
            );
            return Err(Mistake::new(message).help("rename the table's").at(column.name.span));
        }
        let encoder = Encoder::new(
            columns.in_records(),
            Style { with_operation: !feed.appends(), ..self.format.style()? },
        );
        let format = self.format.write_format(&encoder)?.when(self.gzip, |format| format.gzip());
        let folders = Vec::from_iter(columns.partitioned_by.iter().map(|&at| (at, columns.all[at].clone())));
        let end_of =
            self.markers.as_ref().map(|markers| markers.end_of_partition(&folders)).transpose()?.flatten();
        let timed = if end_of.is_some() { feed.timed_rows()? } else { None };
        let end_of = end_of.filter(|_| timed.is_some());
        let sink = ObjectSink::<Change<Row>>::new(self.place.clone(), format)
            .encode_with(move |out, changes, _| {
                out.encode(&Vec::from_iter(changes.iter().map(|it| encoder.record(it))))
            })
            .with(self.roll_bytes, ObjectSink::roll_at_bytes)
            .with(self.roll_age, ObjectSink::roll_after)
            .when(self.markers.is_some(), ObjectSink::with_success_markers)
            .when(!folders.is_empty(), |sink| {
                sink.partition_with(move |change, partition| {
                    for (at, column) in &folders {
                        let value =
                            Spelled { cell: change.row().at(*at).cell(), data_type: &column.data_type };
                        partition.push(&column.name.spelled, value);
                    }
                    if let Some(end) = end_of.as_ref().and_then(|end_of| end_of(change.row())) {
                        partition.end_at(end);
                    }
                    Ok(())
                })
            });
        match timed {
            Some(rows) => rows.map(Change::Insert).sink_in_parts(writing.name, sink),
            None => feed.changes()?.sink_in_parts(writing.name, sink),
        }
        Ok(())
    }
}
