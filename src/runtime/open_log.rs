//! Lets the server read the batch log, for as long as the topology has its store open.

use std::sync::Arc;

use parking_lot::RwLock;

use crate::inspect::{LogInfo, Reader};
use crate::store::Store;

#[derive(Default)]
pub(crate) struct OpenLog(RwLock<Option<Arc<dyn Store>>>);

impl OpenLog {
    /// `None` releases the store, once the reads under way have ended.
    pub(crate) fn set(&self, store: Option<Arc<dyn Store>>) {
        *self.0.write() = store;
    }

    /// It blocks.
    pub(crate) fn read(&self, topology: &str) -> Option<LogInfo> {
        let store = self.0.read();
        Reader::open(store.clone()?, topology).and_then(|reader| reader.log()).ok()
    }
}
