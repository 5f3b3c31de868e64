//! A row as a document that the shell can read and query.

use leister_core::store::{Changes, Record, Role};
use leister_core::{Error, ErrorKind};
use mongodb::bson::raw::CStr;
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{RawBinaryRef, RawBson, RawBsonRef, RawDocument, RawDocumentBuf, cstr};

use crate::error::Failure;

/// Longer JSON stays text, since its BSON can be seven times as long.
const MAX_CONVERTED: usize = 512 << 10;

/// The field for a value as BSON, and the one for its JSON text.
type Fields = (&'static CStr, &'static CStr);
const VALUE: Fields = (cstr!("value"), cstr!("valueJson"));
const PREVIOUS: Fields = (cstr!("previous"), cstr!("previousJson"));

pub(crate) fn binary(bytes: &[u8]) -> RawBinaryRef<'_> {
    RawBinaryRef { subtype: BinarySubtype::Generic, bytes }
}

pub(crate) fn encode(role: Role, key: &str, record: Record<'_>) -> Result<RawDocumentBuf, Error> {
    let mut document = RawDocumentBuf::new();
    document.append(cstr!("_id"), key);
    if role == Role::Log {
        document.append(cstr!("bytes"), binary(record.value));
        document.append(cstr!("parts"), record.txid as i64);
        return Ok(document);
    }
    put_json(&mut document, VALUE, record.value)?;
    document.append(cstr!("txid"), record.txid as i64);
    if let Some(previous) = record.previous {
        put_json(&mut document, PREVIOUS, previous)?;
    }
    if let Some(due) = record.due {
        document.append(cstr!("due"), due);
    }
    Ok(document)
}

fn put_json(document: &mut RawDocumentBuf, (native, text): Fields, json: &[u8]) -> Result<(), Error> {
    let json = str::from_utf8(json).map_err(|_| Error::new(ErrorKind::Input, "a value is not JSON"))?;
    match to_bson(json) {
        Some(value) => document.append(native, value),
        None => document.append(text, json),
    }
    Ok(())
}

/// The value as BSON, if that gives the same JSON back. A field that starts with `$` would be an operator or a type.
fn to_bson(json: &str) -> Option<RawBson> {
    if json.len() > MAX_CONVERTED || json.contains("{\"$") || json.contains(",\"$") {
        return None;
    }
    let value: RawBson = serde_json::from_str(json).ok()?;
    (serde_json::to_string(&value).ok()? == json).then_some(value)
}

/// Adds a stored document to `rows`. The engine never reads a previous value.
pub(crate) fn decode(role: Role, document: &RawDocument, rows: &mut Changes) -> Result<(), Failure> {
    let key = document.get_str("_id")?;
    if role == Role::Log {
        let record = Record::new(document.get_i64("parts")? as u64, document.get_binary("bytes")?.bytes);
        rows.push(key.as_bytes(), Some(record));
        return Ok(());
    }
    let json = match document.get(VALUE.0.as_str())? {
        Some(value) => serde_json::to_vec(&value).map_err(crate::error::damaged)?,
        None => document.get_str(VALUE.1.as_str())?.into(),
    };
    let due = document.get("due")?.and_then(RawBsonRef::as_i64);
    rows.push(key.as_bytes(), Some(Record::new(document.get_i64("txid")? as u64, &json).with_due(due)));
    Ok(())
}
