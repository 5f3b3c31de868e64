//! Finds the files whose paths differ only in a date.

use hashbrown::HashMap;
use leister_lake::names::{Dates, dates};

use super::rotation::{earlier_names, file_name, uncompressed};
use super::tracked::Tracked;

/// A file's place in a dated series.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub series: usize,
    pub dates: Dates,
    /// A file with a later date is there, or the log that this one was rotated from.
    pub has_successor: bool,
}

/// By file. One that is alone in its series has no place.
pub(super) fn places(files: &[Tracked]) -> Vec<Option<Place>> {
    let mut all = HashMap::<String, Vec<(Dates, usize)>>::new();
    let mut undated = hashbrown::HashSet::new();
    for (at, file) in files.iter().enumerate().filter(|(_, file)| file.is_listed()) {
        match dates(uncompressed(&file.position.path)) {
            Some((pattern, dates)) => all.entry(pattern).or_default().push((dates, at)),
            None => _ = undated.insert(file.position.path.as_str()),
        }
    }
    let mut places = vec![None; files.len()];
    for (series, members) in all.into_values().enumerate() {
        let Some((newest, at)) = members.iter().max().cloned() else { continue };
        let path = &files[at].position.path;
        let name = file_name(path);
        let folder = path.strip_suffix(&*name).unwrap_or_default();
        let has_log =
            earlier_names(&name).iter().any(|(log, _)| undated.contains(&*format!("{folder}{log}")));
        if has_log || members.iter().any(|(dates, _)| *dates < newest) {
            for (dates, at) in members {
                places[at] = Some(Place { series, has_successor: has_log || dates < newest, dates });
            }
        }
    }
    places
}
