//! The `leister` command. It uses the library's public API and nothing else.

mod checkpoints;
mod control;
mod entries;
mod inspect;
mod inspect_running;
mod json;
mod query;
mod restore;
mod wordcount;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use leister::cli::{self, remote};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Exactly-once stream aggregation with millisecond queries
#[derive(Parser)]
#[command(name = "leister", version)]
enum Command {
    /// Count the words of files, folders, objects, standard input or Kafka topics
    Wordcount(Box<wordcount::Options>),
    /// Call a DRPC function of a running topology, and print its reply
    Query(query::Options),
    /// Show a store's or a running job's batch log, a state's entries or a key's value, as JSON. It changes nothing
    Inspect(inspect::Options),
    /// Have a running job take no more input. It goes on answering queries
    Pause(remote::Remote),
    /// End a pause
    Resume(remote::Remote),
    /// Have a running job copy its data folder, as of one commit
    Backup(control::Backup),
    /// Let a job go on from a backup, although its sinks have published since
    Restore(restore::Options),
    /// List the commits that checkpoints retain, or go back to one
    Checkpoints(checkpoints::Options),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let command = Command::parse();
    cli::show_warnings();
    let done = match command {
        Command::Wordcount(options) => wordcount::run(&options),
        Command::Query(options) => query::run(&options).map(|()| ExitCode::SUCCESS),
        Command::Inspect(options) => inspect::run(&options).map(|()| ExitCode::SUCCESS),
        Command::Pause(remote) => control::pause(&remote).map(|()| ExitCode::SUCCESS),
        Command::Resume(remote) => control::resume(&remote).map(|()| ExitCode::SUCCESS),
        Command::Backup(options) => control::backup(&options).map(|()| ExitCode::SUCCESS),
        Command::Restore(options) => restore::run(&options).map(|()| ExitCode::SUCCESS),
        Command::Checkpoints(options) => checkpoints::run(&options).map(|()| ExitCode::SUCCESS),
        Command::Completions { shell } => completions(shell).map(|()| ExitCode::SUCCESS),
    };
    done.unwrap_or_else(|error| {
        cli::note(format_args!("leister: {}", leister::Error::from(error)));
        ExitCode::FAILURE
    })
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "leister", &mut script);
    cli::print(|out| out.write_all(&script))
}
