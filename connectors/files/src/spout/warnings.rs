//! Reports the problems that do not stop the job.

use std::path::PathBuf;

use hashbrown::HashSet;
use leister_core::spout::Batch;

use super::failure::Failure;

/// A folder that goes can take any number of files with it.
const WARNINGS_PER_POLL: usize = 100;

#[derive(Default)]
pub(super) struct Warnings {
    /// The paths that could not be read since the last poll, and before it. Each is reported when it begins to fail.
    failing: HashSet<PathBuf>,
    failed_before: HashSet<PathBuf>,
    count: usize,
    /// Why the first of `failing` fail.
    causes: Vec<String>,
}

impl Warnings {
    pub fn begin_poll(&mut self) {
        *self = Self { failed_before: std::mem::take(&mut self.failing), ..Self::default() };
    }

    pub fn unreadable(&mut self, failure: &Failure) {
        if !self.failing.insert(failure.path.clone()) {
            return;
        }
        if self.causes.len() < WARNINGS_PER_POLL {
            self.causes.push(failure.to_string());
        }
        if !self.failed_before.contains(&failure.path) {
            self.log(&format!("{failure}; it is tried again while the other files are read"));
        }
    }

    pub fn report<T: Send + 'static>(&self, batch: &mut Batch<T>) {
        self.causes.iter().for_each(|cause| batch.warn(cause));
    }

    pub fn log(&mut self, warning: &str) {
        self.count += 1;
        if self.count <= WARNINGS_PER_POLL {
            tracing::warn!("{warning}");
        } else if self.count == WARNINGS_PER_POLL + 1 {
            tracing::warn!(
                "more than {WARNINGS_PER_POLL} files are gone or unreadable; the rest are not named"
            );
        }
    }
}
