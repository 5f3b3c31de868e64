//! Which bytes of the file are free. It is not stored, but derived from what is in use.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::store::embedded::header::HEADER;

/// How many holes are tried in the one size class whose holes may be too small.
const TRIES: usize = 16;

pub struct Space {
    /// The size of each hole, by offset. No two touch.
    holes: BTreeMap<u64, u64>,
    /// The offsets of the holes, by size class.
    classes: BTreeMap<u64, BTreeSet<u64>>,
    /// Everything from here on is free.
    pub end: u64,
}

/// The size, rounded down to its top three bits.
fn class_of(size: u64) -> u64 {
    let dropped = size.max(4).ilog2() - 2;
    size >> dropped << dropped
}

impl Space {
    pub fn new() -> Self {
        Self { holes: BTreeMap::new(), classes: BTreeMap::new(), end: HEADER }
    }

    /// `None` if the spans overlap.
    pub fn around(mut used: Vec<Range<u64>>) -> Option<Self> {
        used.sort_unstable_by_key(|span| span.start);
        let mut space = Self::new();
        for span in used {
            space.add_hole(space.end, span.start.checked_sub(space.end)?);
            space.end = span.end;
        }
        Some(space)
    }

    /// Takes about the lowest place that fits, which keeps the file short.
    pub fn allocate(&mut self, size: u64) -> u64 {
        self.allocate_below(size, self.end).unwrap_or_else(|| {
            self.end += size;
            self.end - size
        })
    }

    pub fn allocate_below(&mut self, size: u64, limit: u64) -> Option<u64> {
        let fitting = self.classes.range(class_of(size)..).filter_map(|(class, offsets)| {
            offsets.iter().take(TRIES).find(|offset| *class >= size || self.holes[offset] >= size)
        });
        let offset = *fitting.min().filter(|offset| **offset < limit)?;
        let hole = self.take_hole(offset)?;
        self.add_hole(offset + size, hole - size);
        Some(offset)
    }

    pub fn free(&mut self, mut span: Range<u64>) {
        if let Some((&before, &size)) = self.holes.range(..span.start).next_back()
            && before + size == span.start
        {
            self.take_hole(before);
            span.start = before;
        }
        span.end += self.take_hole(span.end).unwrap_or(0);
        if span.end == self.end {
            self.end = span.start;
        } else {
            self.add_hole(span.start, span.end - span.start);
        }
    }

    fn add_hole(&mut self, offset: u64, size: u64) {
        if size > 0 {
            self.holes.insert(offset, size);
            self.classes.entry(class_of(size)).or_default().insert(offset);
        }
    }

    fn take_hole(&mut self, offset: u64) -> Option<u64> {
        let size = self.holes.remove(&offset)?;
        self.classes.get_mut(&class_of(size))?.remove(&offset);
        Some(size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn free_space_is_always_what_is_not_in_use_and_is_used_again() {
        let mut rng = fastrand::Rng::with_seed(0);
        let mut space = Space::new();
        let mut used = Vec::new();
        for _ in 0..2000 {
            if used.len() < rng.usize(..100) {
                let size = rng.u64(1..1000);
                let offset = space.allocate(size);
                used.push(offset..offset + size);
            } else if !used.is_empty() {
                space.free(used.swap_remove(rng.usize(..used.len())));
            }
            let derived = Space::around(used.clone()).unwrap();
            assert_eq!((&space.holes, space.end), (&derived.holes, derived.end));
            assert!(space.end < HEADER + 60_000);
        }
        assert!(Space::around(vec![HEADER..HEADER + 2, HEADER + 1..HEADER + 3]).is_none());
    }
}
