//! The tests that the import from every database must pass, and the job and the kills that they use.
#![cfg(unix)]

mod cases;
pub mod job;
mod session;

use std::process::Command;

pub use cases::*;
use leister::spout::Database;
pub use session::Session;

/// A running server with an empty database.
pub trait Subject {
    type Database: Database;

    /// The column types of a rising number, and of a time that the server fills in.
    const SERIAL: &str;
    const STAMP: &str;
    /// Text whose order is not that of its bytes.
    const WORD: &str;

    fn at(url: &str) -> Self::Database;
    fn url(&self) -> String;
    fn sql(&self, sql: &str) -> String;
    /// A shell that runs what it reads, and prints each result at once.
    fn shell(&self) -> Command;
    /// A table with the column `n`, of the numbers from 1 to `count`.
    fn numbers(count: u64) -> String;
    fn crash(&mut self);
    fn resume(&mut self);

    fn database(&self) -> Self::Database {
        Self::at(&self.url())
    }
}

/// Makes a test of each case, for the server that `$start` gives.
#[macro_export]
macro_rules! tests {
    ($start:expr) => {
        $crate::tests!($start => it_conforms odd_keys_are_read_once kills_and_a_crash_lose_nothing
            a_slow_transaction_is_not_skipped a_spout_that_is_held_back_holds_up_no_other mistakes_are_refused);
    };
    ($start:expr => $($case:ident)*) => {$(
        #[test]
        fn $case() {
            $crate::$case(|| $start);
        }
    )*};
}
