//! Finds the objects that keys, folders and globs stand for.

use std::sync::Arc;

use glob::Pattern;
use leister_core::Error;
use leister_core::remote::config_error;

use super::remote::retrying;
use crate::names::{GLOB, is_key_passed_over};
use crate::storage::{Object, Place, Storage};

pub(super) struct Selection {
    pub inputs: Vec<Input>,
    /// The URLs of objects or folders, with no `/` at the end.
    excluded: Vec<String>,
}

pub(super) struct Input {
    pub place: Place,
    root: String,
    /// What every key starts with, and the folders of that.
    prefix: String,
    folder: String,
    /// For what lies below `folder`.
    pattern: Option<Pattern>,
}

impl Input {
    fn new(place: &Place) -> Result<Self, Error> {
        let path = place.path();
        let (prefix, folder, pattern) = match path.find(['*', '?', '[']) {
            Some(wildcard) => {
                let folder = &path[..path[..wildcard].rfind('/').map_or(0, |slash| slash + 1)];
                let pattern = Pattern::new(path[folder.len()..].trim_end_matches('/'))
                    .map_err(|error| config_error(format_args!("{place}: bad glob: {}", error.msg)))?;
                (path[..wildcard].to_owned(), folder.to_owned(), Some(pattern))
            }
            None if path.is_empty() || path.ends_with('/') => (path.to_owned(), path.to_owned(), None),
            None => (format!("{path}/"), format!("{path}/"), None),
        };
        Ok(Self { place: place.clone(), root: place.storage().root(), prefix, folder, pattern })
    }

    fn selects(&self, key: &str) -> bool {
        let Some(below) = key.strip_prefix(&self.folder) else { return key == self.place.path() };
        let text = self.pattern.as_ref().map_or("", Pattern::as_str);
        // A folder that matches is read with all that it holds.
        let mut ends = below.match_indices('/').map(|(at, _)| at).chain([below.len()]);
        let matches = |pattern: &Pattern| ends.any(|end| pattern.matches_with(&below[..end], GLOB));
        key == self.place.path()
            || (self.pattern.as_ref().is_none_or(matches) && !is_key_passed_over(below, text))
    }

    /// Visits each object that it selects, until `visit` says to stop. Says whether the path names anything at all.
    pub fn list(&self, visit: &mut dyn FnMut(Arc<str>, Object) -> bool) -> Result<bool, Error> {
        let (storage, path) = (self.place.storage(), self.place.path());
        let mut visit = |object: Object| visit(format!("{}{}", self.root, object.key).into(), object);
        let mut exists = false;
        if !path.is_empty()
            && !path.ends_with('/')
            && !path.contains('*')
            && let Some(object) = retrying(|| storage.head(path))?
        {
            // An empty one may stand for a folder.
            if object.size > 0 {
                visit(object);
                return Ok(true);
            }
            exists = true;
        }
        let mut token: Option<String> = None;
        loop {
            let page = retrying(|| storage.list(&self.prefix, token.as_deref()))?;
            for object in page.objects {
                let is_selected = self.selects(&object.key);
                exists |= is_selected || self.pattern.is_none();
                if is_selected && !visit(object) {
                    return Ok(true);
                }
            }
            token = page.next;
            if token.is_none() {
                return Ok(exists);
            }
        }
    }

    pub fn no_match(&self) -> String {
        let path = self.place.path();
        match self.pattern.is_some() || path.is_empty() || path.ends_with('/') {
            true => format!("no object matches {}", self.place),
            false => format!("{} is no object or folder; for the names that start so, add `*`", self.place),
        }
    }
}

impl Selection {
    pub fn new(places: &[Place], excluded: &[Place]) -> Result<Self, Error> {
        let excluded =
            excluded.iter().map(|place| place.to_string().trim_end_matches('/').to_owned()).collect();
        Ok(Self { inputs: places.iter().map(Input::new).collect::<Result<_, _>>()?, excluded })
    }

    pub fn excludes(&self, url: &str) -> bool {
        let mut below = self.excluded.iter().filter_map(|excluded| url.strip_prefix(excluded));
        below.any(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// Whether an object with this URL would be among the input.
    pub fn covers(&self, url: &str) -> bool {
        let selects = |input: &Input| url.strip_prefix(&input.root).is_some_and(|key| input.selects(key));
        !self.excludes(url) && self.inputs.iter().any(selects)
    }

    /// The storage and the key of a URL, which need not be among the input any more.
    pub fn locate<'a>(&self, url: &'a str) -> Option<(&Arc<dyn Storage>, &'a str)> {
        let found = self.inputs.iter().filter_map(|input| Some((input, url.strip_prefix(&input.root)?)));
        let (input, key) = found.min_by_key(|(input, key)| !input.selects(key))?;
        Some((input.place.storage(), key))
    }
}
