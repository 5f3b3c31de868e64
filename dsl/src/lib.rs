//! The verbs, aggregators and traits of Leister, the plan that they build, and its operators.
//!
//! Depend on `leister`, which re-exports what users need.

pub mod aggregate;
mod clock;
#[cfg(doctest)]
mod compile_fail;
mod data;
mod emitter;
mod grouped;
mod multilang;
mod partition;
pub mod state;
mod stream;
pub mod time;
mod topology;
mod verbs;
#[cfg(feature = "views")]
pub mod view;

// The engine's side. What is `pub` in these is reached only through `__private`.
#[allow(missing_docs)]
mod draft;
#[allow(missing_docs)]
mod encoding;
#[allow(missing_docs)]
mod exec;
#[allow(missing_docs)]
mod ids;
mod keys;
#[allow(missing_docs)]
mod plan;
#[allow(missing_docs)]
mod request;
#[allow(missing_docs)]
mod rows;
#[allow(missing_docs)]
mod shard;
#[allow(missing_docs)]
mod state_spec;
#[allow(missing_docs)]
mod tuples;

pub use data::{Data, Key, Value};
pub use emitter::Emitter;
pub use grouped::{GroupedStream, KeyRef, KeyedEmitter};
use leister_core::{
    Change, Error, ErrorKind, Guarantee, Rejected, RowChange, Text, Txid, sink, spout, store,
};
pub use multilang::ShellBolt;
pub use partition::Partition;
pub use stream::Stream;
pub use topology::Topology;
pub use verbs::Function;

/// All that joins this crate to the engine in `leister`. No part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::encoding::{Encode, WideIntegers};
    pub use crate::exec::{
        Chunk, Earliest, FAN_OUT_BYTES, Header, Observed, Operator, Origin, PartitionTime, PartitionUpdate,
        Payload, Report, Resources, Site, Stage, Step, WatermarkReport,
    };
    pub use crate::ids::*;
    pub use crate::plan::*;
    pub use crate::request::{AnyRequest, DirectGet, TypedRequest, state_id};
    pub use crate::rows::{IndexBuilder, Upgrade, Upgrader, index_entries, index_worker};
    pub use crate::shard::{Binding, StateReport, StoredEntries};
    pub use crate::state::browse::{BrowseRequest, BrowsedPage, add_browser};
    pub use crate::state_spec::Placement;
    pub use crate::time::standing::saved_watermark;
    pub use crate::topology::{Runnable, take_parts};
    pub use crate::tuples::{AnyValue, Tuples, ValueCodec, WireCodec, unbox};
}
