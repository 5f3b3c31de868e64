use std::time::Duration;

use leister::store::Store;

/// A test server, and the store that talks to it.
pub trait StoreServer {
    type Store: Store + Clone;

    /// The words that the client sends, in turn, up to the commit of a write to the state `counts`.
    const COMMIT_OF_COUNTS: &[&str];

    /// Starts a server that keeps what it has acknowledged through a crash.
    fn start() -> Self;

    fn port(&self) -> u16;

    fn crash(&mut self);

    fn resume(&mut self);

    /// Whether nothing at all has been created.
    fn is_empty(&self) -> bool;

    /// Records the state `counts` as being in format 2.
    fn raise_format(&self);

    /// Closes the store's one connection from the server's side.
    fn hang_up(&self);

    /// A store for whatever listens on this port of loopback.
    fn store_at(port: u16) -> Self::Store;

    fn with_timeout(store: Self::Store, timeout: Duration) -> Self::Store;

    fn store(&self) -> Self::Store {
        Self::store_at(self.port())
    }
}
