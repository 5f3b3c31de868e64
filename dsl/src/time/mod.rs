//! Time: expiry and repeats.

mod dedup;
mod now;

pub(crate) use now::{Now, millis};
