//! Stored keys and rows as text for people.

use super::handle::StateHandle;
use crate::Data;
use crate::encoding::Encode;
use crate::plan::RowFormat;
use crate::rows::SortKey;
use crate::store::Codec;

impl StateHandle {
    /// Says how a state with rows, under keys of type `K`, is shown.
    pub(crate) fn show_rows<K: Data>(&self, show_row: fn(&[u8], &[u8]) -> String) {
        self.node.topology.plan().states[self.id].row_format = Some(row_format::<K>(show_row));
    }
}

fn row_format<K: Data>(show_row: fn(&[u8], &[u8]) -> String) -> RowFormat {
    let pack_key =
        |json: &str| (&serde_json::from_str::<K>(json)? as &dyn Encode).key_bytes(Codec::MessagePack);
    RowFormat { pack_key, show_key: show_as::<K>, show_row }
}

/// For the rows inside a durable view.
pub(super) fn untyped_rows() -> RowFormat {
    row_format::<serde_json::Value>(|key, value| format!("({} bytes)", key.len() + value.len()))
}

pub(super) fn show_typed_row<R: SortKey, V: Data>(mut key: &[u8], value: &[u8]) -> String {
    format!("{}: {}", R::read(&mut key).map_or_else(String::new, |row| row.shown()), show_as::<V>(value))
}

/// Some MessagePack of any type, as JSON.
pub(crate) fn show_packed(bytes: &[u8]) -> String {
    show_as::<serde_json::Value>(bytes)
}

fn show_as<T: Data>(bytes: &[u8]) -> String {
    match Codec::MessagePack.decode::<T>(bytes) {
        Ok(value) => json_or_size(&|codec, out| codec.encode(&value, out)),
        Err(_) => size(bytes),
    }
}

/// The JSON that `encode` gives or, of what has none, the size.
pub(super) fn json_or_size(encode: &dyn Fn(Codec, &mut Vec<u8>) -> anyhow::Result<()>) -> String {
    let mut bytes = Vec::new();
    if encode(Codec::Json, &mut bytes).is_ok() {
        return String::from_utf8_lossy(&bytes).into_owned();
    }
    bytes.clear();
    let _ = encode(Codec::MessagePack, &mut bytes);
    size(&bytes)
}

fn size(bytes: &[u8]) -> String {
    format!("({} bytes that JSON cannot show)", bytes.len())
}
