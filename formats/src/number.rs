//! The ways in which numbers are written.

use std::borrow::Cow;

/// From this many digits on, a spreadsheet writes a rounded number with an exponent, such as `1.23457E+11`.
const ROUNDED_DIGITS: usize = 12;
/// The digits of the largest 128-bit integer.
const MAX_DIGITS: usize = 39;

/// The characters within a number.
#[derive(Clone, Copy, Debug, Default)]
pub struct Notation {
    /// The decimal mark. The default is a point.
    pub decimal: Option<char>,
    /// What may group the digits.
    pub thousands: Option<char>,
}

impl Notation {
    /// The number with a decimal point and no groups. None if its marks are not the named ones, or are misplaced.
    #[inline]
    pub(crate) fn plain<'a>(&self, number: &'a str) -> Option<Cow<'a, str>> {
        if self.decimal.is_none() && self.thousands.is_none() {
            return Some(number.into());
        }
        self.without_marks(number).map(Cow::Owned)
    }

    fn without_marks(&self, number: &str) -> Option<String> {
        let (integer, fraction) = match number.split_once(self.decimal.unwrap_or('.')) {
            Some((integer, fraction)) => (integer, Some(fraction)),
            None => (number, None),
        };
        let mut groups = integer.split(|c| self.groups_thousands(c)).peekable();
        let mut plain = groups.next()?.to_owned();
        let first = plain.trim_start_matches(['-', '+']);
        if groups.peek().is_some() && (!(1..=3).contains(&first.len()) || first.starts_with('0')) {
            return None;
        }
        while let Some(group) = groups.next() {
            // In India, all groups but the last have two digits.
            if group.len() != 3 && (group.len() != 2 || groups.peek().is_none()) {
                return None;
            }
            plain.push_str(group);
        }
        if plain.contains('.') {
            return None;
        }
        plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
        Some(plain)
    }

    fn groups_thousands(&self, c: char) -> bool {
        self.thousands.is_some_and(|mark| c == mark || (mark.is_whitespace() && c.is_whitespace()))
    }
}

/// Whether the number would be a thousand times as large if its point grouped thousands, as in `1.000`.
pub(crate) fn may_be_thousands(number: &str) -> bool {
    let parts = number.trim_start_matches(['-', '+']).split_once('.');
    parts.is_some_and(|(first, last)| {
        matches!((first.as_bytes(), last.len()), ([b'1'..=b'9', ..], 3))
            && first.len() <= 3
            && first.bytes().chain(last.bytes()).all(|byte| byte.is_ascii_digit())
    })
}

/// The sign and digits of a whole number that has a fraction or an exponent, such as `4.0` or `1e+05`.
pub(crate) fn whole(number: &str) -> Option<String> {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (integer, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let written = [integer, fraction].concat();
    let exponent: i16 = exponent.parse().ok()?;
    if written.is_empty() || !written.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let digits = written.trim_start_matches('0');
    if digits.is_empty() {
        return Some("0".to_owned());
    }
    let len = (digits.len().checked_add_signed(exponent.into())?).checked_sub(fraction.len())?;
    let (kept, rest) = digits.split_at(len.min(digits.len()));
    if len > MAX_DIGITS
        || rest.bytes().any(|digit| digit != b'0')
        || (len > kept.len() && len >= ROUNDED_DIGITS)
    {
        return None;
    }
    let sign = if mantissa.starts_with('-') { "-" } else { "" };
    Some(format!("{sign}{kept:0<len$}"))
}

/// A number times ten to the `scale`, rounded half away from zero, and whether that is exact. It saturates.
pub fn scaled(number: &str, scale: i16) -> Option<(i128, bool)> {
    let (mantissa, exponent) = match number.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().ok()?),
        None => (number, 0),
    };
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    // How many more digits stand before the new point.
    let mut wanted = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let (mut digits, mut is_exact) = (0_i128, true);
    for byte in whole.bytes().chain(fraction.bytes()) {
        let digit = i128::from(char::from(byte).to_digit(10)?);
        if wanted > 0 {
            digits = digits.saturating_mul(10).saturating_add(digit);
        } else {
            digits = digits.saturating_add((wanted == 0 && digit >= 5).into());
            is_exact &= digit == 0;
        }
        wanted -= 1;
    }
    let digits = digits.saturating_mul(10_i128.saturating_pow(wanted.clamp(0, 39) as u32));
    (whole.len() + fraction.len() > 0)
        .then_some((if mantissa.starts_with('-') { -digits } else { digits }, is_exact))
}
