//! Rows of every type, and ways to write and read them.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use leister::Rejected;
use leister::time::Timestamp;
use leister_formats::{BlockPosition, BlockReader, DataType, Format, RangeRead, Schema, WriteFormat};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub id: i64,
    pub note: Option<String>,
    pub price: String,
    pub wide: String,
    pub at: Timestamp,
    pub day: String,
    pub tags: Vec<Option<String>>,
    pub counts: BTreeMap<String, i64>,
    pub customer: Option<Customer>,
    pub blob: Vec<u8>,
    pub share: f64,
    pub paid: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Customer {
    pub name: String,
    pub visits: Vec<Vec<i32>>,
}

/// `peers.py` makes the same.
pub fn orders(ids: Range<i64>) -> Vec<Order> {
    let order = |id: i64| Order {
        id,
        note: (id % 3 != 0).then(|| format!("nöte {}", id % 50)),
        price: format!("{}{id}.{:02}", if id % 2 == 1 { "-" } else { "" }, id % 100),
        wide: format!("-1234567890123456789{id}.123456789"),
        at: Timestamp::from_millis((id - 5) * 86_400_123),
        day: format!("2026-03-{:02}", id % 28 + 1),
        tags: (0..id % 4).map(|tag| (tag != 1).then(|| format!("t{tag}"))).collect(),
        counts: (0..id % 3).map(|key| (format!("k{key}"), id * key)).collect(),
        customer: (id % 5 != 0).then(|| Customer {
            name: format!("c{id}"),
            visits: (0..id % 4).map(|len| (0..len as i32).collect()).collect(),
        }),
        blob: vec![0xff, id as u8],
        share: id as f64 / 8.0,
        paid: id % 2 == 0,
    };
    ids.map(order).collect()
}

pub fn order_schema() -> Schema {
    let decimal = |precision, scale| DataType::Decimal { precision, scale };
    let types = [("price", decimal(12, 2)), ("wide", decimal(38, 9)), ("day", DataType::Date)];
    let traced = Schema::of::<Order>().unwrap();
    types.into_iter().fold(traced, |schema, (name, kind)| schema.with_type(name, kind).unwrap())
}

/// Avro has a block for each `per_call` rows.
pub fn write<T: Serialize>(format: &WriteFormat, rows: &[T], per_call: usize) -> Vec<u8> {
    let mut staged = format.encoder().encode::<T>(&[]).unwrap().header;
    rows.chunks(per_call).for_each(|rows| staged.extend(format.encoder().encode(rows).unwrap().rows));
    let mut file = Vec::new();
    format.finish(&staged[..], &mut file).unwrap();
    file
}

pub struct Kind<T> {
    pub write: fn(Schema) -> WriteFormat,
    pub format: Format<T>,
}

pub fn both<T: DeserializeOwned>() -> [Kind<T>; 2] {
    [
        Kind { write: WriteFormat::parquet, format: Format::parquet() },
        Kind { write: WriteFormat::avro, format: Format::avro() },
    ]
}

pub type Read<T> = (Vec<T>, Vec<Rejected<String>>);

pub fn open<T>(
    format: &Format<T>,
    file: &[u8],
    part: Range<u64>,
    from: BlockPosition,
) -> io::Result<BlockReader<T>> {
    format.blocks(Arc::new(file.to_vec()), "file".into(), part, from)
}

/// Up to `most` rows.
pub fn take<T: 'static>(reader: &mut BlockReader<T>, mut most: usize) -> io::Result<Read<T>> {
    let (mut rows, mut rejected) = (Vec::new(), Vec::new());
    while most > 0
        && let Some(piece) = reader.next(&"part".into(), most)?
    {
        most -= piece.records();
        piece.read(&mut |row| rows.push(row), &mut |row| rejected.push(row)).unwrap();
    }
    Ok((rows, rejected))
}

pub fn try_read<T: 'static>(format: &Format<T>, file: &[u8]) -> io::Result<Read<T>> {
    take(&mut open(format, file, 0..u64::MAX, BlockPosition::default())?, usize::MAX)
}

#[track_caller]
pub fn read<T: 'static>(format: &Format<T>, file: &[u8]) -> Vec<T> {
    let (rows, rejected) = try_read(format, file).unwrap();
    assert_eq!(rejected.first(), None);
    rows
}

/// A file that asks `before` about each range.
pub struct Watched<F>(pub Vec<u8>, pub F);

impl<F: Fn(&Range<u64>) -> io::Result<()> + Send + Sync> RangeRead for Watched<F> {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        (self.1)(&range).and_then(|()| self.0.read(range))
    }
}

/// However the file is cut into parts, and wherever a reader is opened again, each row comes once.
pub fn assert_divides<T: PartialEq + std::fmt::Debug + 'static>(format: &Format<T>, file: &[u8], rows: &[T]) {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut most_parts = 0;
    for _ in 0..8 {
        let mut cuts: Vec<u64> = (0..rng.usize(..6)).map(|_| rng.u64(..file.len() as u64)).collect();
        cuts.extend([0, 5, u64::MAX]);
        cuts.sort_unstable();
        let (mut found, mut parts) = (Vec::new(), 0);
        for part in cuts.windows(2) {
            let mut at = BlockPosition::default();
            loop {
                let mut reader = open(format, file, part[0]..part[1], at).unwrap();
                found.extend(take(&mut reader, rng.usize(1..150)).unwrap().0);
                at = reader.position();
                if reader.is_drained().unwrap() {
                    assert_eq!(reader.bytes_left(), 0);
                    break;
                }
            }
            parts += usize::from(at.rows > 0);
        }
        assert_eq!(found, rows, "cut at {cuts:?}");
        most_parts = most_parts.max(parts);
    }
    assert!(most_parts > 2);
}
