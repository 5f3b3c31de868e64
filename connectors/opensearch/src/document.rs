//! Turns a row into a document, and its key into an id. The spelling of ids is part of the stored format.

use std::borrow::Cow;
use std::collections::HashMap;

use leister_core::remote::config_error;
use leister_core::{Error, ErrorKind};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_128;

const MAX_ID: usize = 512;

/// The default of the server's `http.max_content_length`.
const MAX_DOCUMENT: usize = 100 << 20;

/// A row as JSON on one line.
pub(crate) fn to_json(row: &impl Serialize) -> Result<String, Error> {
    let json = serde_json::to_string(row).map_err(|cause| {
        Error::new(ErrorKind::Input, format_args!("a row has no JSON form: {cause}; map it to another type"))
    })?;
    // A raw value keeps its line ends, which would split an item of a bulk. In JSON they are only white space.
    Ok(if json.contains('\n') { json.replace('\n', " ") } else { json })
}

/// How rows are read.
#[derive(Clone)]
pub(crate) struct Shape {
    pub key: Option<Vec<String>>,
    pub delimiter: char,
    /// The names of a tuple's members.
    pub fields: Vec<String>,
}

#[derive(Deserialize, PartialEq, Eq, Hash)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Shape {
    pub fn check(&self) -> Result<(), Error> {
        if self.key.as_ref().is_some_and(Vec::is_empty) {
            return Err(config_error("an upsert needs at least one field as its key"));
        }
        if self.delimiter == '\\' || self.delimiter.is_alphanumeric() {
            return Err(config_error("the key's delimiter must not be a letter, a digit or `\\`"));
        }
        Ok(())
    }

    /// The row as a JSON object, or why it cannot be one.
    pub fn source<'a>(&self, row: &'a str) -> Result<Cow<'a, str>, String> {
        if row.len() > MAX_DOCUMENT {
            return Err(format!("its {} bytes are over the limit of {MAX_DOCUMENT}", row.len()));
        }
        if row.starts_with('{') {
            return Ok(row.into());
        }
        let members = match serde_json::from_str::<Vec<&RawValue>>(row) {
            Ok(members) if members.len() == self.fields.len() => {
                members.into_iter().map(RawValue::get).collect()
            }
            _ if self.fields.len() == 1 => vec![row],
            _ => return Err("it is not a struct or a map, and `fields` does not name each member".to_owned()),
        };
        let mut source = Vec::from(*b"{");
        for (name, member) in self.fields.iter().zip(members) {
            if source.len() > 1 {
                source.push(b',');
            }
            serde_json::to_writer(&mut source, name).map_err(|cause| cause.to_string())?;
            source.push(b':');
            source.extend_from_slice(member.as_bytes());
        }
        source.push(b'}');
        String::from_utf8(source).map(Cow::Owned).map_err(|cause| cause.to_string())
    }

    /// Different keys get different ids.
    pub fn id(&self, key: &[String], source: &str) -> Result<String, String> {
        let fields: HashMap<Text<'_>, &RawValue> =
            serde_json::from_str(source).map_err(|cause| cause.to_string())?;
        let mut id = String::new();
        for (at, name) in key.iter().enumerate() {
            let json =
                fields.get(&Text(name.into())).ok_or_else(|| format!("it lacks the key's field {name:?}"))?;
            id.extend((at > 0).then_some(self.delimiter));
            let text = match json.get() {
                "null" => {
                    id.push_str("\\N");
                    continue;
                }
                json if json.starts_with('"') => {
                    serde_json::from_str::<Text<'_>>(json).map_err(|cause| cause.to_string())?.0
                }
                json => json.into(),
            };
            for (offset, c) in text.char_indices() {
                // A lone field needs only to differ from the spellings of null and of the empty text.
                let is_special =
                    if key.len() == 1 { c == '\\' && offset == 0 } else { c == '\\' || c == self.delimiter };
                id.extend(is_special.then_some('\\').into_iter().chain([c]));
            }
        }
        Ok(if id.is_empty() { "\\E".to_owned() } else { fit(id) })
    }
}

/// An id that is too long is cut short, and gets a hash of the whole.
pub(crate) fn fit(id: String) -> String {
    if id.len() <= MAX_ID {
        return id;
    }
    format!("{}~{:032x}", &id[..id.floor_char_boundary(MAX_ID - 33)], xxh3_128(id.as_bytes()))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::{Value, json};

    use super::*;

    fn id(key: &[&str], row: &Value) -> String {
        let key: Vec<_> = key.iter().map(|&name| name.to_owned()).collect();
        Shape { key: None, delimiter: '_', fields: Vec::new() }.id(&key, &row.to_string()).unwrap()
    }

    #[test]
    fn ids_keep_their_spelling() {
        let row = json!({ "a": "x_y\\z", "b": 7, "c": null, "d": "", "e": "é".repeat(300), "f": "\\N" });
        assert_eq!(id(&["a"], &row), r"x_y\z");
        assert_eq!(id(&["b", "a", "c", "d"], &row), r"7_x\_y\\z_\N_");
        assert_eq!([id(&["c"], &row), id(&["d"], &row), id(&["f"], &row)], [r"\N", r"\E", r"\\N"]);
        assert_eq!(id(&["e"], &row), "é".repeat(239) + "~06bd0527a824b185e0eec15945d8a29d");
    }

    #[test]
    fn different_keys_have_different_ids() {
        let letters = ["", "_", "\\", "N", "E"];
        let texts = letters.iter().flat_map(|a| letters.map(|b| format!("{a}{b}")));
        let long = ["a", "b"].map(|end| "x".repeat(600) + end);
        let values: HashSet<_> = texts.chain(long).map(Value::from).chain([Value::Null]).collect();
        let lone: HashSet<_> = values.iter().map(|a| id(&["a"], &json!({ "a": a }))).collect();
        assert_eq!(lone.len(), values.len());
        let pairs = values.iter().flat_map(|a| values.iter().map(move |b| json!({ "a": a, "b": b })));
        assert_eq!(pairs.map(|row| id(&["a", "b"], &row)).collect::<HashSet<_>>().len(), values.len().pow(2));
    }
}
