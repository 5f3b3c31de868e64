//! The address of a byte string among the blobs. The order of fields is part of the format.

use std::ops::Range;
use std::sync::{Arc, Weak};

use serde::{Deserialize, Serialize};

use super::blobs::Snapshot;
use super::error::Result;

/// Some consecutive parts of an object.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Extent {
    pub object: u64,
    pub parts: Range<u64>,
    /// Of a loose extent: alive while a scan still reads it, or a run is still being written to it.
    #[serde(skip)]
    pin: Weak<()>,
}

impl Extent {
    pub fn new(object: u64, parts: Range<u64>) -> Self {
        Self { object, parts, pin: Weak::new() }
    }

    pub fn pinned_by(self, pin: &Arc<()>) -> Self {
        Self { pin: Arc::downgrade(pin), ..self }
    }

    pub fn is_pinned(&self) -> bool {
        self.pin.strong_count() > 0
    }

    pub fn read(&self, snapshot: &Snapshot) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        snapshot.read(self.object, self.parts.clone(), &mut bytes).map(|()| bytes)
    }
}
