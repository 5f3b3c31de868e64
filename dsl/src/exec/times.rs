use serde::{Deserialize, Serialize};

use crate::ids::SpoutId;

/// How far some tuples of a batch let a partition's watermark go. The spouts are aligned by it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartitionTime {
    pub spout: SpoutId,
    pub partition: String,
    /// Their latest time, less the lateness.
    pub time: i64,
    /// The watermark stops waiting for it if it seems quiet.
    pub may_idle: bool,
}
