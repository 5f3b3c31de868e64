/// Whether a partition has more to give. Event time waits for the partitions that do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum PartitionStatus {
    /// It holds input that is not in this batch or an earlier one.
    Behind,
    /// Everything that it holds has been read, and more may come.
    CaughtUp,
    /// It is read to its end, or gone.
    Ended,
}
