/// What a spout's backlog is counted in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LagUnit {
    /// Records, or offsets.
    #[default]
    Records,
    /// Bytes, as [`Piece::bytes`](super::Piece::bytes) gives them.
    Bytes,
}

/// Measures a spout's input while the spout is not asked for batches, as in a pause or an outage.
pub trait LagGauge: Send + 'static {
    /// How much input follows the last batch that the spout has cut, or `None` if that is not known. It is called
    /// about once a second, on a thread of its own. A stop waits for it, so it must not wait for a server.
    fn backlog(&mut self) -> Option<u64>;
}
