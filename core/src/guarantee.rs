use std::fmt;

use serde::{Deserialize, Serialize};

/// What a spout or a state does when a batch is tried again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Guarantee {
    /// A spout may lose or repeat tuples. A state applies the batch again.
    NonTransactional,
    /// A spout repeats the batch exactly. A state skips the keys that it has applied the batch to.
    Transactional,
    /// A spout puts each tuple in one committed batch, but a replay may differ. A state undoes the attempt.
    Opaque,
}

impl fmt::Display for Guarantee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NonTransactional => "non-transactional",
            Self::Transactional => "transactional",
            Self::Opaque => "opaque",
        })
    }
}
