//! How a state's keys and values become bytes that read back equal.

mod fingerprint;
mod json_row;
mod key;
mod round_trip;

pub use fingerprint::WideIntegers;
pub(crate) use json_row::{from_json_row, to_json_row};
pub use key::Encode;
#[cfg(feature = "decimal")]
pub(crate) use key::in_key;
pub(crate) use key::{COMPARED, require_same_bytes};
pub use round_trip::RoundTrip;
#[cfg(feature = "views")]
pub(crate) use round_trip::refuse_some_null;
