//! Bytes that sort as their values do. They are part of the stored format.

use std::cmp::Reverse;

use leister_core::time::Timestamp;

use crate::{Error, ErrorKind, Text};

/// What rows can be ordered by: numbers, text, times, and tuples, options, lists and [`Reverse`]s of those.
///
/// Floats go by [`f64::total_cmp`]. For a type of your own, write its fields in turn:
///
/// ```
/// use leister::state::SortKey;
///
/// struct Version(u16, u16);
///
/// impl SortKey for Version {
///     fn write(&self, out: &mut Vec<u8>) {
///         (self.0, self.1).write(out);
///     }
///
///     fn read(bytes: &mut &[u8]) -> Option<Self> {
///         SortKey::read(bytes).map(|(major, minor)| Self(major, minor))
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "rows cannot be ordered by `{Self}`",
    note = "use a number, text, a time or a tuple of those, or implement `SortKey`"
)]
pub trait SortKey: Sized + Send + 'static {
    /// Appends bytes that compare as the values do. Those of one value never begin those of another.
    fn write(&self, out: &mut Vec<u8>);

    /// Reads a value back, and moves `bytes` past it.
    fn read(bytes: &mut &[u8]) -> Option<Self>;

    /// How the dashboard shows it. The default is its bytes, in hexadecimal.
    fn shown(&self) -> String {
        let mut bytes = Vec::new();
        self.write(&mut bytes);
        bytes.iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

pub(crate) fn damaged() -> Error {
    Error::new(ErrorKind::Corrupt, "its rows are damaged; restore a backup")
}

#[inline]
pub(crate) fn time_key(time: i64) -> [u8; 8] {
    (time ^ i64::MIN).to_be_bytes()
}

/// The time that some bytes begin with.
#[inline]
pub(crate) fn read_time(mut bytes: &[u8]) -> Option<i64> {
    i64::read(&mut bytes)
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl SortKey for $integer {
            #[inline]
            fn write(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(&(self ^ Self::MIN).to_be_bytes());
            }

            #[inline]
            fn read(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self::from_be_bytes(bytes.split_off(..size_of::<Self>())?.try_into().ok()?) ^ Self::MIN)
            }

            fn shown(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

integers!(u8 u16 u32 u64 u128 i8 i16 i32 i64 i128);

macro_rules! by_way_of {
    ($($type:ty: $way:ty, $there:expr, $back:expr;)*) => {$(
        impl SortKey for $type {
            fn write(&self, out: &mut Vec<u8>) {
                <$way>::write(&$there(*self), out);
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                $back(<$way>::read(bytes)?)
            }

            fn shown(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

/// Swaps a float's bits and the integer that sorts like it.
fn flip(bits: i64) -> i64 {
    bits ^ (bits >> 63 & i64::MAX)
}

by_way_of! {
    usize: u64, |number| number as u64, |number: u64| number.try_into().ok();
    isize: i64, |number| number as i64, |number: i64| number.try_into().ok();
    bool: u8, u8::from, |byte| Some(byte != 0);
    char: u32, u32::from, char::from_u32;
    f64: i64, |float: f64| flip(float.to_bits() as i64), |bits| Some(f64::from_bits(flip(bits) as u64));
    f32: f64, f64::from, |float| Some(float as f32);
    Timestamp: i64, Timestamp::as_millis, |millis| Some(Timestamp::from_millis(millis));
}

/// UTF-8 has no byte above 0xf4, so adding 1 to each frees 0 to end the text.
fn write_text(text: &str, out: &mut Vec<u8>) {
    out.extend(text.bytes().map(|byte| byte + 1).chain([0]));
}

impl SortKey for String {
    fn write(&self, out: &mut Vec<u8>) {
        write_text(self, out);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let length = bytes.iter().position(|&byte| byte == 0)?;
        Self::from_utf8(bytes.split_off(..=length)?[..length].iter().map(|byte| byte - 1).collect()).ok()
    }

    fn shown(&self) -> String {
        format!("{self:?}")
    }
}

impl SortKey for Text {
    fn write(&self, out: &mut Vec<u8>) {
        write_text(self, out);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        String::read(bytes).map(|text| text.as_str().into())
    }

    fn shown(&self) -> String {
        format!("{self:?}")
    }
}

impl<T: SortKey> SortKey for Option<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.is_some().write(out);
        self.iter().for_each(|value| value.write(out));
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        if bool::read(bytes)? { T::read(bytes).map(Some) } else { Some(None) }
    }

    fn shown(&self) -> String {
        self.as_ref().map_or_else(|| "null".to_owned(), T::shown)
    }
}

impl<T: SortKey> SortKey for Vec<T> {
    fn write(&self, out: &mut Vec<u8>) {
        for item in self {
            true.write(out);
            item.write(out);
        }
        false.write(out);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let mut items = Vec::new();
        while let Some(item) = Option::read(bytes)? {
            items.push(item);
        }
        Some(items)
    }

    fn shown(&self) -> String {
        format!("[{}]", Vec::from_iter(self.iter().map(T::shown)).join(","))
    }
}

impl<T: SortKey> SortKey for Reverse<T> {
    fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        self.0.write(out);
        out[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let inverted: Vec<u8> = bytes.iter().map(|byte| !byte).collect();
        let mut rest = &inverted[..];
        let value = T::read(&mut rest)?;
        *bytes = &bytes[bytes.len() - rest.len()..];
        Some(Self(value))
    }

    fn shown(&self) -> String {
        self.0.shown()
    }
}

impl SortKey for () {
    fn write(&self, _: &mut Vec<u8>) {}

    fn read(_: &mut &[u8]) -> Option<Self> {
        Some(())
    }
}

macro_rules! tuples {
    ($(($($member:ident $index:tt)*))*) => {$(
        impl<$($member: SortKey),*> SortKey for ($($member,)*) {
            fn write(&self, out: &mut Vec<u8>) {
                $(self.$index.write(out);)*
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                Some(($($member::read(bytes)?,)*))
            }

            fn shown(&self) -> String {
                format!("[{}]", [$(self.$index.shown()),*].join(","))
            }
        }
    )*};
}

tuples!((A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) (A 0 B 1 C 2 D 3 E 4) (A 0 B 1 C 2 D 3 E 4 F 5));
