//! How tuples get from one stage to a later one.

use serde::{Deserialize, Serialize};

use crate::ids::NodeId;
use crate::tuples::{AnyValue, Tuples};

/// Tuples for one node on one worker.
#[derive(Serialize, Deserialize)]
pub struct Chunk {
    pub worker: usize,
    pub node: NodeId,
    /// The sender's rank. Chunks are read in this order.
    pub rank: usize,
    pub payload: Payload,
}

#[derive(Serialize, Deserialize)]
pub enum Payload {
    /// For another process: so many tuples.
    Encoded(usize, #[serde(with = "serde_bytes")] Vec<u8>),
    #[serde(skip)]
    Typed(Box<dyn Tuples>),
}

impl Payload {
    /// What a source reads: a spout's piece, or a query's argument.
    pub fn input(value: AnyValue) -> Self {
        Self::Typed(Box::new(vec![value]))
    }
}
