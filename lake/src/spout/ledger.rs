//! The positions of all objects. A batch touches only those that it moves.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use leister_core::Error;
use leister_core::spout::{Batch, Positions};

use super::position::{self, Part, Position, Share};

/// How many objects one batch marks as missing, or forgets.
const CHORES_PER_BATCH: usize = 10_000;

pub(super) struct Ledger {
    pub share: Share,
    objects: HashMap<Arc<str>, Known>,
    /// Those that have gone or come back, which their positions do not say yet.
    unmarked: VecDeque<Arc<str>>,
    /// Those that a listing has missed, by the time since when.
    missing: BTreeSet<(i64, Arc<str>)>,
}

#[derive(Default)]
struct Known {
    stride: Option<u64>,
    /// This process's, by index.
    parts: Vec<(u64, Position)>,
    missing_since: Option<i64>,
    is_missing: bool,
}

impl Ledger {
    pub fn new(share: Share, positions: &Positions) -> Result<Self, Error> {
        let mut ledger =
            Self { share, objects: HashMap::new(), unmarked: VecDeque::new(), missing: BTreeSet::new() };
        for entry in position::parse(positions) {
            let (part, position) = entry?;
            ledger.note(&part, position);
        }
        Ok(ledger)
    }

    pub fn urls(&self) -> impl Iterator<Item = &Arc<str>> {
        self.objects.keys()
    }

    pub fn stride(&self, url: &str) -> Option<u64> {
        self.objects.get(url).map_or(self.share.stride, |known| known.stride)
    }

    pub fn get(&self, part: &Part) -> Option<&Position> {
        let parts = &self.objects.get(&part.url)?.parts;
        parts.binary_search_by_key(&part.index, |(index, _)| *index).ok().map(|at| &parts[at].1)
    }

    /// Takes a position that is stored, or is about to be. It may be another process's.
    pub fn note(&mut self, part: &Part, position: Option<Position>) {
        let is_ours = self.share.owns(part);
        let known = self.objects.entry(part.url.clone()).or_default();
        let found = known.parts.binary_search_by_key(&part.index, |(index, _)| *index);
        let Some(position) = position else {
            found.into_iter().for_each(|at| _ = known.parts.remove(at));
            if known.parts.is_empty() {
                self.objects.remove(&part.url);
            }
            return;
        };
        known.stride = position.stride;
        known.missing_since = position.missing_since;
        match found {
            Ok(at) => known.parts[at].1 = position,
            Err(at) if is_ours => {
                // Most objects have one part, and there may be millions.
                known.parts.reserve_exact(1);
                known.parts.insert(at, (part.index, position));
            }
            Err(_) => {}
        }
    }

    /// Notes what a listing says of an object. Tells whether this process has left a part of it unfinished.
    pub fn set_missing(&mut self, url: &Arc<str>, is_missing: bool) -> bool {
        let Some(known) = self.objects.get_mut(url) else { return false };
        let is_new = is_missing && !known.is_missing && known.missing_since.is_none();
        known.is_missing = is_missing;
        let was_missing = known.parts.iter().any(|(_, position)| position.missing_since.is_some());
        if is_missing || was_missing || known.missing_since.is_some() {
            self.unmarked.push_back(url.clone());
        }
        is_new && known.parts.iter().any(|(_, position)| position.left > 0)
    }

    /// Marks the objects that have gone or come back, and forgets those that have been gone for `absence`. Says whether
    /// more is to be done.
    pub fn tidy<T: Send + 'static>(
        &mut self,
        absence: Duration,
        batch: &mut Batch<T>,
    ) -> anyhow::Result<bool> {
        let now = batch.clock().as_millis();
        let expiry = now.saturating_sub(absence.as_millis().try_into().unwrap_or(i64::MAX));
        for _ in 0..CHORES_PER_BATCH {
            if let Some(url) = self.unmarked.pop_front() {
                let Some(known) = self.objects.get_mut(&url) else { continue };
                let since = known.missing_since.or(Some(now)).filter(|_| known.is_missing);
                known.missing_since = since;
                for (index, position) in known.parts.iter_mut().filter(|(_, it)| it.missing_since != since) {
                    position.missing_since = since;
                    batch.set_position(&Part { url: url.clone(), index: *index }.partition(), position)?;
                }
                self.missing.extend(since.map(|since| (since, url)));
            } else if self.missing.first().is_some_and(|(since, _)| *since <= expiry)
                && let Some((since, url)) = self.missing.pop_first()
            {
                if self.objects.get(&url).is_some_and(|known| known.missing_since == Some(since)) {
                    for (index, _) in self.objects.remove(&url).unwrap_or_default().parts {
                        batch.forget_position(&Part { url: url.clone(), index }.partition());
                    }
                }
            } else {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
