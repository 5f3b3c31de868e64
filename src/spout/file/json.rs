//! JSON Lines.

use serde::de::DeserializeOwned;

use super::chunk::Block;
use crate::spout::SpoutEmitter;

pub(super) fn emit_values<T: DeserializeOwned>(block: Block, out: &mut SpoutEmitter<'_, T>) {
    block.for_each_line(|range, number| {
        let line = &block.text[range];
        if !line.trim().is_empty() {
            match serde_json::from_str(line) {
                Ok(value) => out.emit(value),
                Err(error) => out.reject(block.reject(line, number, cause(&error))),
            }
        }
    });
}

/// The parser sees one line, so the "line 1" in its message would mislead.
fn cause(error: &serde_json::Error) -> String {
    let cause = error.to_string().replace(" at line 1 column ", " at column ");
    if error.is_data() { cause } else { format!("{cause}; each line must hold one whole JSON value") }
}
