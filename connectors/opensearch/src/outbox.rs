//! A commit's rows as they wait in the batch log. Part of the stored format.
//!
//! Its first line is a [`Header`] in JSON. The rest is the body of a bulk request, with at most one item for an id.

use std::collections::HashSet;
use std::fmt::Write;

use leister_core::{Error, ErrorKind, Txid};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::document::Shape;

#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    /// The commit before this one, so that a gap shows.
    pub after: Txid,
    /// The external version of its upserts and deletes.
    pub version: u64,
    /// Begins the ids of its appended rows and dead letters. No other commit of any sink has it.
    pub prefix: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<Refusal>,
}

/// A row that the index does not take.
#[derive(Serialize, Deserialize)]
pub(crate) struct Refusal {
    /// As JSON.
    pub row: String,
    pub cause: String,
}

/// An action's line and, unless it is a delete, its document's. Each has its line end.
#[derive(Clone, Copy)]
pub(crate) struct Item<'a> {
    /// Its place among the items of the body.
    pub number: usize,
    pub lines: &'a str,
}

pub(crate) struct Outbox<'a> {
    pub header: Header,
    pub items: Vec<Item<'a>>,
}

impl<'a> Outbox<'a> {
    pub fn decode(bytes: &'a [u8]) -> Result<Self, Error> {
        let damaged = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Corrupt, format_args!("its outbox is damaged: {cause}"))
        };
        let text = str::from_utf8(bytes).map_err(|cause| damaged(&cause))?;
        let (header, body) = text.split_once('\n').ok_or_else(|| damaged(&"it has no header"))?;
        let header = serde_json::from_str(header).map_err(|cause| damaged(&cause))?;
        Ok(Self { header, items: items(body).ok_or_else(|| damaged(&"it is cut short"))? })
    }
}

/// The outbox of the JSON rows that go, and of those that come. Of a key's rows, the last that comes counts.
/// `refuse` gives an error unless the row may be set aside.
pub(crate) fn encode(
    mut header: Header,
    [retracted, inserted]: &[Vec<String>; 2],
    shape: &Shape,
    refuse: impl Fn(&Refusal) -> Result<(), Error>,
) -> Result<Vec<u8>, Error> {
    let mut body = String::new();
    let mut seen = HashSet::new();
    let version = format!(r#""version":{},"version_type":"external_gte""#, header.version);
    let mut add = |number: usize, row: &str, stays: bool| {
        let source = shape.source(row)?;
        let Some(key) = &shape.key else {
            push_create(&mut body, format_args!("{}-{number}", header.prefix), &source);
            return Ok(());
        };
        let id = Value::from(shape.id(key, &source)?).to_string();
        if !seen.contains(&id) {
            let action = if stays { "index" } else { "delete" };
            body.extend(["{\"", action, "\":{\"_id\":", &id, ",", &version, "}}\n"]);
            body.extend(stays.then_some([&*source, "\n"]).into_iter().flatten());
            seen.insert(id);
        }
        Ok(())
    };
    let mut rows: Vec<_> = retracted.iter().map(|row| (row, false)).collect();
    rows.extend(inserted.iter().map(|row| (row, true)));
    if shape.key.is_some() {
        rows.reverse();
    }
    for (number, (row, stays)) in rows.into_iter().enumerate() {
        if let Err(cause) = add(number, row, stays) {
            let refusal = Refusal { row: row.clone(), cause };
            refuse(&refusal)?;
            header.refused.push(refusal);
        }
    }
    let header = serde_json::to_string(&header).map_err(|cause| Error::new(ErrorKind::Failed, cause))?;
    Ok([&*header, "\n", &body].concat().into_bytes())
}

/// The id must need no escaping.
pub(crate) fn push_create(body: &mut String, id: std::fmt::Arguments<'_>, source: &str) {
    // Writing to a string cannot fail.
    let _ = writeln!(body, "{{\"create\":{{\"_id\":\"{id}\"}}}}\n{source}");
}

/// None if the body is cut short.
pub(crate) fn items(mut body: &str) -> Option<Vec<Item<'_>>> {
    let mut items = Vec::new();
    while !body.is_empty() {
        let mut end = body.find('\n')? + 1;
        if !body.starts_with(r#"{"delete""#) {
            end += body[end..].find('\n')? + 1;
        }
        items.push(Item { number: items.len(), lines: &body[..end] });
        body = &body[end..];
    }
    Some(items)
}

impl<'a> Item<'a> {
    pub fn is_create(self) -> bool {
        self.lines.starts_with(r#"{"create""#)
    }

    pub fn id(self) -> String {
        let action: Value =
            serde_json::from_str(self.lines.lines().next().unwrap_or_default()).unwrap_or_default();
        let id = action.as_object().and_then(|action| action.values().next()?["_id"].as_str());
        id.unwrap_or_default().to_owned()
    }

    /// The document, or for a delete its action.
    pub fn record(self) -> &'a str {
        self.lines.lines().next_back().unwrap_or_default()
    }
}
