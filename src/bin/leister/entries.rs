//! What `leister inspect` says of a state, whether it reads a store or asks a server.

use leister::Txid;
use leister::cli::{note, print};

pub const TOO_MANY_ARGUMENTS: &str = "there are too many arguments; quote a key that has spaces in it";

pub fn no_key(state: &str, key: &str, txid: Txid) -> String {
    format!("state {state:?} has no key {key} at txid {txid}")
}

/// Prints a line for each key and value, which are JSON, and then their count.
pub fn print_entries<E>(entries: &[E], txid: Txid, json: impl Fn(&E) -> (&str, &str)) -> anyhow::Result<()> {
    print(|out| {
        entries
            .iter()
            .map(&json)
            .try_for_each(|(key, value)| writeln!(out, r#"{{"key":{key},"value":{value}}}"#))
    })?;
    note(format_args!("{} keys at txid {txid}", entries.len()));
    Ok(())
}
