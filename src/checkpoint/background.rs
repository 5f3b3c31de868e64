//! Work that commits do not wait for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use crossbeam_channel::Receiver;

use crate::Error;
use crate::panics::contain;
use crate::threads::{no_thread, thread};

pub(crate) type Task = Box<dyn FnOnce() + Send>;

/// Dropping it tells the work to stop, and waits for that.
pub(super) struct Background<T> {
    result: Receiver<Result<T, Error>>,
    cancelled: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl<T: Send + 'static> Background<T> {
    pub(super) fn start(
        role: &str,
        scheduler: Option<&(dyn Fn(Task) + Send + Sync)>,
        work: impl FnOnce(&AtomicBool) -> Result<T, Error> + Send + 'static,
    ) -> Result<Self, Error> {
        let (sender, result) = crossbeam_channel::bounded(1);
        let cancelled = Arc::new(AtomicBool::new(false));
        let flag = cancelled.clone();
        let task = move || drop(sender.send(contain(|| work(&flag))));
        let mut started = Self { result, cancelled, thread: None };
        match scheduler {
            Some(schedule) => schedule(Box::new(task)),
            None => started.thread = Some(thread(role).spawn(task).map_err(no_thread)?),
        }
        Ok(started)
    }

    /// Takes the work out of its slot and gives its result, if it is done.
    pub(super) fn poll(slot: &mut Option<Self>) -> Option<Result<T, Error>> {
        let result = slot.as_ref()?.result.try_recv().ok()?;
        *slot = None;
        Some(result)
    }
}

impl<T> Background<T> {
    pub(super) fn wait(&mut self) {
        self.thread.take().map(JoinHandle::join);
    }
}

impl<T> Drop for Background<T> {
    fn drop(&mut self) {
        self.cancelled.store(true, Ordering::Relaxed);
        self.wait();
    }
}
