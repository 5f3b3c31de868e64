//! The file and stdout sinks.

mod csv;
mod file_recovery;
mod file_restore;
mod file_rolling;
mod in_a_topology;
mod labels;
mod parts;
mod stdout;

use std::fs;
use std::path::Path;

/// The name and text of each file that shows in a folder, in the order of their names.
fn files(folder: &Path) -> Vec<(String, String)> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.filter(|name| !name.starts_with('.')).collect();
    names.sort();
    names.into_iter().map(|name| (name.clone(), fs::read_to_string(folder.join(name)).unwrap())).collect()
}

fn texts(folder: &Path) -> Vec<String> {
    files(folder).into_iter().map(|(_, text)| text).collect()
}
