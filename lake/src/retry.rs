//! Calls a storage again after a hiccup.

use std::time::{Duration, Instant};

use leister_core::{Error, ErrorKind};

/// Tries again after each pause. A call that has failed for longer than `patience` has met an outage, which the engine
/// waits out.
pub(crate) fn with_pauses<R>(
    pauses_ms: &[u64],
    patience: Duration,
    mut call: impl FnMut() -> Result<R, Error>,
) -> Result<R, Error> {
    let began = Instant::now();
    for &pause in pauses_ms {
        match call() {
            Err(error) if error.kind() == ErrorKind::Unavailable && began.elapsed() < patience => {
                std::thread::sleep(Duration::from_millis(pause));
            }
            outcome => return outcome,
        }
    }
    call()
}
