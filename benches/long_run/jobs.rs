//! The two jobs, and how each is started.

use std::fmt;
use std::path::Path;
use std::process::Command;

use crate::programs::ROOT;

#[derive(Clone, Copy, PartialEq)]
pub enum Job {
    Shop,
    Sql,
}

impl Job {
    /// For a working folder beside `input`.
    pub fn command(self, programs: &Path, serves: bool) -> Command {
        let mut command;
        match self {
            Self::Shop => {
                command = Command::new(programs.join("examples/shop"));
                command.args(["../input", "--out", "."]);
            }
            Self::Sql => {
                command = Command::new(programs.join("leister-sql"));
                command.arg("run").arg(Path::new(ROOT).join("benches/long_run/job.sql"));
                command.args(if serves { ["--pg", "off"] } else { ["--format", "json"] });
            }
        }
        command.args(serves.then_some("--serve"));
        command.args(["--workers", "1", "--checkpoints", &format!("s3://bucket/{self}")]);
        command
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Shop => "shop",
            Self::Sql => "sql",
        })
    }
}
