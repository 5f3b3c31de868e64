use crate::exec::Site;

/// One worker's share of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Partition {
    /// Which one it is, from 0.
    pub index: usize,
    /// How many there are.
    pub count: usize,
}

impl Partition {
    /// The `index`th of `count` partitions.
    pub fn new(index: usize, count: usize) -> Self {
        Self { index, count }
    }

    pub(crate) fn of(site: &Site) -> Self {
        Self::new(site.worker, site.workers)
    }
}
