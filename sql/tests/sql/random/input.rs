//! Random input: the tables `a` and `b`, which append and have watermarks, and `c`, whose rows come and go.

use fastrand::Rng;
use leister::Change;
use leister::time::Timestamp;
use serde::Serialize;

pub const COLUMNS: &str = "k BIGINT, v BIGINT, s VARCHAR, f DOUBLE, d DECIMAL(12, 2), t TIMESTAMP(3), due TIMESTAMP(3), \
                           items ARRAY<BIGINT>, beat BOOLEAN, late BOOLEAN";
/// Times are whole seconds, so no watermark falls on the end of a window.
pub const LATENESS: i64 = 3500;
const START: i64 = 1_700_000_000_000;
/// Longer than any chain of windows and joins waits.
const PAUSE: i64 = 200_000;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Record {
    pub k: Option<i64>,
    pub v: Option<i64>,
    pub s: Option<&'static str>,
    /// A number of quarters, so that the batch engine's sums are exact too.
    pub f: Option<f64>,
    pub d: Option<String>,
    pub t: Option<Timestamp>,
    pub due: Option<Timestamp>,
    pub items: Option<Vec<Option<i64>>>,
    /// It only moves the watermark.
    pub beat: bool,
    /// It is so far behind that it is late for every operator that follows the watermark.
    pub late: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// Both watermarks are the same after each batch.
    pub aligned: bool,
    /// No two rows of a table have one time.
    pub unique: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub appended: [Vec<Record>; 2],
    pub changes: Vec<Change<Record>>,
    pub watermark: i64,
    /// The watermark has left all rows far behind, so every result is due.
    pub pauses: bool,
}

fn maybe<T>(rng: &mut Rng, value: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    (rng.u8(..8) > 0).then(|| value(rng))
}

fn record(rng: &mut Rng, time: i64) -> Record {
    Record {
        k: maybe(rng, |rng| rng.i64(0..3)),
        v: maybe(rng, |rng| rng.i64(-2..6)),
        s: maybe(rng, |rng| {
            ["", "a", "ab", "é", "a text that is too long to lie within a row"][rng.usize(..5)]
        }),
        f: maybe(rng, |rng| f64::from(rng.i8(-6..7)) / 4.0),
        d: maybe(rng, |rng| ["0", "1.5", "1.50", "-0.01", "20", "-7.25"][rng.usize(..6)].to_owned()),
        t: Some(Timestamp::from_millis(time)),
        due: maybe(rng, |rng| Timestamp::from_millis(time + 1000 * rng.i64(-2..6))),
        items: maybe(rng, |rng| (0..rng.u8(..4)).map(|_| maybe(rng, |rng| rng.i64(0..3))).collect()),
        beat: false,
        late: false,
    }
}

/// Out of order, within the lateness.
fn appended(rng: &mut Rng, clock: &mut i64, unique: bool) -> Vec<Record> {
    let mut rows: Vec<Record> = Vec::new();
    for _ in 0..rng.u8(..7) {
        *clock += 1000 * rng.i64(i64::from(unique)..3);
        let time = if unique || rng.bool() { *clock } else { *clock - 1000 * rng.i64(0..4) };
        rows.push(record(rng, time));
        if !unique && rng.u8(..6) == 0 {
            rows.extend(rows.last().cloned());
        }
    }
    if unique {
        rows.chunks_mut(2).filter(|_| rng.bool()).for_each(<[Record]>::reverse);
    }
    rows
}

fn changes(rng: &mut Rng, table: &mut Vec<Record>) -> Vec<Change<Record>> {
    let change = |_| {
        let known = (!table.is_empty()).then(|| rng.usize(..table.len()));
        let row = match (rng.u8(..8), known) {
            (..3, Some(at)) => return Change::Retract(table.swap_remove(at)),
            (3, Some(at)) => table[at].clone(),
            _ => {
                let time = START + 1000 * rng.i64(0..10);
                Record { t: maybe(rng, |_| Timestamp::from_millis(time)), ..record(rng, time) }
            }
        };
        table.push(row.clone());
        Change::Insert(row)
    };
    (0..9).map(change).collect()
}

pub fn batches(rng: &mut Rng, shape: Shape) -> Vec<Batch> {
    let (mut clocks, mut table, mut batches) = ([START; 2], Vec::new(), Vec::new());
    for number in 0..7 {
        let mut batch = Batch { pauses: number == 3 || number > 3 && rng.u8(..8) == 0, ..Batch::default() };
        batch.changes = match rng.u8(..12) {
            0 => table.drain(..).map(Change::Retract).collect(),
            1 => Vec::new(),
            _ => changes(rng, &mut table),
        };
        for (rows, clock) in batch.appended.iter_mut().zip(&mut clocks) {
            *rows = appended(rng, clock, shape.unique);
            if number > if shape.aligned { 0 } else { 3 } && rng.u8(..3) == 0 {
                let time = START - PAUSE * number;
                rows.insert(rng.usize(..=rows.len()), Record { late: true, ..record(rng, time) });
            }
        }
        if shape.aligned || batch.pauses {
            clocks = [clocks[0].max(clocks[1]) + if batch.pauses { PAUSE } else { 0 }; 2];
            batch
                .appended
                .iter_mut()
                .for_each(|rows| rows.push(Record { beat: true, ..record(rng, clocks[0]) }));
        }
        batch.watermark = clocks[0].min(clocks[1]) - LATENESS;
        batches.push(batch);
    }
    batches
}
