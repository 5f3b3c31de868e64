//! Streams whose tuples have keys.

mod emitter;
mod key_ref;
mod sampled;
mod senders;
mod stream;

pub use emitter::KeyedEmitter;
pub use key_ref::KeyRef;
pub(crate) use stream::Feed;
pub use stream::GroupedStream;
