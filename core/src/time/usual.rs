//! Reads and writes the usual spelling of a time, several times as fast as the general parser and printer.

use jiff::civil::DateTime;
use jiff::tz::Offset;

/// The number that [`millis_of`] gives the first day of 1970.
const DAYS_TO_EPOCH: i64 = 4_371_894;

/// The length of `2026-03-01T14:00:00`.
const WHOLE_SECONDS: usize = 19;

#[inline]
fn two_digits(tens: u8, ones: u8) -> Option<i8> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| (10 * tens + ones).cast_signed())
}

/// The milliseconds from the start of 1970 to a time in UTC.
#[inline(always)]
pub(super) fn millis_of(time: DateTime) -> i64 {
    // Years count from March, so that a leap day ends one, and from far enough back to be positive.
    let (year, month) = (i32::from(time.year()) + 10_000, time.month().cast_unsigned());
    let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    let (year, month) = (year.cast_unsigned(), u32::from(month));
    let days = 365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5;
    let seconds = (i64::from(days) + i64::from(time.day()) - DAYS_TO_EPOCH) * 86_400
        + i64::from(time.hour()) * 3600
        + i64::from(time.minute()) * 60
        + i64::from(time.second());
    seconds * 1000 + i64::from(time.millisecond())
}

/// The milliseconds of a valid time of RFC 3339. All else is left to the general parser.
pub(super) fn read(text: &str) -> Option<i64> {
    let (head, mut rest) = text.as_bytes().split_first_chunk::<WHOLE_SECONDS>()?;
    if !matches!([head[4], head[7], head[10], head[13], head[16]], [b'-', b'-', b'T' | b' ', b':', b':']) {
        return None;
    }
    let field = |at: usize| two_digits(head[at], head[at + 1]);
    let mut millis = 0;
    if let [b'.', fraction @ ..] = rest {
        let length = fraction.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count();
        let digit = |at: usize| fraction[..length].get(at).map(|digit| i64::from(digit - b'0'));
        millis = 100 * digit(0)? + 10 * digit(1).unwrap_or(0) + digit(2).unwrap_or(0);
        rest = &fraction[length..];
    }
    let offset_minutes = match *rest {
        [b'Z'] => 0,
        [sign @ (b'+' | b'-'), a, b, b':', c @ b'0'..=b'5', d] => {
            let hours = two_digits(a, b).filter(|&hours| hours < 24)?;
            (60 * i64::from(hours) + i64::from(two_digits(c, d)?)) * if sign == b'-' { -1 } else { 1 }
        }
        _ => return None,
    };
    let year = 100 * i16::from(field(0)?) + i16::from(field(2)?);
    let local = DateTime::new(year, field(5)?, field(8)?, field(11)?, field(14)?, field(17)?, 0).ok()?;
    Some(millis_of(local) + millis - 60_000 * offset_minutes)
}

/// An instant from the year 0 on, in UTC, without the trailing zeros of its fraction.
pub(super) fn write(time: i64, buffer: &mut [u8; 24]) -> Option<&str> {
    let local = Offset::UTC.to_datetime(jiff::Timestamp::from_millisecond(time).ok()?);
    let year = u16::try_from(local.year()).ok()?;
    let millis = time.rem_euclid(1000) as u16;
    *buffer = *b"0000-00-00T00:00:00.000Z";
    let mut put =
        |at: usize, number: u8| buffer[at..at + 2].copy_from_slice(&[b'0' + number / 10, b'0' + number % 10]);
    put(0, (year / 100) as u8);
    put(2, (year % 100) as u8);
    put(5, local.month().cast_unsigned());
    put(8, local.day().cast_unsigned());
    put(11, local.hour().cast_unsigned());
    put(14, local.minute().cast_unsigned());
    put(17, local.second().cast_unsigned());
    put(20, (millis / 10) as u8);
    buffer[22] += (millis % 10) as u8;
    let fraction = match millis {
        0 => 0,
        _ => 4 - usize::from(millis.is_multiple_of(10)) - usize::from(millis.is_multiple_of(100)),
    };
    buffer[WHOLE_SECONDS + fraction] = b'Z';
    str::from_utf8(buffer).ok()?.get(..=WHOLE_SECONDS + fraction)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn it_writes_and_reads_what_jiff_does(tenths in -621_672_192_000..2_534_000_000_000_i64, rest in 0..200_i64) {
            let time = 100 * tenths + (rest - 100).max(0);
            let text = jiff::Timestamp::from_millisecond(time).unwrap().to_string();
            let mut buffer = [0; 24];
            prop_assert_eq!(write(time, &mut buffer), Some(&*text));
            prop_assert_eq!(read(&text), Some(time));
        }

        #[test]
        fn it_reads_only_what_jiff_does(
            text in r"(19|20)[0-9]{2}-[01][0-9]-[0-3][0-9][T ][0-2][0-9]:[0-6][0-9]:[0-6][0-9](\.[0-9]{0,10})?(Z|[+-][0-2][0-9]:[0-6][0-9]|)"
        ) {
            if let Some(time) = read(&text) {
                let instant: jiff::Timestamp = text.parse().unwrap();
                prop_assert_eq!(i128::from(time), instant.as_nanosecond().div_euclid(1_000_000));
            }
        }
    }
}
