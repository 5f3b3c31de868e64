#![doc = include_str!("../README.md")]

mod client;
mod cluster;
mod commit;
mod compile;
mod config;
mod drpc;
#[cfg(feature = "kafka")]
mod kafka;
pub mod metrics;
mod panics;
mod pending;
mod runtime;
#[cfg(feature = "server")]
pub mod server;
pub mod sink;
pub mod spout;
pub mod store;
pub mod testing;
#[cfg(feature = "views")]
pub mod view;

pub use client::{Client, Subscription, Update};
pub use config::Config;
pub use drpc::Answer;
pub use leister_dsl::{
    Data, Emitter, Error, ErrorKind, Function, GroupedStream, Guarantee, Key, KeyRef, KeyedEmitter,
    Partition, Rejected, Stream, Text, Topology, Txid, Value, aggregate, state, time,
};
pub use pending::Pending;
pub use runtime::{Running, Start};

/// What most programs need: `use leister::prelude::*`.
pub mod prelude {
    pub use crate::aggregate::{
        Aggregator, ApproxDistinct, ApproxQuantiles, Combiner, Count, Latest, Max, Mean, Min, Reducer, Sum,
        TopN, fold,
    };
    #[cfg(feature = "files")]
    pub use crate::spout::{FileSpout, Line};
    pub use crate::spout::{FixedBatchSpout, PushSpout};
    pub use crate::state::{MapGet, MapScan, MapState, NonTransactional, Opaque, SnapshotGet, Transactional};
    #[cfg(feature = "views")]
    pub use crate::view::ToView;
    pub use crate::{Config, GroupedStream, Start, Stream, Text, Topology};
}
