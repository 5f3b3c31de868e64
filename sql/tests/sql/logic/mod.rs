//! Runs the sqllogictest files of this folder. Each query is a job of its own, over the statements before it.
//!
//! | Text | Meaning |
//! |---|---|
//! | `CREATE [CHANGING] TABLE t (…)` | A table over a test spout |
//! | `FEED t`, and then lines of JSON | A batch, 1 s after the last. A line that begins with `-` retracts its row. |
//! | `-- open`, before a query | The input does not end. |
//! | `-- changes`, before a query | Its changes, and not its rows, each after the number of its batch. The input does not end. |

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use leister::sink::CollectSink;
use leister::testing::{Driver, TestSpout};
use leister::{Change, Error, Topology};
use leister_sql::Job;
use serde_json::Value;
use sqllogictest::{DB, DBOutput, DefaultColumnType, QueryExpect, Record, Runner};

type Row = BTreeMap<String, Option<String>>;

#[derive(Clone, Default)]
pub struct Database {
    /// The name and columns of each, and whether it changes.
    tables: Vec<(String, String, bool)>,
    batches: Vec<(String, Vec<Change<Value>>)>,
    statements: String,
    /// The number of columns of the next query, or 0 for a statement.
    width: Arc<Mutex<usize>>,
}

impl Database {
    fn job(
        &self,
        topology: &Topology,
        spouts: &[TestSpout<Change<Value>>],
        more: &str,
    ) -> Result<Job, Error> {
        let mut job = Job::new(topology)?;
        for ((name, columns, changes), spout) in self.tables.iter().zip(spouts) {
            let rows = topology.new_stream(name, spout.clone());
            if *changes {
                job.changing_table(name, columns, rows)?;
            } else {
                job.table(name, columns, rows.map(|(Change::Insert(row) | Change::Retract(row))| row))?;
            }
        }
        job.execute(&self.statements)?;
        job.execute(more)?;
        Ok(job)
    }

    fn spouts(&self) -> Vec<TestSpout<Change<Value>>> {
        self.tables.iter().map(|_| TestSpout::new()).collect()
    }

    pub fn statement(&mut self, sql: &str) -> Result<(), Error> {
        let table = sql.strip_prefix("CREATE TABLE ").or(sql.strip_prefix("CREATE CHANGING TABLE "));
        if let Some((name, columns)) = table.and_then(|rest| rest.strip_suffix(')')?.split_once(" (")) {
            self.tables.push((name.to_owned(), columns.to_owned(), sql.contains("CHANGING")));
        } else if let Some((name, lines)) = sql.strip_prefix("FEED ").and_then(|rest| rest.split_once('\n')) {
            let change = |line: &str| match line.strip_prefix('-') {
                Some(line) => Change::Retract(serde_json::from_str(line).unwrap()),
                None => Change::Insert(serde_json::from_str(line).unwrap()),
            };
            self.batches.push((name.to_owned(), lines.lines().map(change).collect()));
        } else {
            self.job(&Topology::new("test"), &self.spouts(), sql)?.build()?;
            self.statements += &format!("{sql};\n");
        }
        Ok(())
    }

    /// Each value as SQL casts it to text.
    pub fn query(&self, sql: &str, width: usize) -> Result<Vec<Vec<String>>, Error> {
        let names = Vec::from_iter(('a'..='z').take(width).map(|letter| format!("c{letter}")));
        let texts = Vec::from_iter(names.iter().map(|name| format!("CAST({name} AS VARCHAR) AS {name}")));
        let views = format!(
            "CREATE MATERIALIZED VIEW typed ({}) AS {sql};\nCREATE MATERIALIZED VIEW texts AS SELECT {} FROM typed",
            names.join(", "),
            texts.join(", ")
        );
        let (spouts, sink) = (self.spouts(), CollectSink::<Change<Row>>::new());
        let (mut driver, built) =
            Driver::start_with(Driver::config().workers(2).max_retries(0), |topology| {
                self.job(topology, &spouts, &views)?.build()?.changes("texts")?.sink("texts", sink.clone());
                Ok::<_, Error>(())
            })?;
        built?;
        let mut numbers = Vec::new();
        for (number, (table, rows)) in self.batches.iter().enumerate() {
            driver.feed(&spouts[self.tables.iter().position(|it| it.0 == *table).unwrap()], rows.clone())?;
            driver.advance(Duration::from_secs(1))?;
            numbers.resize(sink.rows().len(), number + 1);
        }
        if !sql.starts_with("-- open") && !sql.starts_with("-- changes") {
            spouts.iter().for_each(TestSpout::close);
        }
        driver.run()?;
        let shown = |text: Option<String>| {
            text.map_or("NULL".into(), |it| if it.is_empty() { "(empty)".into() } else { it })
        };
        let (mut rows, mut retracted) = (Vec::<Vec<String>>::new(), Vec::new());
        for (at, change) in sink.rows().into_iter().enumerate() {
            let sign = if let Change::Insert(_) = change { '+' } else { '-' };
            let (Change::Insert(row) | Change::Retract(row)) = change;
            let mut row = Vec::from_iter(row.into_values().map(shown));
            if sql.starts_with("-- changes") {
                row[0].insert_str(0, &format!("{} {sign} ", numbers[at]));
            } else if sign == '-' {
                retracted.push(row);
                continue;
            }
            rows.push(row);
        }
        retracted.iter().for_each(|row| drop(rows.remove(rows.iter().position(|it| it == row).unwrap())));
        rows.sort();
        Ok(rows)
    }
}

impl DB for Database {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let width = *self.width.lock().unwrap();
        if width == 0 {
            return self.statement(sql).map(|()| DBOutput::StatementComplete(0));
        }
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Any; width], rows: self.query(sql, width)? })
    }
}

/// A query that fails has one column.
fn run(file: &str) {
    let database = Database::default();
    let width = database.width.clone();
    let mut runner = Runner::new(|| std::future::ready(Ok(database.clone())));
    let path = format!("{}/tests/sql/logic/{file}.slt", env!("CARGO_MANIFEST_DIR"));
    let failures = sqllogictest::parse_file(path).unwrap().into_iter().filter_map(|record| {
        *width.lock().unwrap() = match &record {
            Record::Query { expected: QueryExpect::Results { types, .. }, .. } => types.len(),
            other => matches!(other, Record::Query { .. }).into(),
        };
        runner.run(record).err().map(|failure| failure.display(false).to_string())
    });
    let failures = Vec::from_iter(failures);
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

macro_rules! files {
    ($($file:ident)*) => {$(
        #[test]
        fn $file() {
            run(stringify!($file));
        }
    )*};
}

files!(aggregates functions joins nested order rejects statements types windows);
