//! One worker's share of a state: a cache over the store that also remembers recent versions.
//!
//! A worker applies batch T here as soon as it has applied T-1, without waiting for any commit, and hands the
//! encoded changes to the committer. Readers name a txid and get the version of that time. Any failure throws the
//! shard away.
//!
//! One rule makes the store safe to read at any moment: a key stays in the cache, with its older versions, until
//! the floor has reached the last batch that changed it. So a key that is missing here has the same value in the
//! store for every txid that anyone can still ask for.
//!
//! A key's index in the cache is its *place*. Only what runs for each tuple knows the types of keys and values
//! ([`Shard`]). All else goes through [`Table`], and is compiled once ([`AnyShard`](cache::AnyShard)).

mod binding;
mod cache;
mod due;
mod entries;
mod evict;
mod load;
mod refuse;
mod scan;
mod seal;
mod stored;
mod table;
mod typed;

pub use binding::Binding;
pub(crate) use cache::AnyShard;
pub(crate) use due::DueEdits;
pub(crate) use entries::{MapType, Merge, ValueFormat, WithSerde};
pub(crate) use scan::Scanner;
pub(crate) use seal::Sealer;
pub use seal::StateReport;
pub use stored::StoredEntries;
pub(crate) use table::{At, Layout, PageOf, Table};
pub use typed::EntryType;
pub(crate) use typed::{Shard, SharedShard};
