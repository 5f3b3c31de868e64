use leister_dsl::__private::BrowsedPage;

use crate::metrics::{Graph, Metrics, Status};
use crate::state::ScanCursor;
use crate::{Answer, Pending};

/// What a server needs of a running topology.
pub(crate) trait Service: Send + Sync + 'static {
    /// Queues a DRPC request, without blocking. The answer is JSON, and comes by the query deadline.
    ///
    /// Errors: `NotFound` (the message lists the functions), `Failed` (the function failed or panicked),
    /// `Input` (the argument or reply is over its limit), `Timeout`, `Overloaded`, `Stopped`.
    fn execute(&self, function: &str, args: String) -> Pending<Answer<String>>;

    /// The names of the DRPC functions.
    fn functions(&self) -> Vec<String>;

    fn status(&self) -> Status;

    fn metrics(&self) -> Metrics;

    fn graph(&self) -> Graph;

    /// A dashboard is open, and is about to take the metrics.
    fn note_viewer(&self) {}

    /// The states that may be browsed, or `None` if browsing is off.
    fn browsable(&self) -> Option<Vec<String>> {
        None
    }

    /// A page of a state's keys, or of what one key has. `None` unless the state is [`browsable`](Self::browsable).
    fn browse(
        &self,
        _state: &str,
        _key: Option<String>,
        _: ScanCursor,
    ) -> Option<Pending<Answer<BrowsedPage>>> {
        None
    }
}
