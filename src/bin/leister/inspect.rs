//! `leister inspect`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;

use anyhow::{Context, bail, ensure};
use leister::cli::{print, store_at};
use leister::inspect::{LogInfo, Reader};
use leister::store::EmbeddedStore;
use leister::{Answer, Txid};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::entries::{TOO_MANY_ARGUMENTS, no_key, print_entries};
use crate::json::{Json, Unpacked};

#[derive(clap::Args)]
#[command(mut_arg("url", |arg| arg.help("Read a running job through its server, at http://HOST:PORT")))]
#[command(
    override_usage = "leister inspect DIR [STATE [KEY]]\n       leister inspect --store URL [STATE [KEY]]\n       \
                      leister inspect --url URL [STATE [KEY]]"
)]
pub struct Options {
    /// The data folder, unless there is a --store or --url; then a state; then a key, as text or as JSON
    #[arg(value_name = "DIR STATE KEY", required_unless_present_any = ["store", "url"], allow_negative_numbers = true)]
    #[arg(value_hint = clap::ValueHint::DirPath)]
    arguments: Vec<OsString>,
    /// Read redis://…, postgres://…, mongodb://… or cassandra://… instead of a data folder
    #[arg(long, value_name = "URL", conflicts_with = "url")]
    store: Option<String>,
    /// The topology whose log to read in that store
    #[arg(long, value_name = "NAME", default_value = crate::wordcount::NAME, requires = "store")]
    topology: String,
    #[command(flatten)]
    remote: crate::remote::Remote,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let mut arguments = options.arguments.iter();
    if options.remote.url.is_some() {
        let arguments: Vec<_> = arguments.map(|argument| argument.to_string_lossy()).collect();
        return crate::inspect_running::run(&options.remote, &arguments);
    }
    let reader = match &options.store {
        Some(url) => Reader::open(store_at(url)?, &options.topology)?,
        None => {
            let dir = arguments.next().context("name a data folder")?;
            ensure!(!dir.to_string_lossy().contains("://"), "a URL goes after --store or --url");
            Reader::open(EmbeddedStore::open_read_only(dir)?, &options.topology)?
        }
    };
    let arguments: Vec<_> = arguments.map(|argument| argument.to_string_lossy()).collect();
    if options.store.is_some() {
        return show::<Json, Json>(&reader, &arguments);
    }
    let log = reader.log()?;
    let state = arguments.first().and_then(|name| log.states.get(&**name));
    match state
        .map_or([None; 2], |state| [state.signed_keys, state.signed_values])
        .map(|it| it != Some(false))
    {
        [true, true] => show::<Unpacked<true>, Unpacked<true>>(&reader, &arguments),
        [true, false] => show::<Unpacked<true>, Unpacked<false>>(&reader, &arguments),
        [false, true] => show::<Unpacked<false>, Unpacked<true>>(&reader, &arguments),
        [false, false] => show::<Unpacked<false>, Unpacked<false>>(&reader, &arguments),
    }
}

/// A key or value, read from the store's encoding.
trait Stored: DeserializeOwned + Ord {
    fn json(&self) -> &str;
}

impl Stored for Json {
    fn json(&self) -> &str {
        &self.0
    }
}

impl<const SIGNED: bool> Stored for Unpacked<SIGNED> {
    fn json(&self) -> &str {
        self.0.json()
    }
}

fn show<K: Stored, V: Stored>(reader: &Reader, arguments: &[Cow<'_, str>]) -> anyhow::Result<()> {
    match arguments {
        [] => show_log(reader, &reader.log()?),
        [state] => show_entries::<K, V>(reader, state),
        [state, key] => {
            let Answer { value, txid, .. } = find::<K, V>(reader, state, key)?;
            let value = value.with_context(|| no_key(state, key, txid))?;
            print(|out| writeln!(out, "{}", value.json()))
        }
        _ => bail!(TOO_MANY_ARGUMENTS),
    }
}

fn show_log(reader: &Reader, log: &LogInfo) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Shown<'a> {
        topology: &'a str,
        txid: Txid,
        stopped_cleanly: bool,
        states: BTreeMap<&'a str, serde_json::Value>,
        spouts: BTreeMap<&'a str, BTreeMap<&'a str, &'a RawValue>>,
    }

    let mut states = BTreeMap::new();
    for (name, state) in &log.states {
        let kind = state.kind.to_string();
        let mut shown = serde_json::json!({ "kind": kind, "keys": state.keys, "location": state.location });
        shown["disk_bytes"] = reader.disk_bytes(name)?.into();
        if let Some(it) = &state.watermark {
            shown["watermark"] =
                serde_json::json!({ "time": it.time, "latest": it.latest, "held_by": it.held_by });
        }
        states.insert(name.as_str(), shown);
    }
    let mut spouts = BTreeMap::new();
    for (name, positions) in &log.spouts {
        let parsed = positions.iter().map(|(partition, json)| {
            let position = serde_json::from_str(json.unwrap_or("null"));
            position.map(|position| (partition, position))
        });
        let parsed: Result<_, _> = parsed.collect();
        spouts.insert(
            name.as_str(),
            parsed.with_context(|| format!("a position of spout {name:?} is damaged"))?,
        );
    }
    let LogInfo { ref topology, txid, stopped_cleanly, .. } = *log;
    let shown = Shown { topology, txid, stopped_cleanly, states, spouts };
    let json = serde_json::to_string_pretty(&shown)?;
    print(|out| writeln!(out, "{json}"))
}

fn show_entries<K: Stored, V: Stored>(reader: &Reader, state: &str) -> anyhow::Result<()> {
    let Answer { value: mut entries, txid, .. } = reader.scan::<K, V>(state)?;
    entries.sort_unstable();
    print_entries(&entries, txid, |(key, value)| (key.json(), value.json()))
}

/// The value of the key that is this text or, failing that, this JSON.
fn find<K: Stored, V: Stored>(reader: &Reader, state: &str, key: &str) -> anyhow::Result<Answer<Option<V>>> {
    let mut answer = reader.get(state, key)?;
    let (None, Ok(json)) = (&answer.value, serde_json::from_str::<serde_json::Value>(key)) else {
        return Ok(answer);
    };
    answer = reader.get(state, &json)?;
    // JSON does not say how a struct's fields are ordered or how wide a number is, so the encoding can differ.
    if answer.value.is_none() && !json.is_string() {
        let wanted = Json::compact(serde_json::from_str(key)?);
        let mut found = reader.scan_where(state, |key: &K, _| key.json() == wanted.0)?;
        answer.value = found.value.pop().map(|(_, value)| value);
        answer.txid = found.txid;
    }
    Ok(answer)
}
