//! The text of each job, which is the same for both systems but for q13's table and q14's function.

use std::path::Path;

use anyhow::Context;

pub const COUNT: usize = 23;

pub struct Query {
    pub number: usize,
    columns: String,
    pub select: String,
}

impl Query {
    pub fn read(root: &Path, number: usize) -> anyhow::Result<Self> {
        let text = std::fs::read_to_string(root.join(format!("benches/sql/queries/q{number}.sql")))?;
        let (columns, select) = text
            .split_once("-- Gives: ")
            .and_then(|(_, rest)| rest.split_once('\n'))
            .context("no columns")?;
        Ok(Self { number, columns: columns.to_owned(), select: select.trim().to_owned() })
    }

    /// Flink has no `OVER` on rows that change.
    pub fn runs_on_flink(&self) -> bool {
        self.number != 6
    }

    /// How many of the first columns are the same on every run. The others depend on the clock, or on how a tie is broken.
    pub fn certain_columns(&self) -> usize {
        match self.number {
            9 => 13,
            12 => 0,
            18 | 19 => 3,
            _ => usize::MAX,
        }
    }

    /// The table `results`, and the statement that fills it.
    pub fn insert(&self, folder: &Path) -> String {
        let sink = match self.number {
            10 => format!(
                "PARTITIONED BY (dt, hm) WITH ('connector' = 'filesystem', 'path' = '{}', 'format' = 'csv', \
                 'sink.partition-commit.trigger' = 'partition-time', 'sink.partition-commit.delay' = '1 min', \
                 'sink.partition-commit.policy.kind' = 'success-file', \
                 'partition.time-extractor.timestamp-pattern' = '$dt $hm:00', 'sink.rolling-policy.rollover-interval' = '1min')",
                folder.join("q10").display()
            ),
            _ => "WITH ('connector' = 'blackhole')".to_owned(),
        };
        format!("CREATE TABLE results ({}) {sink};\nINSERT INTO results {}", self.columns, self.select)
    }
}

fn tables(input: &Path, side_input: &str) -> String {
    let events = include_str!("tables.sql").replace("{events}", &input.join("events").display().to_string());
    let path = input.join("side_input.csv");
    format!(
        "{events}CREATE TABLE side_input (key BIGINT, `value` VARCHAR) WITH ({side_input}, 'path' = '{}');\n",
        path.display()
    )
}

pub fn for_leister(input: &Path, last: &str) -> String {
    let function = "CREATE FUNCTION count_char(s VARCHAR, c VARCHAR) RETURNS BIGINT RETURN LENGTH(s) - LENGTH(REPLACE(s, c, ''))";
    format!(
        "{}{function};\n{last};\n",
        tables(input, "'connector' = 'filesystem', 'format' = 'csv', 'csv.header' = 'false'")
    )
}

/// Flink's files cannot be looked in, so the peer has a connector that holds the table in memory.
pub fn for_flink(input: &Path, last: &str) -> String {
    format!(
        "{}CREATE FUNCTION count_char AS 'leister.peers.CountChar';\n{last};\n",
        tables(input, "'connector' = 'side-input'")
    )
}
