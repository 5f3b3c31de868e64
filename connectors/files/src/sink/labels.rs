//! Puts a row's txid and operation before its own fields.

use leister_core::Txid;
use serde::Serialize;
use serde_json::value::RawValue;

/// Gives the JSON of a change's row, and its operation.
pub(super) type Split<T> = fn(&T) -> (serde_json::Result<String>, &'static str);

pub(super) fn label_all<'a, T: Serialize + 'a>(
    rows: impl IntoIterator<Item = &'a T>,
    txid: Option<Txid>,
    split: Option<Split<T>>,
) -> serde_json::Result<Vec<Box<RawValue>>> {
    let labelled = rows.into_iter().map(|row| {
        let (json, operation) = split.map(|split| split(row)).unzip();
        label(&json.unwrap_or_else(|| serde_json::to_string(row))?, txid, operation)
    });
    labelled.collect()
}

/// `row` is compact JSON. An object gains fields, and anything else becomes a list that begins with the labels.
fn label(row: &str, txid: Option<Txid>, operation: Option<&str>) -> serde_json::Result<Box<RawValue>> {
    let is_object = row.starts_with('{');
    let name = |name| if is_object { name } else { "" };
    let txid = txid.map(|txid| format!("{}{txid}", name("\"_txid\":")));
    let operation = operation.map(|operation| format!("{}\"{operation}\"", name("\"_op\":")));
    let own = row.strip_prefix(['{', '[']).and_then(|row| row.strip_suffix(['}', ']'])).unwrap_or(row);
    let parts = [txid.as_deref(), operation.as_deref(), Some(own).filter(|own| !own.is_empty())];
    let all = parts.into_iter().flatten().collect::<Vec<_>>().join(",");
    RawValue::from_string(if is_object { format!("{{{all}}}") } else { format!("[{all}]") })
}
