//! `'connector' = 'mysql'` imports a table from MySQL or MariaDB.

use leister::spout::MySql;

use super::database::{self, Import};
use crate::mistake::Result;
use crate::table::connector::{Connector, Reading, Source};
use crate::table::options::{Options, With};

struct Table {
    database: MySql,
    name: String,
    import: Import,
}

pub(super) fn new(options: &Options) -> Result<Box<dyn Connector>> {
    let database =
        MySql::new(database::url(options, "mysql")?).map_err(|cause| options.refused("url", cause))?;
    let database = database
        .with(options.duration("timeout")?, MySql::timeout)
        .with(options.text("ca-file"), MySql::ca_file);
    Ok(Box::new(Table {
        database,
        name: options.required("table")?.to_owned(),
        import: Import::new(options)?,
    }))
}

impl Connector for Table {
    fn read(&self, reading: &Reading<'_>) -> Result<Source> {
        self.import.read(self.database.clone(), &self.name, reading)
    }
}
