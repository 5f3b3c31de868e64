//! `leister inspect --url`.

use anyhow::{Context, bail};
use leister::Txid;
use leister::cli::print;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::entries::{TOO_MANY_ARGUMENTS, no_key, print_entries};
use crate::remote::{Remote, escape};

#[derive(Deserialize)]
struct Entries<'a> {
    txid: Txid,
    #[serde(borrow)]
    entries: Vec<Entry<'a>>,
}

#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(borrow)]
    key: &'a RawValue,
    value: &'a RawValue,
}

const FOREIGN: &str = "the reply is not a Leister server's";

pub fn run(remote: &Remote, arguments: &[impl AsRef<str>]) -> anyhow::Result<()> {
    match arguments.iter().map(AsRef::as_ref).collect::<Vec<_>>()[..] {
        [] => {
            let overview: serde_json::Value =
                serde_json::from_str(&remote.get("/inspect")?).context(FOREIGN)?;
            print(|out| writeln!(out, "{overview:#}"))
        }
        [state] => {
            let reply = remote.get(&format!("/inspect/{}", escape(state)))?;
            let Entries { txid, mut entries } = serde_json::from_str(&reply).context(FOREIGN)?;
            entries.sort_unstable_by_key(|entry| entry.key.get());
            print_entries(&entries, txid, |entry| (entry.key.get(), entry.value.get()))
        }
        [state, key] => {
            let reply = remote.get(&format!("/inspect/{}?key={}", escape(state), escape(key)))?;
            let Entries { txid, entries } = serde_json::from_str(&reply).context(FOREIGN)?;
            let entry = entries.first().with_context(|| no_key(state, key, txid))?;
            print(|out| writeln!(out, "{}", entry.value))
        }
        _ => bail!(TOO_MANY_ARGUMENTS),
    }
}
