//! Turns rows into JSON Lines.

use serde::Serialize;

/// Writes each row as a line of JSON.
pub fn encode_json_lines<T: Serialize>(rows: &[T]) -> anyhow::Result<Vec<u8>> {
    let mut lines = Vec::new();
    for row in rows {
        serde_json::to_writer(&mut lines, row)?;
        lines.push(b'\n');
    }
    Ok(lines)
}
