//! A commit's object has a piece for each map, and a recovery reads the maps one after another. So that it takes a
//! request for each object and not for each piece, the first read of a small object fetches all of its pieces.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::manifest::Manifest;
use super::piece::SMALL;
use super::policy::Policy;
use crate::Error;
use crate::objects::Objects;

pub(super) struct ReadAhead {
    objects: Arc<dyn Objects>,
    /// By the name of each object that is worth it, where its pieces are.
    spans: HashMap<String, Range<u64>>,
    fetched: Mutex<HashMap<String, Arc<[u8]>>>,
}

impl ReadAhead {
    pub(super) fn new(objects: Arc<dyn Objects>, policy: &Policy, manifest: &Manifest) -> Self {
        let mut all = HashMap::<String, (u64, Range<u64>)>::new();
        for (_, piece) in manifest.maps.values().flat_map(|map| &map.tail) {
            let (pieces, span) = all.entry(piece.object.to_string()).or_insert((0, piece.bytes.clone()));
            *pieces += 1;
            *span = span.start.min(piece.bytes.start)..span.end.max(piece.bytes.end);
        }
        let mut all = Vec::from_iter(all);
        all.sort_by_cached_key(|(name, (_, span))| (span.end - span.start, name.clone()));
        let mut room = 4 * policy.part;
        let mut spans = HashMap::new();
        for (name, (pieces, span)) in all {
            let size = span.end - span.start;
            if size <= room.min((pieces - 1) * SMALL) {
                room -= size;
                spans.insert(name, span);
            }
        }
        Self { objects, spans, fetched: Mutex::default() }
    }
}

impl Objects for ReadAhead {
    fn location(&self) -> String {
        self.objects.location()
    }

    fn get(&self, name: &str, part: Option<Range<u64>>) -> Result<Option<Vec<u8>>, Error> {
        let (span, part) = match (self.spans.get(name), part) {
            (Some(span), Some(part)) if span.start <= part.start && part.end <= span.end => (span, part),
            (_, part) => return self.objects.get(name, part),
        };
        let known = self.fetched.lock().get(name).cloned();
        let bytes = match known {
            Some(bytes) => bytes,
            None => {
                let Some(bytes) = self.objects.get(name, Some(span.clone()))? else { return Ok(None) };
                self.fetched.lock().entry(name.to_owned()).or_insert(bytes.into()).clone()
            }
        };
        let within = |offset: u64| bytes.len().min((offset - span.start) as usize);
        Ok(Some(bytes[within(part.start)..within(part.end)].to_vec()))
    }

    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<(), Error> {
        self.objects.put(name, bytes)
    }

    fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool, Error> {
        self.objects.create(name, bytes)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, Error> {
        self.objects.list(folder)
    }

    fn delete(&self, names: &[String]) -> Result<(), Error> {
        self.objects.delete(names)
    }
}
