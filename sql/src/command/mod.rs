//! The `leister-sql` command.

mod explain;
mod load;
mod print;
mod run;
mod serve;
mod shell;

use std::process::ExitCode;

use clap::Parser;
use leister::cli;
use regex::Regex;

/// Exactly-once streaming SQL
#[derive(Parser)]
#[command(name = "leister-sql", version)]
enum Command {
    /// Run a file of SQL to the end of its input and print each SELECT, or serve its views
    Run(Box<run::Options>),
    /// Show a job's plans, its states and what bounds each. It reads no input
    Explain(explain::Options),
    /// Query a running job, at a prompt or from standard input
    Shell(shell::Options),
}

/// Does what the process's arguments say, and gives the exit code.
pub fn main() -> ExitCode {
    let command = Command::parse();
    cli::show_warnings();
    // Plans are also dropped by recursion, so everything happens on the large stack.
    let done = crate::syntax::limits::with_large_stack(|| match command {
        Command::Run(options) => run::run(&options),
        Command::Shell(options) => shell::run(&options),
        Command::Explain(options) => explain::run(&options).map(|()| ExitCode::SUCCESS),
    });
    done.unwrap_or_else(|error| Err(error.into())).unwrap_or_else(|error| {
        cli::note(format_args!("leister-sql: {}", plain(&leister::Error::from(error).to_string())));
        ExitCode::FAILURE
    })
}

/// The library places an error in the topology's Rust, which means nothing to the author of a file of SQL.
fn plain(message: &str) -> String {
    let edits = [
        (r"`\w+` at [^`\n]*?\.rs:\d+(?:: |, in the \d+ records from [^\n]*?:\d+: )", ""),
        (r" at \S+\.rs:\d+", ""),
        (r"\bin select [0-9a-f]{32}", "in a SELECT"),
        (r"(\nhelp: [^\n]*) \(batch \d+[^\n]*\)$", "$1"),
    ];
    edits.into_iter().fold(crate::table::in_sql_terms(message), |message, (pattern, plain)| match Regex::new(
        pattern,
    ) {
        Ok(pattern) => pattern.replace_all(&message, plain).into_owned(),
        Err(_) => message,
    })
}
