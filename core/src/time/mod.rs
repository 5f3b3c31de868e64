//! Points in time, and how they are written.

mod format;
mod serialization;
mod timestamp;
mod usual;

pub use self::format::TimeFormat;
pub(crate) use self::serialization::in_stored_form;
pub use self::timestamp::Timestamp;
