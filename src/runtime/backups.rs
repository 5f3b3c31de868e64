//! Backs the embedded store up while the topology runs.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use parking_lot::Mutex;

use crate::panics::contain;
use crate::pending::pending;
use crate::store::EmbeddedStore;
use crate::threads::{no_thread, thread};
use crate::{Error, ErrorKind, Pending};

#[derive(Default)]
pub(crate) struct Backups(Mutex<Option<Source>>);

struct Source {
    store: EmbeddedStore,
    busy: Arc<AtomicBool>,
    /// The threads that may still hold the store.
    threads: Vec<JoinHandle<()>>,
}

impl Backups {
    /// Offers backups of a store that holds the log and every state.
    pub(crate) fn open(&self, store: EmbeddedStore) {
        *self.0.lock() = Some(Source { store, busy: Arc::default(), threads: Vec::new() });
    }

    /// Releases the store. It waits for a backup under way, which keeps the folder locked.
    pub(crate) fn close(&self) {
        let source = self.0.lock().take();
        source.into_iter().flat_map(|source| source.threads).for_each(|thread| drop(thread.join()));
    }

    pub(crate) fn start(&self, dir: PathBuf) -> Pending<()> {
        let refuse = |kind, message| Pending::ready(Err(Error::new(kind, message)));
        let mut source = self.0.lock();
        let Some(Source { store, busy, threads }) = &mut *source else {
            let message = "a backup needs a running topology whose log and states are all in its `data_dir`, without \
                           checkpoints; back a database up with its own tools";
            return refuse(ErrorKind::Config, message);
        };
        if busy.swap(true, Ordering::AcqRel) {
            return refuse(ErrorKind::Overloaded, "another backup is under way; wait for it");
        }
        let (promise, pending) = pending();
        let store = store.clone();
        let copying = busy.clone();
        let copy = move || {
            let copied = contain(|| store.backup(dir));
            copying.store(false, Ordering::Release);
            promise.keep(copied);
        };
        threads.retain(|thread| !thread.is_finished());
        match thread("backup").spawn(copy) {
            Ok(thread) => threads.push(thread),
            Err(cause) => {
                busy.store(false, Ordering::Release);
                return Pending::ready(Err(no_thread(cause)));
            }
        }
        pending
    }
}
