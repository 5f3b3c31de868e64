//! Prints a crate's public items, one to a line, under the paths that its users write.
//!
//! The arguments are rustdoc's JSON files: the crate's, and then those of the crates that it re-exports from.
//! They are merged into one, so that the listing does not show which crate defines an item.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Context;
use serde_json::{Map, Value, json};

/// Users do not rely on these, and the compiler adds more of them from time to time.
const OTHER_AUTO_TRAITS: [&str; 5] =
    ["Freeze for", "Unpin for", "UnwindSafe for", "UnsafeUnpin for", "StructuralPartialEq for"];

/// Each file's ids are moved into a range of this size.
const IDS_PER_FILE: u64 = 1 << 20;

fn main() -> anyhow::Result<()> {
    let read = |path: String| anyhow::Ok(serde_json::from_slice(&std::fs::read(&path).context(path)?)?);
    let crates: Vec<Value> = std::env::args().skip(1).map(read).collect::<Result<_, _>>()?;
    let mut merged = merge(&crates)?;
    list_prelude_by_name(&mut merged);
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, merged.to_string())?;

    let api = public_api::Builder::from_rustdoc_json(file.path()).omit_blanket_impls(true).build()?;
    let mut lines: BTreeSet<_> = api.items().map(|item| item.to_string()).collect();
    lines.retain(|line| !OTHER_AUTO_TRAITS.iter().any(|name| line.contains(name)));
    lines.iter().for_each(|line| println!("{line}"));
    Ok(())
}

/// The entries of a file's `index` or `paths`, with their ids.
fn entries(table: &Value) -> impl Iterator<Item = (u64, &Value)> {
    table.as_object().into_iter().flatten().map(|(id, entry)| (id.parse().unwrap(), entry))
}

/// Identifies an item in every file that mentions it.
fn definition(summary: &Value) -> String {
    format!("{} {}", summary["kind"], summary["path"])
}

fn merge(crates: &[Value]) -> anyhow::Result<Value> {
    let with_offsets = || (0..).map(|number| number * IDS_PER_FILE).zip(crates);
    let mut defined = HashMap::new();
    let mut crate_names = HashSet::new();
    for (offset, file) in with_offsets() {
        for (id, summary) in entries(&file["paths"]).filter(|(_, summary)| summary["crate_id"] == 0) {
            defined.insert(definition(summary), offset + id);
            crate_names.insert(&summary["path"][0]);
        }
    }

    let mut index = Map::new();
    let mut paths = Map::new();
    for (offset, file) in with_offsets() {
        let new_id = |id: u64| {
            let summary = file["paths"].get(id.to_string()).filter(|summary| summary["crate_id"] != 0);
            summary.and_then(|summary| defined.get(&definition(summary))).copied().unwrap_or(offset + id)
        };
        // A file also holds copies of the traits that it implements.
        for (id, item) in entries(&file["index"]).filter(|(id, _)| new_id(*id) == offset + id) {
            let mut item = item.clone();
            item["id"] = json!(offset + id);
            item["links"] = json!({});
            renumber(&mut item["inner"], &new_id);
            index.insert((offset + id).to_string(), item);
        }
        for (id, summary) in entries(&file["paths"]) {
            let mut summary = summary.clone();
            // The path is printed only for an item that users cannot name.
            if crate_names.contains(&summary["path"][0]) {
                summary["path"] = json!([summary["path"].as_array().and_then(|path| path.last())]);
            }
            paths.insert(new_id(id).to_string(), summary);
        }
    }

    let mut merged = crates.first().context("name at least one JSON file")?.clone();
    merged["index"] = index.into();
    merged["paths"] = paths.into();
    Ok(merged)
}

/// Every number inside an item's `inner` is an id.
fn renumber(value: &mut Value, new_id: &impl Fn(u64) -> u64) {
    match value {
        Value::Number(id) => *id = new_id(id.as_u64().unwrap()).into(),
        Value::Array(values) => values.iter_mut().for_each(|value| renumber(value, new_id)),
        Value::Object(fields) => fields.values_mut().for_each(|value| renumber(value, new_id)),
        _ => {}
    }
}

/// Leaves each item one path, since which of two a signature shows depends on the order of the source.
fn list_prelude_by_name(merged: &mut Value) {
    let prelude = entries(&merged["index"]).find(|(_, item)| item["name"] == "prelude");
    let imports = prelude.and_then(|(_, item)| item["inner"]["module"]["items"].as_array().cloned());
    for id in imports.unwrap_or_default() {
        if let Some(import) = merged["index"][id.to_string()]["inner"].get_mut("use") {
            import["id"] = Value::Null;
        }
    }
}
