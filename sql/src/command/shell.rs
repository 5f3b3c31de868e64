//! `leister-sql shell`

use std::io::{self, IsTerminal, Read};
use std::process::ExitCode;

use anyhow::Context;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use leister::cli::remote::{Refusal, Remote};
use leister::cli::{note, print};
use rustyline::error::ReadlineError;

use super::print::Format;
use crate::read::{TABLE_FUNCTION, Table};
use crate::syntax::limits::TEXT_BYTES;

const HELP: &str =
    "End a SELECT with a semicolon. \\d lists the views, \\d NAME shows one's columns, and \\q quits.";

#[derive(clap::Args)]
pub(super) struct Options {
    #[command(flatten)]
    remote: Remote,
    /// How results are printed [default: table on a terminal, else csv]
    #[arg(long)]
    format: Option<Format>,
}

pub(super) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let mut shell = Shell { options, unsent: String::new() };
    if !io::stdin().is_terminal() {
        // A script stops at its first error.
        let mut script = Vec::new();
        io::stdin().take(TEXT_BYTES as u64 + 1).read_to_end(&mut script)?;
        anyhow::ensure!(script.len() <= TEXT_BYTES, "the input is longer than {} MiB", TEXT_BYTES >> 20);
        let script = String::from_utf8(script).context("the input is not UTF-8")?;
        for line in script.trim_start_matches('\u{feff}').lines() {
            if !shell.take(line)? {
                return Ok(ExitCode::SUCCESS);
            }
        }
        return shell.send(&shell.unsent).map(|()| ExitCode::SUCCESS);
    }
    shell.ask("SELECT 1")?;
    note(HELP);
    let (mut editor, mut entry) = (rustyline::DefaultEditor::new()?, String::new());
    loop {
        match editor.readline(if shell.unsent.is_empty() { "sql> " } else { "...> " }) {
            Ok(line) => {
                entry = format!("{entry}\n{line}");
                match shell.take(&line) {
                    Ok(true) => {}
                    Ok(false) => return Ok(ExitCode::SUCCESS),
                    Err(error) => note(leister::Error::from(error)),
                }
            }
            Err(ReadlineError::Interrupted) => shell.unsent.clear(),
            Err(ReadlineError::Eof) => return Ok(ExitCode::SUCCESS),
            Err(error) => return Err(error.into()),
        }
        if shell.unsent.is_empty() {
            editor.add_history_entry(std::mem::take(&mut entry).trim())?;
        }
    }
}

struct Shell<'a> {
    options: &'a Options,
    /// The start of a statement.
    unsent: String,
}

impl Shell<'_> {
    /// Sends the statements that this line ends. Returns whether to go on.
    fn take(&mut self, line: &str) -> anyhow::Result<bool> {
        let words = Vec::from_iter(line.trim().trim_end_matches(';').split_whitespace());
        match words[..] {
            ["\\q" | "quit" | "exit"] if self.unsent.is_empty() => return Ok(false),
            ["\\?" | "help"] if self.unsent.is_empty() => note(HELP),
            ["\\d" | "\\dt"] if self.unsent.is_empty() => self.send("SHOW TABLES")?,
            ["\\d", name] if self.unsent.is_empty() => self.send(&format!("DESCRIBE {name}"))?,
            _ => {
                let mut text = std::mem::take(&mut self.unsent) + line + "\n";
                while line.contains(';')
                    && let Some(end) = end_of_statement(&text)
                {
                    self.send(text.drain(..end).as_str())?;
                }
                if !is_blank(&text) {
                    self.unsent = text;
                }
            }
        }
        Ok(true)
    }

    fn send(&self, statement: &str) -> anyhow::Result<()> {
        if is_blank(statement) {
            return Ok(());
        }
        let Table { columns, rows } = self.ask(statement.trim())?;
        print(|out| self.options.format.unwrap_or_default().print(&columns, rows.into_iter(), out))
    }

    fn ask(&self, statement: &str) -> anyhow::Result<Table> {
        // The server has the limit on time.
        let reply = self.options.remote.post(&format!("/drpc/{TABLE_FUNCTION}"), statement, None);
        let reply = reply.map_err(|error| match error.downcast_ref::<Refusal>() {
            Some(refusal) if refusal.status == 404 => {
                anyhow::anyhow!("the server there is not that of a SQL job")
            }
            Some(refusal) if refusal.status == 400 => {
                let cause = refusal.cause.trim_start_matches("Request failed: ");
                anyhow::anyhow!(cause.replace(|c: char| c.is_control() && c != '\n', " "))
            }
            _ => error,
        })?;
        serde_json::from_str(&reply).context("the reply is not that of a SQL job")
    }
}

/// Whether it has nothing but spaces, comments and semicolons.
fn is_blank(text: &str) -> bool {
    let begins_with_word = text.trim_start().starts_with(char::is_alphabetic);
    let is_blank = |token: &Token| matches!(token, Token::Whitespace(_) | Token::SemiColon);
    !begins_with_word
        && Tokenizer::new(&GenericDialect, text).tokenize().is_ok_and(|all| all.iter().all(is_blank))
}

/// The place after the first semicolon that is in no text or comment.
fn end_of_statement(text: &str) -> Option<usize> {
    let mut tokens = Vec::new();
    // What comes before an open quote still counts.
    let _ = Tokenizer::new(&GenericDialect, text).tokenize_with_location_into_buf(&mut tokens);
    let place = tokens.iter().find(|token| token.token == Token::SemiColon)?.span.start;
    let line: usize = text.split_inclusive('\n').take(place.line as usize - 1).map(str::len).sum();
    Some(line + text[line..].char_indices().nth(place.column as usize - 1)?.0 + 1)
}
