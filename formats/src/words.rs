//! Splitting at white space, 64 bytes at a time.
//!
//! A byte-by-byte loop mispredicts a branch at the end of nearly every word. Here a bit mask says where the words
//! of a block begin and end, and the only unpredictable branch comes once a block.

const BLOCK: usize = 64;
const ONES: u64 = u64::from_ne_bytes([1; 8]);
const HIGH_BITS: u64 = ONES * 0x80;

/// Gives what [`str::split_whitespace`] does. `onward` is the text's bytes and any that follow, which spares
/// padding the last block.
#[inline]
pub(crate) fn for_each_word<'a>(text: &'a str, onward: &[u8], mut visit: impl FnMut(&'a str)) {
    // Always at the start of a word, or at white space.
    let mut rest = text;
    while !rest.is_empty() {
        let block = onward[text.len() - rest.len()..].first_chunk();
        let Some(letters) = block.and_then(letters).or_else(|| padded_letters(rest.as_bytes())) else {
            break;
        };
        let letters = letters & u64::MAX >> BLOCK.saturating_sub(rest.len());
        let mut starts = letters & !(letters << 1);
        let mut ends = !letters & (letters << 1);
        while ends != 0 {
            visit(&rest[starts.trailing_zeros() as usize..ends.trailing_zeros() as usize]);
            starts = starts & (starts - 1);
            ends = ends & (ends - 1);
        }
        // A word that reaches the end of the block begins the next one.
        match starts.trailing_zeros() as usize {
            0 => break,
            next => rest = rest.get(next..).unwrap_or_default(),
        }
    }
    // What is left is not ASCII, or has a word of 64 bytes or more.
    if !rest.is_empty() {
        one_by_one(rest, &mut visit);
    }
}

#[inline(never)]
fn one_by_one<'a>(text: &'a str, visit: &mut dyn FnMut(&'a str)) {
    text.split_whitespace().for_each(visit);
}

#[inline(never)]
fn padded_letters(bytes: &[u8]) -> Option<u64> {
    let mut padded = [b' '; BLOCK];
    padded.get_mut(..bytes.len())?.copy_from_slice(bytes);
    letters(&padded)
}

/// A bit for each byte that is not white space, or `None` unless all of them are ASCII.
#[inline]
fn letters(block: &[u8; BLOCK]) -> Option<u64> {
    let mut letters = 0;
    let mut seen = 0;
    for (index, eight) in block.as_chunks::<8>().0.iter().enumerate() {
        let eight = u64::from_le_bytes(*eight);
        // For an ASCII byte, adding 128 - n sets the high bit exactly if the byte is n or more.
        let at_least = |bytes: u64, n: u8| bytes.wrapping_add(ONES * u64::from(0x80 - n));
        let is_control_space = at_least(eight, b'\t') & !at_least(eight, b'\r' + 1);
        let is_letter = at_least(eight ^ (ONES * u64::from(b' ')), 1) & !is_control_space & HIGH_BITS;
        // The product gathers the eight high bits in the top byte.
        letters |= (is_letter >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56 << (8 * index);
        seen |= eight;
    }
    (seen & HIGH_BITS == 0).then_some(letters)
}

#[cfg(test)]
mod tests {
    use super::for_each_word;

    #[test]
    fn it_splits_as_the_standard_library_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5_000 {
            let spacing = rng.u32(2..90);
            let odd = rng.u32(50..2_000);
            let character = |_| match (rng.u32(..odd), rng.u32(..spacing)) {
                (0, _) => ['é', '猫', '\u{85}', '\u{a0}', '\u{3000}'][rng.usize(..5)],
                (_, 0) => [' ', ' ', '\t', '\n', '\u{b}', '\u{c}', '\r'][rng.usize(..7)],
                _ if spacing > 40 => 'x',
                _ => char::from(rng.u8(..128)),
            };
            let text: String = (0..spacing * 37 % 260).map(character).collect();
            let mut words = Vec::new();
            let onward = text.clone() + &["", "x", "x é"][rng.usize(..3)].repeat(70);
            for_each_word(&text, onward.as_bytes(), |word| words.push(word));
            assert_eq!(words, text.split_whitespace().collect::<Vec<_>>(), "{text:?}");
        }
    }
}
