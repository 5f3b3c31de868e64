//! Streams whose tuples have keys.

mod emitter;
mod key_ref;
mod numbered;
mod sampled;
mod senders;
mod steps;
mod stream;

pub use emitter::KeyedEmitter;
pub use key_ref::KeyRef;
pub(crate) use numbered::{Numbered, Numbers, Target, Then};
pub(crate) use senders::KeyedSender;
pub use stream::GroupedStream;
