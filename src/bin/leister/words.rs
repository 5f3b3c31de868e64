//! The word splitter.

/// Calls `emit` with each run of characters between Unicode white space.
#[inline]
pub fn for_each_word(line: &str, emit: impl FnMut(&str)) {
    line.split_whitespace().for_each(emit);
}
