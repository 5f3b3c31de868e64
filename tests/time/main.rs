//! Event time, windows, timers, expiry and joins.
#![allow(clippy::unwrap_used)]

mod alignment;
mod calendar;
mod changing;
mod early;
mod event_expiry;
mod expiry;
#[cfg(all(feature = "embedded", feature = "files"))]
mod files;
mod formats;
mod loading;
mod onward;
mod overflow;
mod patterns;
mod periods;
mod random;
mod recovery;
mod refusals;
mod retime;
mod sessions;
mod set_aside;
mod spreading;
mod stragglers;
mod support;
mod timers;
mod timestamps;
mod watermarks;
