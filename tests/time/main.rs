//! Event time, windows, timers, expiry and joins.
#![allow(clippy::unwrap_used)]

mod alignment;
mod calendar;
mod changing;
mod expiry;
#[cfg(all(feature = "embedded", feature = "files"))]
mod files;
mod formats;
mod loading;
mod onward;
mod overflow;
mod random;
mod recovery;
mod refusals;
mod set_aside;
mod support;
mod timers;
mod timestamps;
mod watermarks;
