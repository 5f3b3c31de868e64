//! Event time, windows, timers and joins across batches.
//!
//! [`event_time`](crate::Stream::event_time) or [`processing_time`](crate::Stream::processing_time) gives each
//! tuple a time. The [`TimedStream`] that results has a *watermark*: the time before which no more tuples are
//! expected. Windows close and timers fire as it passes them, and it commits with the batch.

mod as_of;
mod dedup;
mod dedup_within;
mod event;
mod expiring;
mod generator;
mod held;
mod in_order;
mod join;
mod join_rows;
mod joiner;
mod keeping;
mod late;
mod lookup;
mod onward;
mod pattern;
mod progress;
mod retime;
mod sink;
pub(crate) mod standing;
mod stream;
mod timers;
mod waiting;
mod watermark;
mod window;
mod within;

pub use event::EventTime;
pub use joiner::Joined;
pub use pattern::{Match, Matched, Pattern};
pub use stream::{TimedGroups, TimedStream};
pub use timers::Timer;
pub(crate) use window::cell_starts;
pub use window::{Closed, Early, OpenWindows, Window, WindowAggregation, Windowed, Windows};

pub use within::Within;

pub use leister_core::time::{TimeFormat, Timestamp};
