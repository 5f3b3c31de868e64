//! The part of MySQL and MariaDB in the import of a table.

use std::time::{Duration, Instant};

use leister_core::{Error, ErrorKind};
use leister_database::{Column, Connection, Dialect, Kind, Stage, Table};

use crate::catalog::describe;
use crate::client::{Client, literal};

/// A statement takes its time and its numbers before InnoDB knows of it. Only MariaDB numbers statements. In MySQL,
/// the same one again on its connection is taken for the first, which only makes the wait longer.
const STATEMENTS: &str = "
    SELECT CONCAT('the statement ', CONCAT_WS('-', CRC32(INFO) /*M! , QUERY_ID */), ' of the connection ', ID)
    FROM information_schema.PROCESSLIST WHERE INFO NOT LIKE 'SELECT /* leister */%' AND ID <> CONNECTION_ID()";

const IS_REPLICA: &str = "
    SELECT 1 FROM information_schema.PROCESSLIST
    WHERE USER = 'system user' AND COMMAND IN ('Connect', 'Query', 'Slave_IO', 'Slave_SQL', 'Slave_worker')
    UNION SELECT 1 FROM DUAL WHERE @@read_only";

pub(crate) struct Importer {
    client: Client,
    timeout: Duration,
    /// That of the table that was described.
    engine: String,
}

impl Importer {
    pub fn new(client: Client, timeout: Duration) -> Self {
        Self { client, timeout, engine: String::new() }
    }

    /// The transactions that have written. The server renews their list only if nobody has read it for 0.1 s, so it
    /// counts only if it shows this very query.
    fn writers(&mut self) -> Result<Vec<String>, Error> {
        let began = Instant::now();
        while began.elapsed() < self.timeout {
            let token = format!("{:016x}", fastrand::u64(..));
            self.client.run("START TRANSACTION WITH CONSISTENT SNAPSHOT")?;
            let rows: Vec<[String; 3]> = self.client.rows(&format!(
                "SELECT trx_query LIKE '%{token}%', trx_rows_modified, trx_id
                 FROM information_schema.INNODB_TRX"
            ))?;
            self.client.run("COMMIT")?;
            if rows.iter().any(|[is_own, ..]| is_own == "1") {
                let writers = rows.iter().filter(|[_, rows, ..]| rows != "0");
                return Ok(writers.map(|[.., id]| format!("the InnoDB transaction {id}")).collect());
            }
            std::thread::sleep(Duration::from_millis(
                fastrand::u64(110..200) + began.elapsed().as_millis() as u64 / 4,
            ));
        }
        let message = "information_schema.INNODB_TRX stays out of date, as others read it ten times a second";
        Err(Error::new(ErrorKind::Unavailable, message))
    }
}

impl Connection for Importer {
    fn dialect(&self) -> Dialect {
        Dialect { literal: typed_literal, compares_rows: false }
    }

    fn describe(&mut self, name: &str) -> Result<Table, Error> {
        let table;
        (table, self.engine) = describe(&mut self.client, name)?;
        Ok(table)
    }

    fn select(&mut self, sql: &str, row: &mut dyn FnMut(&[u8]) -> Result<(), Error>) -> Result<(), Error> {
        self.client.select(&sql.replacen("SELECT", "SELECT /* leister */", 1), row)
    }

    fn open_work(&mut self, stage: Stage) -> Result<Vec<String>, Error> {
        match stage {
            Stage::Running => Ok(self.client.rows(STATEMENTS)?.into_iter().map(|[name]| name).collect()),
            Stage::Written => self.writers(),
        }
    }

    fn blind_spot(&mut self, _: &Table, _: &Column) -> Result<Option<String>, Error> {
        // The first has its transactions listed, and the others have none.
        if !["InnoDB", "MyISAM", "Aria"].contains(&self.engine.as_str()) {
            return Ok(Some(format!(
                "the server does not list the transactions of {}; use InnoDB",
                self.engine
            )));
        }
        match self.client.run("SELECT COUNT(*) FROM information_schema.INNODB_TRX") {
            Err(error) if error.kind() == ErrorKind::Config => {
                return Ok(Some(
                    "the user may not see others' transactions; run `GRANT PROCESS ON *.* TO …`".into(),
                ));
            }
            outcome => outcome?,
        }
        let is_clustered =
            self.client.rows("SHOW VARIABLES LIKE 'wsrep_on'")?.iter().any(|[_, on]| on == "ON");
        let sees_all = !is_clustered && self.client.rows::<0>(IS_REPLICA)?.is_empty();
        let cause = "the server is a replica, which does not see the transactions of others; read from the only writer";
        Ok((!sees_all).then(|| cause.into()))
    }
}

/// A number in quotes would be compared as a float.
fn typed_literal(column: &Column, text: &str) -> String {
    let is_made_of =
        |text: &str, others: &str| text.chars().all(|it| it.is_ascii_digit() || others.contains(it));
    match (column.kind, text.strip_prefix("\\x")) {
        (Kind::Integer | Kind::Decimal, _) if is_made_of(text, "-.") => text.to_owned(),
        (Kind::Instant | Kind::DateTime, _) if is_made_of(text, "-.: ") => format!("'{text}'"),
        (Kind::Bytes, Some(digits)) if is_made_of(digits, "abcdef") => format!("X'{digits}'"),
        _ => literal(text),
    }
}
