//! The rows of one key. Branches count their rows, so a row is found by its key or by its rank, from 0.

use std::ops::Range;

use smallvec::SmallVec;

use super::page::{Child, PAGE_BYTES, Page, PageFormat};
use super::page_key::{LONGEST_KEY, PageKey};
use super::sort_key::damaged;
use crate::encoding::Encode;
use crate::shard::{Shard, ValueFormat};
use crate::{Error, Txid};

/// The most sibling pages that one trip to the store fetches.
const READ_AHEAD: usize = 64;

/// Offsets in a page are 32 bits wide, and a branch holds a few keys.
const LARGEST_ROW: usize = 256 << 20;

pub(crate) type PageShard = Shard<PageKey, Page>;

/// Takes a row's key and value.
type Visit<'a> = dyn FnMut(&[u8], &[u8]) -> Result<(), Error> + 'a;

/// The place of each branch on the way to a leaf, and the index taken there.
type Path = SmallVec<[(usize, usize); 4]>;

/// It reads as of batch `txid`, and only that batch may change it.
pub struct Tree<'a> {
    shard: &'a mut PageShard,
    root: usize,
    txid: Txid,
    /// The user's key, for a root that is yet to be made.
    key: &'a [u8],
}

impl<'a> Tree<'a> {
    /// `key` may be empty if the root exists.
    pub(crate) fn new(shard: &'a mut PageShard, root: usize, txid: Txid, key: &'a [u8]) -> Self {
        Self { shard, root, txid, key }
    }

    /// The MessagePack of the user's key.
    pub(crate) fn key(&self) -> &[u8] {
        let long =
            self.page(self.root).and_then(|root| root.notes.as_ref()).filter(|notes| !notes.key.is_empty());
        long.map_or_else(|| self.shard.key(self.root).user_key(), |notes| &notes.key)
    }

    pub(crate) fn len(&self) -> u64 {
        self.page(self.root).map_or(0, Page::rows)
    }

    /// A number that is higher than any that the tree has given since it was last empty.
    pub(crate) fn next_number(&mut self) -> u64 {
        let root = self.edit(self.root);
        root.counter += 1;
        root.counter
    }

    pub(crate) fn set_due(&mut self, due: Option<i64>) {
        self.shard.set_due(self.root, self.txid, due);
    }

    /// Makes the key due by `due` at the latest.
    pub(crate) fn advance_due(&mut self, due: i64) {
        self.shard.advance_due(self.root, self.txid, due);
    }

    /// The last row that the end of the input has dealt with, or nothing.
    pub(crate) fn swept(&self) -> &[u8] {
        self.page(self.root).and_then(|root| root.notes.as_ref()).map_or(&[], |notes| &notes.swept)
    }

    pub(crate) fn set_swept(&mut self, row: &[u8]) {
        if self.swept() != row && self.page(self.root).is_some() {
            self.edit(self.root).notes.get_or_insert_default().swept = row.to_vec();
        }
    }

    /// How many rows have a lesser key.
    pub(crate) fn rank(&mut self, key: &[u8]) -> Result<u64, Error> {
        let mut rank = 0;
        let leaf = self.descend(key, |page, _, index| rank += page.rows_before(index))?;
        Ok(rank + self.page(leaf).map_or(0, |leaf| leaf.search(key).unwrap_or_else(|index| index)) as u64)
    }

    /// The ranks of the rows from one key up to, but not including, another.
    pub(crate) fn ranks(&mut self, from: &[u8], to: &[u8]) -> Result<Range<u64>, Error> {
        let start = self.rank(from)?;
        Ok(start..self.rank(to)?.max(start))
    }

    pub(crate) fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, Error> {
        let leaf = self.descend(key, |_, _, _| {})?;
        Ok(self.page(leaf).and_then(|leaf| Some(leaf.entry(leaf.search(key).ok()?).1)))
    }

