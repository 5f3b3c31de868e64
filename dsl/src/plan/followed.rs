//! What it takes to read and follow a state by its name, as JSON, without knowing its types.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::state::StateDef;
use crate::ids::{FunctionId, StateId};
use crate::store::Codec;
use crate::tuples::Tuples;
use crate::{Key, Value};

type WriteChange = fn(&[u8], Option<&[u8]>, &mut Vec<u8>) -> anyhow::Result<()>;

/// A state that clients can read. Its entries are written as `{"key":…,"value":…}`, with commas between.
#[derive(Clone, Copy)]
pub struct Followable {
    pub state: StateId,
    pub(crate) get: FunctionId,
    pub(crate) scan: FunctionId,
    write_row: fn(&mut dyn Tuples, usize, &mut Vec<u8>) -> serde_json::Result<()>,
    write_change: WriteChange,
}

impl Followable {
    pub(crate) fn new<K: Key, V: Value>(state: StateId, get: FunctionId, scan: FunctionId) -> Self {
        Self {
            state,
            get,
            scan,
            write_row: |rows, index, out| {
                let (key, value) = &rows.typed::<(K, V)>()[index];
                write_entry(key, Some(value), out)
            },
            write_change: |key, value, out| {
                let key: K = Codec::MessagePack.decode(key)?;
                let value: Option<V> = match value {
                    Some(value) => Some(Codec::MessagePack.decode(value)?),
                    None => None,
                };
                Ok(write_entry(&key, value.as_ref(), out)?)
            },
        }
    }

    /// The MessagePack of the key that some JSON stands for, if it is of the keys' type.
    pub fn pack_key(state: &StateDef, json: &str) -> Option<Vec<u8>> {
        let mut table = state.entry_type().new_table();
        table.decode_key(Codec::Json, json.as_bytes()).ok()?;
        table.key(0).key_bytes(Codec::MessagePack).ok()
    }

    /// Writes the rows of a scan, and stops early once `out` has more than `max_bytes`.
    pub fn write_rows(
        &self,
        rows: &mut dyn Tuples,
        max_bytes: usize,
        out: &mut Vec<u8>,
    ) -> anyhow::Result<()> {
        for index in 0..rows.count() {
            out.extend((index > 0).then_some(b','));
            (self.write_row)(rows, index, out)?;
            if out.len() > max_bytes {
                break;
            }
        }
        Ok(())
    }

    /// Writes what a batch reported for subscribers. A removed key is `{"key":…,"removed":true}`.
    pub fn write_changes(&self, mut changes: &[u8], out: &mut Vec<u8>) -> anyhow::Result<()> {
        const EMPTY_LIST: u8 = 0x90;
        while let [_pair, rest @ ..] = changes {
            let (key, rest) = split_value(rest)?;
            let (list, rest) = split_value(rest)?;
            (self.write_change)(key, (list != [EMPTY_LIST]).then(|| &list[1..]), out)?;
            changes = rest;
            out.extend((!changes.is_empty()).then_some(b','));
        }
        Ok(())
    }
}

/// The first MessagePack value, and what follows it.
fn split_value(bytes: &[u8]) -> anyhow::Result<(&[u8], &[u8])> {
    let mut rest = bytes;
    IgnoredAny::deserialize(&mut rmp_serde::Deserializer::new(&mut rest))?;
    Ok(bytes.split_at(bytes.len() - rest.len()))
}

fn write_entry(
    key: &impl Serialize,
    value: Option<&impl Serialize>,
    out: &mut Vec<u8>,
) -> serde_json::Result<()> {
    out.extend(br#"{"key":"#);
    serde_json::to_writer(&mut *out, key)?;
    match value {
        Some(value) => {
            out.extend(br#","value":"#);
            serde_json::to_writer(&mut *out, value)?;
        }
        None => out.extend(br#","removed":true"#),
    }
    out.push(b'}');
    Ok(())
}
