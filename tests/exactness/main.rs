//! Exactly-once on the real engine, threads and all. `docs/guarantees.md` says which test shows which promise.
#![allow(clippy::unwrap_used)]

mod damage;
mod equal_keys;
mod fan_out;
mod fencing;
mod format;
#[cfg(feature = "embedded")]
mod kills;
mod mismatches;
mod outages;
mod pipelining;
mod poison;
mod property;
mod reads;
mod replays;
mod restarts;
mod spout_by_state;
mod support;
#[cfg(all(feature = "postgres", feature = "redis"))]
mod two_servers;
