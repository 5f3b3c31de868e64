use crate::time::Timestamp;

/// Where a spout starts in a topic or stream that it has never read. The first commit saves the choice as offsets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum StartAt {
    /// The oldest record that is kept.
    #[default]
    Earliest,
    /// The next record that arrives.
    Latest,
    /// In each partition, the first record stamped at or after this time. If there is none, the next record that
    /// arrives.
    Timestamp(Timestamp),
}
