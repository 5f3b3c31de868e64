//! Puts a row's txid and operation before its own fields.

use leister_core::Txid;
use serde_json::value::RawValue;

/// `row` is compact JSON. An object gains fields, and anything else becomes a list that begins with the labels.
pub(super) fn label(
    row: &str,
    txid: Option<Txid>,
    operation: Option<&str>,
) -> serde_json::Result<Box<RawValue>> {
    let is_object = row.starts_with('{');
    let name = |name| if is_object { name } else { "" };
    let txid = txid.map(|txid| format!("{}{txid}", name("\"_txid\":")));
    let operation = operation.map(|operation| format!("{}\"{operation}\"", name("\"_op\":")));
    let own = row.strip_prefix(['{', '[']).and_then(|row| row.strip_suffix(['}', ']'])).unwrap_or(row);
    let parts = [txid.as_deref(), operation.as_deref(), Some(own).filter(|own| !own.is_empty())];
    let all = parts.into_iter().flatten().collect::<Vec<_>>().join(",");
    RawValue::from_string(if is_object { format!("{{{all}}}") } else { format!("[{all}]") })
}
