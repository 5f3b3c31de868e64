//! A hash table that can fetch the cells of many keys from memory at once, as a library's table cannot.

const FIRST_CELLS: usize = 8;
/// A table that fits the processor's cache is kept sparse, since there a collision costs more than a miss.
const SPARSE_BYTES: usize = 128 << 10;

/// What a [`Table`] holds. The default is an empty cell.
pub(crate) trait Cell: Copy + Default {
    fn is_empty(&self) -> bool;
}

/// Probes linearly, and never removes a cell by itself.
pub(crate) struct Table<C> {
    /// At most three quarters full, and a power of two long.
    cells: Vec<C>,
    len: usize,
}

impl<C: Cell> Default for Table<C> {
    fn default() -> Self {
        Self { cells: vec![C::default(); FIRST_CELLS], len: 0 }
    }
}

/// A table's form of a hash. The product spreads similar hashes, which would otherwise form long runs of cells.
#[inline]
pub(crate) fn spread(hash: u64) -> u32 {
    (hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

impl<C: Cell> Table<C> {
    /// Brings the cells of these hashes into the processor's cache. No branch waits for one, so the misses overlap.
    #[inline]
    pub fn warm(&self, hashes: &[u32]) {
        for &hash in hashes {
            std::hint::black_box(self.cells[self.home(hash)]);
        }
    }

    #[inline]
    pub fn find(&self, hash: u32, mut matches: impl FnMut(&C) -> bool) -> Option<&C> {
        let mut at = self.home(hash);
        loop {
            let cell = Some(&self.cells[at]).filter(|cell| !cell.is_empty())?;
            if matches(cell) {
                return Some(cell);
            }
            at = self.after(at);
        }
    }

    #[inline]
    pub fn insert(&mut self, cell: C, hash: impl Fn(&C) -> u32) {
        self.len += 1;
        let quarters = if size_of_val(&self.cells[..]) < SPARSE_BYTES { 1 } else { 3 };
        if self.len > self.cells.len() / 4 * quarters {
            self.grow(&hash);
        }
        self.put(hash(&cell), cell);
    }

    pub fn clear(&mut self) {
        // A table that was once far larger shrinks, so that clearing costs in proportion to what it held.
        self.cells.truncate((16 * std::mem::take(&mut self.len)).next_power_of_two().max(FIRST_CELLS));
        self.cells.fill(C::default());
    }

    /// It rises with the hash, so that growing writes in order.
    #[inline]
    fn home(&self, hash: u32) -> usize {
        ((u128::from(hash) * self.cells.len() as u128) >> 32) as usize
    }

    #[inline]
    fn after(&self, at: usize) -> usize {
        (at + 1) & (self.cells.len() - 1)
    }

    #[inline]
    fn put(&mut self, hash: u32, cell: C) {
        let mut at = self.home(hash);
        while !self.cells[at].is_empty() {
            at = self.after(at);
        }
        self.cells[at] = cell;
    }

    #[cold]
    fn grow(&mut self, hash: impl Fn(&C) -> u32) {
        let larger = vec![C::default(); 2 * self.cells.len()];
        let cells = std::mem::replace(&mut self.cells, larger);
        cells.into_iter().filter(|cell| !cell.is_empty()).for_each(|cell| self.put(hash(&cell), cell));
    }
}
