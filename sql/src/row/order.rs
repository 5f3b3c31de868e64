//! Bytes that sort as SQL sorts values. They are part of the stored format.

use std::cmp::Ordering;
use std::ops::Bound;

use leister::Value;
use leister::state::{Rows, SortKey};

use super::cell::{Cell, Cells, Raw};
use super::row::Row;

/// The default is ascending, with NULLs last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Direction {
    pub descending: bool,
    pub nulls_first: bool,
}

impl Direction {
    /// Appends bytes that begin those of no other value.
    pub(crate) fn write(self, raw: Raw<'_>, out: &mut Vec<u8>) {
        if raw.is_null() {
            return out.push(if self.nulls_first { 0 } else { 2 });
        }
        out.push(1);
        let start = out.len();
        write_ascending(raw.cell(), out);
        if self.descending {
            out[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }

    pub(crate) fn compare(self, a: Raw<'_>, b: Raw<'_>) -> Ordering {
        let ascending = match (a.cell(), b.cell()) {
            (Cell::Int(a), Cell::Int(b)) | (Cell::Timestamp(a), Cell::Timestamp(b)) => a.cmp(&b),
            (Cell::Text(a), Cell::Text(b)) => a.cmp(b),
            (Cell::Float(a), Cell::Float(b)) => a.total_cmp(&b),
            _ => return Row::build(|out| self.write(a, out)).cmp(&Row::build(|out| self.write(b, out))),
        };
        if self.descending { ascending.reverse() } else { ascending }
    }
}

fn write_ascending(cell: Cell<'_>, out: &mut Vec<u8>) {
    match cell {
        Cell::Null => {}
        Cell::Bool(truth) => truth.write(out),
        Cell::Int(number) | Cell::Date(number) | Cell::Time(number) | Cell::Timestamp(number) => {
            number.write(out)
        }
        Cell::Float(float) => float.write(out),
        Cell::Decimal { digits, scale } => {
            // The fraction is taken to 38 places, so that the scale does not matter.
            let scale = scale.clamp(0, 38) as u32;
            let one = 10_i128.pow(scale);
            (digits.div_euclid(one), digits.rem_euclid(one) * 10_i128.pow(38 - scale)).write(out);
        }
        Cell::Text(text) => out.extend(text.bytes().map(|byte| byte + 1).chain([0])),
        Cell::Bytes(bytes) => bytes.to_vec().write(out),
        Cell::Interval { months, days, micros } => (months, days, micros).write(out),
        Cell::List(cells) | Cell::Struct(cells) => {
            cells.raw().for_each(|raw| Direction::default().write(raw, out));
            out.push(0);
        }
    }
}

/// A row as the key of a row of a `RowState`: bytes to sort by, the row itself, and the length of the former.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Sorted(Vec<u8>);

impl Sorted {
    /// `order` appends what the row sorts by.
    pub(crate) fn new(row: &Row, order: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut bytes = Vec::with_capacity(row.bytes().len() + 32);
        order(&mut bytes);
        let length = bytes.len() as u32;
        bytes.extend_from_slice(row.bytes());
        bytes.extend(length.to_le_bytes());
        Self(bytes)
    }

    pub(crate) fn by(row: &Row, order: &[(usize, Direction)]) -> Self {
        Self::new(row, |out| {
            order.iter().for_each(|&(column, direction)| direction.write(row.at(column), out))
        })
    }

    /// As `by`, with a number that puts the row after those of `rows` that tie with it, or before them if descending.
    pub(crate) fn by_arrival<V: Value>(
        row: &Row,
        order: &[(usize, Direction)],
        rows: &mut Rows<'_, Self, V>,
    ) -> Self {
        let tied = Self::by(row, order);
        let mut peers = rows.range(Self::beginning_with(tied.order()));
        let (latest, step) = if order[0].1.descending { (peers.next(), -1) } else { (peers.next_back(), 1) };
        let latest = latest.and_then(|(key, _)| key.order().last_chunk().copied());
        let number = latest.map_or(1 << 63, |it| u64::from_be_bytes(it).wrapping_add_signed(step));
        Self::new(row, |out| out.extend(tied.order().iter().chain(&number.to_be_bytes())))
    }

    /// The order of one that `by_arrival` made, without its number.
    pub(crate) fn order_before_arrival(&self) -> &[u8] {
        self.order().split_last_chunk::<{ size_of::<u64>() }>().map_or(&[], |(order, _)| order)
    }

    /// The range of all whose order begins with these bytes.
    pub(crate) fn beginning_with(prefix: &[u8]) -> (Bound<Self>, Bound<Self>) {
        let end = prefix.iter().rposition(|&byte| byte < u8::MAX).map_or(Bound::Unbounded, |last| {
            Bound::Excluded(Self([&prefix[..last], &[prefix[last] + 1]].concat()))
        });
        (Bound::Included(Self(prefix.to_vec())), end)
    }

    /// Adds copies of the row to a key's rows, whose values count them.
    pub(crate) fn add_to(&self, rows: &mut Rows<'_, Self, i64>, diff: i64) {
        match rows.get(self).unwrap_or(0) + diff {
            0 => rows.remove(self),
            copies => rows.insert(self, &copies),
        };
    }

    fn parts(&self) -> Option<(&[u8], &[u8])> {
        let (both, length) = self.0.split_last_chunk()?;
        both.split_at_checked(u32::from_le_bytes(*length) as usize)
    }

    pub(crate) fn order(&self) -> &[u8] {
        self.parts().unwrap_or_default().0
    }

    pub(crate) fn cells(&self) -> Cells<'_> {
        Cells(self.parts().unwrap_or_default().1)
    }

    pub(crate) fn row(&self) -> Row {
        Row::new(self.cells().0)
    }
}

impl SortKey for Sorted {
    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.0);
    }

    /// It is always the whole of a key.
    fn read(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self(std::mem::take(bytes).to_vec()))
    }

    fn shown(&self) -> String {
        self.cells().to_string()
    }
}
