use std::collections::BTreeSet;

/// The columns and fields of a table that a job reads, each as the places that lead to it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection(BTreeSet<Vec<usize>>);

impl Selection {
    pub(crate) fn extend(&mut self, paths: impl IntoIterator<Item = Vec<usize>>) {
        self.0.extend(paths);
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Vec<usize>> {
        self.0.iter()
    }

    /// Whether it is read, or a part of it, or what it is a part of.
    pub(crate) fn has(&self, path: &[usize]) -> bool {
        self.0.iter().any(|read| read.starts_with(path) || path.starts_with(read))
    }
}