    /// What `read` makes of the key of the first row from `from` on.
    pub(crate) fn first<T>(
        &mut self,
        from: &[u8],
        read: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let leaf = self.descend(from, |_, _, _| {})?;
        let Some(page) = self.page(leaf) else { return Ok(None) };
        let index = page.search(from).unwrap_or_else(|index| index);
        if index < page.len() || leaf == self.root {
            return Ok((index < page.len()).then(|| read(page.entry(index).0)).flatten());
        }
        let rank = self.rank(from)?;
        let mut first = None;
        self.visit(rank..rank + 1, false, &mut |key, _| {
            first = read(key);
            Ok(())
        })?;
        Ok(first)
    }

    pub(crate) fn visit(
        &mut self,
        ranks: Range<u64>,
        reversed: bool,
        visit: &mut Visit<'_>,
    ) -> Result<(), Error> {
        self.visit_under(self.root, ranks, reversed, visit)
    }

    /// Says why the store would refuse a page with this row.
    #[inline]
    pub(crate) fn check(&self, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        let size = key.len() + value.len() + if self.key.len() > LONGEST_KEY { self.key.len() } else { 0 };
        if size > PAGE_BYTES { self.check_large(size, value) } else { Ok(()) }
    }

    fn check_large(&self, size: usize, value: &[u8]) -> anyhow::Result<()> {
        anyhow::ensure!(size <= LARGEST_ROW, "a row takes {size} bytes, over the limit of 256 MiB");
        let Some(map) = self.shard.store() else { return Ok(()) };
        // Besides the row, a page can have small ones and its parents its key.
        let mut page = Page::default();
        page.insert(0, &vec![0; size - value.len() + 2 * PAGE_BYTES], value);
        let mut bytes = Vec::new();
        PageFormat.encode(map.codec(), &page, &mut bytes)?;
        map.check(&(self.shard.key(self.root) as &dyn Encode).key_bytes(map.codec())?, &bytes)
    }

    /// Adds a row, or replaces its value. Returns whether it is new.
    pub(crate) fn insert(&mut self, key: &[u8], value: &[u8]) -> Result<bool, Error> {
        let (mut path, mut place) = self.path_to(key)?;
        let leaf = self.edit(place);
        let found = leaf.search(key);
        let mut changed = found.unwrap_or_else(|index| index);
        if found.is_ok() {
            leaf.replace(changed, key, value);
        } else {
            leaf.insert(changed, key, value);
        }
        let mut split = leaf.split(changed);
        while let Some((parent, index)) = path.pop().filter(|_| found.is_err() || split.is_some()) {
            let second =
                split.map(|(key, page)| self.add_page(page).map(|child| (key, child))).transpose()?;
            place = parent;
            changed = index + 1;
            let branch = self.edit(place);
            let mut child = branch.child(index);
            child.rows += u64::from(found.is_err());
            child.rows = child.rows.saturating_sub(second.as_ref().map_or(0, |(_, second)| second.rows));
            branch.set_child(index, child);
            split = second.and_then(|(key, second)| {
                branch.insert(changed, &key, &second.to_bytes());
                branch.split(changed)
            });
        }
        if let Some((key, second)) = split {
            self.deepen(&key, second)?;
        }
        Ok(found.is_err())
    }

