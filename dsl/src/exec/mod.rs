//! What operators run on. It is the contract between the verbs and the engine, and no part of the public API.
//!
//! The engine cuts a plan into *stages* at its exchanges. Within a stage, tuples pass through nested closures.
//! A stage works on one batch or query at a time, in order, once all of its mail has arrived. So an operator
//! never sees two batches at once, and holds no state by txid.

mod env;
mod key_index;
mod mail;
mod report;
mod stream_type;
pub(crate) mod table;
mod wiring;

pub use env::{Env, Header, PartitionUpdate, Reading, Site};
pub use key_index::{Groups, KeyIndex};
pub use mail::{Chunk, Mailbox, Payload, Poster, Router, WireCodec};
pub use report::{Report, StateReport};
pub use stream_type::StreamType;
pub use wiring::{Probe, Resources, Wiring};

use crate::Error;

/// Where an operator sends tuples.
pub type Outlet<T> = Box<dyn FnMut(T)>;

/// An [`Outlet`] of some type.
pub type AnyOutlet = Box<dyn std::any::Any>;

/// A value of some type on its way to another thread.
pub type AnyValue = Box<dyn std::any::Any + Send>;

/// How many tuples travel, are looked up, or are drained in one go.
pub const CHUNK: usize = 2048;

/// An operator that reads mail, or holds tuples until the end of the batch.
pub trait Operator {
    /// Does a short slice of work. It is called, once everything upstream is done, until it says that it is done,
    /// and it must then be ready for the next batch.
    fn drain(&mut self) -> Result<Step, Error>;
}

impl<F: FnMut() -> Result<Step, Error>> Operator for F {
    fn drain(&mut self) -> Result<Step, Error> {
        self()
    }
}

/// Whether an operator has more to do for this batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    More,
    Done,
}

/// Takes back a value whose type the plan guarantees.
pub fn unbox<T: 'static>(value: Box<dyn std::any::Any>) -> T {
    *value.downcast().expect("the plan connects only matching types")
}
