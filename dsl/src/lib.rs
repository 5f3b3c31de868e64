//! The verbs, aggregators and traits of Leister, the plan that they build, and its operators.
//!
//! Depend on `leister`, which re-exports what users need.

pub mod aggregate;
mod clock;
#[cfg(doctest)]
mod compile_fail;
mod data;
mod emitter;
#[allow(missing_docs)]
mod encoding;
#[doc(hidden)]
pub mod exec;
mod grouped;
#[doc(hidden)]
pub mod plan;
pub mod state;
mod stream;
pub mod time;
mod topology;
mod verbs;

pub use data::{Data, Key, Value};
pub use emitter::Emitter;
pub use grouped::{GroupedStream, KeyRef, KeyedEmitter};
use leister_core::{Error, ErrorKind, Guarantee, Rejected, Text, Txid, sink, spout, store};
pub use stream::Stream;
pub use topology::Topology;
pub use verbs::{Function, Partition};

/// What the engine needs of this crate. No part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::encoding::{WideIntegers, key_to_vec};
    pub use crate::exec::*;
    pub use crate::plan::*;
    pub use crate::state::{Binding, CustomStates, CustomTraits, Placement, StoredState};
}
