//! What the user has chosen, apart from what needs the rows' type.

use std::time::Duration;

use leister_formats::WriteFormat;

use crate::storage::Place;

#[derive(Clone)]
pub(super) struct Settings {
    pub place: Place,
    pub format: WriteFormat,
    pub roll_bytes: u64,
    pub roll_age: Duration,
    pub markers: bool,
}
