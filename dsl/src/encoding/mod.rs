//! How a state's keys and values become bytes that read back equal.

mod fingerprint;
mod key;
mod round_trip;

pub use fingerprint::WideIntegers;
#[cfg(feature = "decimal")]
pub(crate) use key::in_key;
pub(crate) use key::{COMPARED, require_same_bytes};
pub use key::{encode_key, key_to_vec};
pub(crate) use round_trip::RoundTrip;
