//! The sink, on a folder and on a storage in memory that fails.
#![allow(clippy::unwrap_used)]

mod attempt;
mod formats;
mod jobs;
mod memory;
mod partitions;
mod random;
mod recovery;
mod rolling;

use std::collections::BTreeMap;

use leister_lake::Place;

/// Every object of a place, by its path.
fn objects(place: &Place) -> BTreeMap<String, Vec<u8>> {
    let storage = place.storage();
    let listed = storage.list(place.path(), None).unwrap().objects.into_iter();
    let read = listed.filter_map(|object| {
        let bytes =
            if object.size == 0 { Vec::new() } else { storage.read(&object, 0..object.size).unwrap()? };
        Some((object.key[place.path().len()..].to_owned(), bytes))
    });
    read.collect()
}

/// The text of each file that shows.
fn files(place: &Place) -> BTreeMap<String, String> {
    let shown = objects(place).into_iter().filter(|(path, _)| !path.starts_with('.'));
    shown.map(|(path, bytes)| (path, String::from_utf8(bytes).unwrap())).collect()
}

/// The rows that show, if each is a number.
fn numbers(place: &Place) -> Vec<u64> {
    let mut all =
        Vec::from_iter(files(place).values().flat_map(|text| text.lines()).map(|row| row.parse().unwrap()));
    all.sort_unstable();
    all
}

#[track_caller]
fn assert_tidy(place: &Place) {
    let hidden = Vec::from_iter(objects(place).into_keys().filter(|path| path.starts_with('.')));
    assert!(matches!(&hidden[..], [note] if note.contains("/notes/")), "{hidden:?}");
}