    /// Adds rows without values, for as long as each goes after all others and the last page has room. Returns how
    /// many it has added.
    pub(crate) fn append<'r>(&mut self, rows: impl Iterator<Item = &'r [u8]>) -> Result<usize, Error> {
        let mut path = Path::new();
        let mut place = self.root;
        while let Some(last) = self.page(place).filter(|page| page.level > 0).map(|branch| branch.len() - 1) {
            path.push((place, last));
            place = self.child(place, last)?;
        }
        let mut added = 0;
        for row in rows {
            if !self.page(place).is_some_and(|leaf| leaf.takes_at_end(row)) {
                break;
            }
            let leaf = self.edit(place);
            leaf.insert(leaf.len(), row, &[]);
            added += 1;
        }
        if added > 0 {
            self.count_along(&path, added as i64);
        }
        Ok(added)
    }

    /// Returns whether the row was there.
    pub(crate) fn remove(&mut self, key: &[u8]) -> Result<bool, Error> {
        let (path, place) = self.path_to(key)?;
        let Some((Ok(index), rows)) = self.page(place).map(|leaf| (leaf.search(key), leaf.len())) else {
            return Ok(false);
        };
        if rows > 1 || path.is_empty() {
            self.edit(place).remove(index..index + 1);
            self.count_along(&path, -1);
        } else {
            let rank = self.rank(key)?;
            self.remove_ranks(rank..rank + 1)?;
        }
        Ok(true)
    }

    pub(crate) fn remove_ranks(&mut self, ranks: Range<u64>) -> Result<(), Error> {
        if ranks.is_empty() || ranks.start >= self.len() {
            return Ok(());
        }
        self.remove_under(self.root, ranks)?;
        while self.page(self.root).is_some_and(|root| root.level > 0 && root.len() <= 1) {
            let mut only = Page::default();
            if self.edit(self.root).len() == 1 {
                let place = self.child(self.root, 0)?;
                only = self.shard.change(place, self.txid).take().unwrap_or_default();
            }
            self.edit(self.root).swap_entries(&mut only);
        }
        Ok(())
    }

    #[inline]
    fn page(&self, place: usize) -> Option<&Page> {
        self.shard.value_as_of(place, self.txid)
    }

    #[inline]
    fn edit(&mut self, place: usize) -> &mut Page {
        self.shard.change(place, self.txid).get_or_insert_with(|| {
            let mut root = Page::default();
            if self.key.len() > LONGEST_KEY {
                root.notes.get_or_insert_default().key = self.key.to_vec();
            }
            root
        })
    }

    /// Gives the place of the leaf for a key. `passed` gets each branch on the way, its place, and the index taken.
    #[inline]
    fn descend(&mut self, key: &[u8], mut passed: impl FnMut(&Page, usize, usize)) -> Result<usize, Error> {
        let mut place = self.root;
        while let Some(branch) = self.page(place).filter(|page| page.level > 0) {
            let index = branch.child_for(key);
            passed(branch, place, index);
            place = self.child(place, index)?;
        }
        Ok(place)
    }

    /// The way to the leaf for a key, and its place.
    #[inline]
    fn path_to(&mut self, key: &[u8]) -> Result<(Path, usize), Error> {
        let mut path = Path::new();
        let leaf = self.descend(key, |_, place, index| path.push((place, index)))?;
        Ok((path, leaf))
    }

    /// Tells the branches above a leaf of the rows that it has gained or lost.
    fn count_along(&mut self, path: &Path, rows: i64) {
        for &(place, index) in path {
            let branch = self.edit(place);
            let child = branch.child(index);
            branch.set_child(index, Child { rows: child.rows.saturating_add_signed(rows), ..child });
        }
    }

    /// The place of a branch's child.
    fn child(&mut self, branch: usize, index: usize) -> Result<usize, Error> {
        let branch = self.page(branch).ok_or_else(damaged)?;
        let level = branch.level - 1;
        let place = self.shard.locate_one(self.shard.key(self.root).page(branch.child(index).page), true)?;
        self.require_level(place, level)
    }

    /// The places of some children of a branch, with one trip to the store.
    fn children(&mut self, branch: usize, indexes: Range<usize>) -> Result<SmallVec<[usize; 1]>, Error> {
        if indexes.len() == 1 {
            return Ok([self.child(branch, indexes.start)?].into());
        }
        let branch = self.page(branch).ok_or_else(damaged)?;
        let level = branch.level - 1;
        let keys: Vec<_> =
            indexes.map(|index| self.shard.key(self.root).page(branch.child(index).page)).collect();
        let places = self.shard.locate_keys(keys.len(), &|index| &keys[index])?;
        places.iter().map(|&place| self.require_level(place as usize, level)).collect()
    }

    fn require_level(&self, place: usize, level: u8) -> Result<usize, Error> {
        if self.page(place).is_some_and(|page| page.level == level) { Ok(place) } else { Err(damaged()) }
    }

    /// The children that have some of these ranks: the index of each, and its own ranks among them.
    fn overlaps(branch: &Page, ranks: &Range<u64>) -> SmallVec<[(usize, Range<u64>); 2]> {
        let mut found = SmallVec::new();
        let mut first = 0_u64;
        for index in 0..branch.len() {
            let rows = branch.child(index).rows;
            if first >= ranks.end {
                break;
            }
            if first.saturating_add(rows) > ranks.start {
                found.push((index, ranks.start.saturating_sub(first)..rows.min(ranks.end - first)));
            }
            first = first.saturating_add(rows);
        }
        found
    }

    /// Calls `each` with the place and the own ranks of the children that have some of these ranks.
    #[allow(clippy::type_complexity)]
    fn each_child(
        &mut self,
        branch: usize,
        ranks: &Range<u64>,
        reversed: bool,
        each: &mut dyn FnMut(&mut Self, usize, usize, Range<u64>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut overlaps = Self::overlaps(self.page(branch).ok_or_else(damaged)?, ranks);
        if reversed {
            overlaps.reverse();
        }
        for some in overlaps.chunks(READ_AHEAD) {
            let first = some[0].0.min(some[some.len() - 1].0);
            let places = self.children(branch, first..first + some.len())?;
            for (index, ranks) in some {
                each(self, *index, *places.get(index - first).ok_or_else(damaged)?, ranks.clone())?;
            }
        }
        Ok(())
    }

    fn visit_under(
        &mut self,
        place: usize,
        ranks: Range<u64>,
        reversed: bool,
        visit: &mut Visit<'_>,
    ) -> Result<(), Error> {
        let Some(page) = self.page(place).filter(|_| !ranks.is_empty()) else { return Ok(()) };
        if page.level > 0 {
            return self.each_child(place, &ranks, reversed, &mut |tree, _, child, ranks| {
                tree.visit_under(child, ranks, reversed, visit)
            });
        }
        let mut indexes = ranks.start as usize..ranks.end.min(page.len() as u64) as usize;
        while let Some(index) = if reversed { indexes.next_back() } else { indexes.next() } {
            let (key, value) = page.entry(index);
            visit(key, value)?;
        }
        Ok(())
    }

    /// A page goes once it is empty. Pages are never joined, so each holds a row at least.
    fn remove_under(&mut self, place: usize, ranks: Range<u64>) -> Result<(), Error> {
        let page = self.edit(place);
        if page.level == 0 {
            let end = page.len().min(ranks.end as usize);
            page.remove(end.min(ranks.start as usize)..end);
            return Ok(());
        }
        // From the last, so that the indexes of the others stay.
        self.each_child(place, &ranks, true, &mut |tree, index, child, ranks| {
            tree.remove_under(child, ranks.clone())?;
            let is_gone = tree.shard.change(child, tree.txid).take_if(|page| page.len() == 0).is_some();
            let branch = tree.edit(place);
            if is_gone {
                branch.remove(index..index + 1);
            } else {
                let child = branch.child(index);
                branch.set_child(index, Child { rows: child.rows - (ranks.end - ranks.start), ..child });
            }
            Ok(())
        })
    }

    fn add_page(&mut self, page: Page) -> Result<Child, Error> {
        let child = Child { page: self.next_number(), rows: page.rows() };
        let place = self.shard.locate_one(self.shard.key(self.root).page(child.page), false)?;
        *self.shard.change(place, self.txid) = Some(page);
        Ok(child)
    }

    /// Makes the root, which has just been split, the parent of both parts.
    fn deepen(&mut self, separator: &[u8], second: Page) -> Result<(), Error> {
        let mut first = Page::default();
        self.edit(self.root).swap_entries(&mut first);
        let level = first.level.checked_add(1).ok_or_else(damaged)?;
        let children = [self.add_page(first)?, self.add_page(second)?];
        let root = self.edit(self.root);
        root.level = level;
        root.insert(0, &[], &children[0].to_bytes());
        root.insert(1, separator, &children[1].to_bytes());
        Ok(())
    }
}

/// An empty root stays until here, so that it keeps its counter and its key meanwhile.
impl Drop for Tree<'_> {
    fn drop(&mut self) {
        if self.page(self.root).is_some_and(|root| root.len() == 0) {
            self.shard.remove(self.root, self.txid);
        }
    }
}
