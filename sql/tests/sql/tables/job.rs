//! Runs the command in a folder of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

/// A column of each type.
pub const ALL_TYPES: &str = "id INT, flag BOOLEAN, tiny TINYINT, big BIGINT, share REAL, ratio DOUBLE, \
    price DECIMAL(7, 2), wide DECIMAL(38, 10), word VARCHAR, raw BYTES, born DATE, alarm TIME, seenAt TIMESTAMP(3), \
    tags ARRAY<VARCHAR>, counts MAP<INT, DECIMAL(30, 1)>, home ROW<zipCode INT, visits ARRAY<ROW<at TIMESTAMP(3)>>>";

/// Rows of [`ALL_TYPES`], as the command prints them.
pub fn all_types() -> Vec<Value> {
    let number = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    let nothing = json!({
        "id": 2, "flag": null, "tiny": null, "big": null, "share": null, "ratio": "-Infinity", "price": null, "wide": null,
        "word": null, "raw": null, "born": null, "alarm": null, "seenAt": null, "tags": null, "counts": null, "home": null,
    });
    let full = json!({
        "id": 1, "flag": true, "tiny": -128, "big": i64::MAX, "share": 0.1, "ratio": 1e-300, "price": number("-12345.60"),
        "wide": 0.5, "word": "a \"b\",\nü", "raw": "AP8=", "born": "1969-12-31", "alarm": "23:59:58.000123",
        "seenAt": "2026-03-01T14:00:00.123Z", "tags": ["x", null, ""], "counts": {"7": 1.5},
        "home": {"zipCode": 501, "visits": [{"at": "1901-01-01T00:00:00Z"}, null]},
    });
    vec![full, nothing]
}

pub fn files(path: &str, format: &str) -> String {
    format!("'connector' = 'filesystem', 'path' = '{path}', 'format' = '{format}'")
}

pub fn sorted(mut rows: Vec<Value>) -> Vec<Value> {
    rows.sort_by_cached_key(Value::to_string);
    rows
}

pub struct Job {
    folder: TempDir,
    /// Is given each command before it runs.
    pub prepare: Box<dyn Fn(&mut Command)>,
}

/// What a table holds.
#[derive(Debug)]
pub struct Read {
    pub rows: Vec<Value>,
    /// Each as `source:line: cause`.
    pub rejected: Vec<String>,
}

impl Job {
    pub fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), prepare: Box::new(|_| {}) }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn write_rows(&self, name: &str, rows: &[Value]) -> &Self {
        self.write(name, String::from_iter(rows.iter().map(|row| format!("{row}\n"))))
    }

    /// The paths of the files in and below a folder, from there, but for hidden ones.
    pub fn list(&self, folder: &str) -> Vec<String> {
        fn walk(folder: &Path) -> Vec<PathBuf> {
            let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
            let shown = entries.filter(|path| !path.file_name().unwrap().to_str().unwrap().starts_with('.'));
            shown.flat_map(|path| if path.is_dir() { walk(&path) } else { vec![path] }).collect()
        }
        let root = self.path(folder);
        let mut names = Vec::from_iter(
            walk(&root).iter().map(|it| it.strip_prefix(&root).unwrap().display().to_string()),
        );
        names.sort();
        names
    }

    pub fn text_of(&self, folder: &str) -> String {
        self.list(folder)
            .iter()
            .map(|name| fs::read_to_string(self.path(folder).join(name)).unwrap())
            .collect()
    }

    pub fn command(&self, verb: &str, sql: &str) -> Command {
        self.write("job.sql", sql);
        let mut command = Command::new(env!("CARGO_BIN_EXE_leister-sql"));
        command.current_dir(&self.folder).args([verb, "job.sql"]);
        (self.prepare)(&mut command);
        command
    }

    /// What a run that succeeds prints.
    pub fn text(&self, sql: &str, flags: &[&str]) -> String {
        let Output { status, stdout, stderr } = self.command("run", sql).args(flags).output().unwrap();
        assert!(status.success(), "{sql}\n{}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    pub fn run(&self, sql: &str, flags: &[&str]) -> Vec<Value> {
        sorted(self.text(sql, flags).lines().map(|line| serde_json::from_str(line).unwrap()).collect())
    }

    /// What a run that fails says.
    pub fn failure(&self, sql: &str) -> String {
        let output = self.command("run", sql).output().unwrap();
        assert!(!output.status.success(), "it ran: {sql}");
        String::from_utf8(output.stderr).unwrap()
    }

    pub fn read(&self, columns: &str, options: &str) -> Read {
        self.query(&format!("CREATE TABLE t ({columns}) WITH ({options})"), columns, "SELECT * FROM t")
    }

    /// `columns` are those that the query gives.
    pub fn query(&self, tables: &str, columns: &str, query: &str) -> Read {
        let sql = format!(
            "{tables};
            CREATE TABLE good ({columns}) WITH ('connector' = 'print');
            CREATE TABLE bad (source VARCHAR, line BIGINT, cause VARCHAR) WITH ('connector' = 'print');
            INSERT INTO good {query};
            INSERT INTO bad SELECT source, line, cause FROM dead_letters;"
        );
        let (mut bad, rows): (Vec<_>, _) =
            self.run(&sql, &[]).into_iter().partition(|row| row.get("cause").is_some());
        bad.sort_by_key(|row| row["line"].as_u64());
        let text = |row: &Value, name: &str| row[name].as_str().unwrap_or_default().to_owned();
        let rejected =
            bad.iter().map(|row| format!("{}:{}: {}", text(row, "source"), row["line"], text(row, "cause")));
        Read { rows, rejected: rejected.collect() }
    }
}

impl Read {
    /// Each rejection has these parts, in order.
    #[track_caller]
    pub fn rejects(&self, expected: &[(&str, &str)]) {
        assert_eq!(self.rejected.len(), expected.len(), "{self:#?}");
        for (found, (place, cause)) in self.rejected.iter().zip(expected) {
            assert!(
                found.contains(&format!("{place}: ")) && found.contains(cause),
                "{place}, {cause}: {found}"
            );
        }
    }

    #[track_caller]
    pub fn is(&self, rows: &[Value]) {
        self.rejects(&[]);
        assert_eq!(self.rows, sorted(rows.to_vec()));
    }
}
