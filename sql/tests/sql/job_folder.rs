//! A job that is run again and again on one store, by the command.

use std::process::{Command, Stdio};

use harness::programs::Folder;

/// Writes `job.sql`, and gives the command that runs it and prints CSV. `flags` name the store.
pub fn run(folder: &Folder, job: &str, flags: &str) -> Command {
    std::fs::write(folder.path("job.sql"), job).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_leister-sql"));
    command.args(["run", "job.sql"]).args(flags.split_whitespace()).current_dir(folder.path(""));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}
