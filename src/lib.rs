//! Exactly-once stream aggregation, as a library.
//!
//! A [`Topology`] turns [spouts](spout) into [`Stream`]s, and streams into [states](state) and [sinks](sink).
//! [`start`](Start::start) runs it: batches are processed in parallel and commit in order, so that totals stay exact
//! through any crash. A [`Client`] reads them, always as of one committed batch.
//!
//! ```
//! use leister::prelude::*;
//!
//! let topology = Topology::new("wordcount");
//! let counts = topology
//!     .new_stream("lines", FixedBatchSpout::new(1, ["to be or", "not to be"]))
//!     .flat_map(|line| line.split(' ').map(Text::from))
//!     .group_by(|word| word.clone())
//!     .persistent_aggregate("counts", Opaque::with_log(), Count);
//!
//! let running = topology.start(Config::new())?; // `.data_dir("data")` keeps the counts
//! running.client().drained().wait()?;
//! assert_eq!(running.client().get(&counts, "be".into()).wait()?.value, Some(2));
//! # anyhow::Ok(())
//! ```
//!
//! | For | See |
//! |---|---|
//! | A first job, and the rest of the manual | [`manual::tutorial`] and [`manual`] |
//! | The verbs | [`Stream`], [`GroupedStream`], [`aggregate`] and [`time`] |
//! | Where and how a job runs | [`Config`] and [`store`] |
//! | A program with the command's flags | `cli` |
//! | Testing a topology or a connector | [`testing`] |
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg_attr(not(feature = "checkpoints"), allow(dead_code, unused_imports))]
mod checkpoint;
#[cfg(feature = "checkpoints")]
pub mod checkpoints;
#[cfg(feature = "cli")]
pub mod cli;
mod client;
mod clock;
mod cluster;
mod commit;
mod compile;
mod config;
mod description;
mod drpc;
mod executor;
#[cfg(any(feature = "files", feature = "kafka", feature = "rabbitmq", feature = "syslog"))]
pub mod format;
pub mod inspect;
#[cfg(feature = "files")]
pub mod lake;
mod lifecycle;
#[cfg(any(doc, doctest))]
pub mod manual;
pub mod metrics;
#[cfg_attr(not(feature = "checkpoints"), allow(dead_code, unused_imports))]
mod objects;
mod pending;
mod pipeline;
pub mod restore;
mod running;
mod runtime;
#[cfg(feature = "server")]
pub mod server;
#[cfg(test)]
mod simulation;
pub mod sink;
pub mod spout;
pub mod store;
pub mod testing;
#[cfg(feature = "views")]
pub use leister_dsl::view;

pub use client::{Client, Subscription, Update};
pub use config::Config;
pub use drpc::Answer;
pub use leister_core::{Change, Error, ErrorKind, Guarantee, Rejected, RowChange, Text, Txid};
use leister_core::{panics, threads};
pub use leister_dsl::{
    Data, Emitter, Function, GroupedStream, Key, KeyRef, KeyedEmitter, Partition, ShellBolt, Stream,
    Topology, Value, aggregate, state, time,
};
pub use pending::Pending;
pub use running::{Running, Start};

/// What most programs need: `use leister::prelude::*`.
pub mod prelude {
    pub use crate::aggregate::{
        Aggregator, ApproxDistinct, ApproxQuantiles, Combiner, Count, Latest, Max, Mean, Min, Reducer, Sum,
        TopN, fold,
    };
    #[cfg(feature = "files")]
    pub use crate::spout::{FileSpout, Line};
    pub use crate::spout::{FixedBatchSpout, PushSpout};
    pub use crate::state::{
        MapGet, MapScan, MapState, NonTransactional, Opaque, RowRange, RowState, SnapshotGet, Transactional,
    };
    #[cfg(feature = "views")]
    pub use crate::view::ToView;
    pub use crate::{Config, GroupedStream, Start, Stream, Text, Topology};
}
