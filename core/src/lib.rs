//! What a connector for Leister needs: errors, text, time, and the [spout], [store] and [sink] traits.
//!
//! Only the paths under `leister` and `leister_sql` are promised to stay. This crate's may change in any release.
//!
//! A job depends on `leister`, which re-exports all of this but the helpers for connectors: [remote], and
//! `bridge` and `tls` under the features of those names.

#[cfg(feature = "bridge")]
pub mod bridge;
mod change;
pub mod companion;
mod error;
#[doc(hidden)]
pub mod fs;
mod guarantee;
#[cfg(feature = "http")]
#[doc(hidden)]
pub mod http;
#[doc(hidden)]
pub mod journal;
#[doc(hidden)]
pub mod key_text;
pub mod leb128;
#[doc(hidden)]
pub mod panics;
mod rejected;
pub mod remote;
mod row_change;
pub mod sink;
pub mod spout;
pub mod store;
mod text;
#[doc(hidden)]
pub mod threads;
pub mod time;
#[cfg(feature = "tls")]
pub mod tls;

pub use change::{Change, net_changes};
pub use error::{Error, ErrorKind};
pub use guarantee::Guarantee;
pub use rejected::Rejected;
pub use row_change::RowChange;
pub use text::Text;

/// The number of a batch. Txids count from 1 without gaps; 0 means that nothing has committed.
pub type Txid = u64;
