//! `'connector' = 'postgres'` imports or writes a table, and `'postgres-cdc'` replicates one.

use leister::sink::PostgresSink;
use leister::spout::PostgresCdcSpout;
use leister::store::PostgresStore;

use super::database::{self, Import};
use super::upserts;
use crate::mistake::Result;
use crate::table::connector::{Connector, Feed, Reading, Source, Writing};
use crate::table::decode::{RowSeed, Rules};
use crate::table::encode::{Encoder, Style};
use crate::table::options::{Options, With};

/// The database, set to the table's schema, and the table's own name.
fn table(options: &Options) -> Result<(PostgresStore, String)> {
    let store = PostgresStore::new(database::url(options, "postgres")?)
        .map_err(|cause| options.refused("url", cause))?;
    let table = options.required("table")?;
    let (schema, table) = match (options.text("schema-name"), table.split_once('.')) {
        (None, Some((schema, table))) => (Some(schema), table),
        (schema, _) => (schema, table),
    };
    let store = store
        .with(schema, PostgresStore::schema)
        .with(options.duration("timeout")?, PostgresStore::timeout)
        .with(options.text("ca-file"), PostgresStore::ca_file);
    Ok((store, table.to_owned()))
}

struct Table {
    store: PostgresStore,
    name: String,
    import: Import,
    keeps_case: bool,
    dead_letter_table: Option<String>,
}

pub(super) fn new(options: &Options) -> Result<Box<dyn Connector>> {
    let (store, name) = table(options)?;
    Ok(Box::new(Table {
        store,
        name,
        import: Import::new(options)?,
        keeps_case: options.flag("sink.keep-case")? == Some(true),
        dead_letter_table: options.text("sink.dead-letter-table").map(str::to_owned),
    }))
}

impl Connector for Table {
    fn read(&self, reading: &Reading<'_>) -> Result<Source> {
        self.import.read(self.store.clone(), &self.name, reading)
    }

    fn write(&self, writing: &Writing<'_>, feed: &mut dyn Feed) -> Result<()> {
        let style = Style { is_typed: true, plain_decimals: true, ..Style::default() };
        let mut encoder = Encoder::new(writing.columns.in_records(), style);
        if !self.keeps_case {
            // As PostgreSQL folds a name without quotes.
            encoder.columns.iter_mut().for_each(|(_, name, _)| name.make_ascii_lowercase());
        }
        let key = Vec::from_iter(writing.columns.primary_key.iter().map(|&at| encoder.columns[at].1.clone()));
        let sink = match key.is_empty() {
            true => PostgresSink::append(self.store.clone(), &self.name),
            false => PostgresSink::upsert(self.store.clone(), &self.name, key),
        };
        let sink = sink
            .columns(encoder.columns.iter().map(|(_, name, _)| name))
            .with(self.dead_letter_table.as_ref(), PostgresSink::dead_letter_table);
        upserts::write(writing, feed, encoder, sink, PostgresSink::changes)
    }
}

struct Replica {
    store: PostgresStore,
    name: String,
    rules: Rules,
    slot: Option<String>,
    publication: Option<String>,
    skips_copy: bool,
    max_transaction_bytes: Option<u64>,
}

pub(super) fn replica(options: &Options) -> Result<Box<dyn Connector>> {
    let (store, name) = table(options)?;
    options.choice("decoding.plugin.name", &[("pgoutput", ())])?;
    Ok(Box::new(Replica {
        store,
        name,
        rules: database::rules(options)?,
        slot: options.text("slot.name").map(str::to_owned),
        publication: options.text("publication.name").map(str::to_owned),
        skips_copy: options.choice("scan.startup.mode", &[("initial", false), ("latest-offset", true)])?
            == Some(true),
        max_transaction_bytes: options.bytes("scan.max-transaction-size")?,
    }))
}

impl Connector for Replica {
    fn appends(&self) -> bool {
        false
    }

    /// A slot has one reader, and does not go back.
    fn reads_again(&self) -> bool {
        self.slot.is_none() && !self.skips_copy
    }

    fn read(&self, reading: &Reading<'_>) -> Result<Source> {
        let spout =
            PostgresCdcSpout::with_seed(self.store.clone(), &self.name, RowSeed::new(reading, &self.rules)?)
                .when(!reading.mode.follow, PostgresCdcSpout::bounded)
                .when(self.skips_copy, PostgresCdcSpout::without_copy)
                .with(self.slot.as_ref(), PostgresCdcSpout::slot)
                .with(self.publication.as_ref(), PostgresCdcSpout::publication)
                .with(self.max_transaction_bytes, |spout, bytes| spout.max_transaction_bytes(bytes as usize));
        Ok(Source::Changes(reading.spout(spout)))
    }
}
