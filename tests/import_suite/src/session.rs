use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

/// A database's shell that stays connected, so that it can hold a transaction open.
pub struct Session(Child);

impl Session {
    pub fn new(mut shell: Command) -> Self {
        Self(shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    /// Returns when the statements have run.
    pub fn run(&mut self, sql: &str) {
        writeln!(self.0.stdin.as_mut().unwrap(), "{sql}; SELECT 'done';").unwrap();
        let mut lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "done"), "the shell ended at {sql}");
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        self.0.wait().unwrap();
    }
}
