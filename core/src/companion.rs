//! The names of the maps that a state can have besides its own. They are part of the stored format.

use xxhash_rust::xxh3::xxh3_64;

/// With the longer suffix, this is as long as a map's name may be.
const KEPT: usize = 42;

/// For a state with rows, in place of its own map.
pub fn rows(state: &str) -> String {
    format!("{}--rows", shortened(state))
}

/// For a state's time index.
pub fn time_index(state: &str) -> String {
    format!("{}--due", shortened(state))
}

fn shortened(name: &str) -> String {
    if name.len() <= KEPT {
        name.to_owned()
    } else {
        format!("{name:.33}-{:08x}", xxh3_64(name.as_bytes()) as u32)
    }
}
