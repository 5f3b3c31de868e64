use std::any::Any;
use std::fmt;

/// How far a [paged scan](super::BackingMap::scan_page) has got. The default is its start.
#[derive(Default)]
#[non_exhaustive]
pub struct Cursor {
    /// The map's own bytes, which are empty at the start. They may come from a client, and so be anything.
    pub position: Vec<u8>,
    /// The last page has been visited.
    pub done: bool,
    /// What the map remembers between two pages. A scan that a client resumes has only the position.
    pub memory: Option<Box<dyn Any + Send>>,
}

impl Cursor {
    /// Resumes a scan.
    pub fn at(position: Vec<u8>) -> Self {
        Self { position, ..Self::default() }
    }
}

impl fmt::Debug for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cursor")
            .field("position", &self.position)
            .field("done", &self.done)
            .finish_non_exhaustive()
    }
}
