//! A join with no time bound, in which the rows of either side can go.

use leister::Emitter;
use leister::state::Rows;

use super::calc::{Calc, Outcome};
use crate::plan::JoinKind;
use crate::row::{Cell, Delta, Row, Sorted};

/// How many pairs a condition is tried on at once.
const CHUNK: usize = 256;

/// The rows of both sides under one key. A row that can go is in its `Sorted`. Where none can, it is in the value, and
/// its `Sorted` has its number, so that a busy key grows at its end.
pub(crate) type JoinRows<'a> = Rows<'a, Sorted, Stored>;

/// How many copies there are, how many partners each has, and perhaps the row.
type Stored = (i64, i64, Row);

pub(crate) struct Joiner {
    pub kind: JoinKind,
    pub widths: [usize; 2],
    pub appends: bool,
    pub condition: Option<Calc>,
}

impl Joiner {
    pub(crate) fn pair(&self, left: Option<&Row>, right: Option<&Row>) -> Row {
        Row::build(|out| {
            for (row, width) in [left, right].into_iter().zip(self.widths) {
                match row {
                    Some(row) => out.extend_from_slice(row.bytes()),
                    None => (0..width).for_each(|_| Cell::Null.write(out)),
                }
            }
        })
    }

    /// Whether a side's rows show by themselves, depending on whether they have partners.
    fn counts_partners(&self, side: usize) -> bool {
        if let JoinKind::Pairs(outer) = self.kind { outer[side] } else { side == 0 }
    }

    /// What a row gives by itself.
    pub(crate) fn alone(&self, side: usize, row: &Row, is_matched: bool) -> Option<Row> {
        match self.kind {
            _ if !self.counts_partners(side) => None,
            JoinKind::Pairs(_) => {
                (!is_matched).then(|| self.pair((side == 0).then_some(row), (side == 1).then_some(row)))
            }
            JoinKind::Semi | JoinKind::Anti => {
                (is_matched == (self.kind == JoinKind::Semi)).then(|| row.clone())
            }
            JoinKind::Mark => Some(Row::concat(&[row.bytes(), Row::of([Cell::Bool(is_matched)]).bytes()])),
        }
    }

    pub(crate) fn apply(
        &self,
        rows: &mut JoinRows<'_>,
        side: usize,
        Delta { row, diff, .. }: Delta,
        out: &mut Emitter<'_, Outcome>,
    ) {
        let gives_pairs = matches!(self.kind, JoinKind::Pairs(_));
        let (key, value, known) = if self.appends && gives_pairs {
            let number = (rows.len() as u64).to_be_bytes();
            (
                Sorted::new(&Row::default(), |out| out.extend([side as u8].iter().chain(&number))),
                row.clone(),
                None,
            )
        } else {
            let key = Sorted::new(&row, |out| out.push(side as u8));
            let known = rows.get(&key);
            (key, Row::default(), known)
        };
        let before = known.as_ref().map_or(0, |known| known.0);
        // Without pairs, only a row's first and last copy concern the other side.
        let weight = if gives_pairs { diff } else { i64::from(before + diff > 0) - i64::from(before > 0) };
        let partners = match known {
            Some((_, partners, _)) if !gives_pairs && (side == 0 || weight == 0) => partners,
            _ => self.meet(rows, side, &row, weight, out),
        };
        out.emit_all(self.alone(side, &row, partners > 0).map(|row| Ok(Some(Delta::new(row, diff)))));
        match before + diff {
            0 => rows.remove(&key),
            copies => {
                rows.insert(&key, &(copies, if self.counts_partners(side) { partners } else { 0 }, value))
            }
        };
    }

    /// Tells the other side's rows of a row that comes or goes. Returns how many partners it has.
    fn meet(
        &self,
        rows: &mut JoinRows<'_>,
        side: usize,
        row: &Row,
        weight: i64,
        out: &mut Emitter<'_, Outcome>,
    ) -> i64 {
        let (other, gives_pairs) = (1 - side, matches!(self.kind, JoinKind::Pairs(_)));
        let (mut from, to) = Sorted::beginning_with(&[other as u8]);
        let mut partners = 0;
        loop {
            let chunk = Vec::from_iter(rows.range((from, to.clone())).take(CHUNK));
            let theirs = |(key, (.., value)): &(Sorted, Stored)| {
                if value.bytes().is_empty() { key.row() } else { value.clone() }
            };
            let pairs = chunk.iter().map(|entry| {
                let (theirs, copies) = (theirs(entry), entry.1.0);
                let (left, right) = if side == 0 { (row, &theirs) } else { (&theirs, row) };
                Delta::new(self.pair(Some(left), Some(right)), weight * copies)
            });
            let outcomes = match &self.condition {
                Some(condition) => condition.apply(pairs.collect()),
                None => pairs.map(|pair| Ok(Some(pair))).collect(),
            };
            for (entry @ (key, (copies, had, value)), outcome) in chunk.iter().zip(outcomes) {
                let is_partner = matches!(outcome, Ok(Some(_)));
                if gives_pairs && is_partner || outcome.is_err() {
                    out.emit(outcome);
                }
                partners += if is_partner && gives_pairs { *copies } else { is_partner.into() };
                if is_partner && self.counts_partners(other) {
                    rows.insert(key, &(*copies, had + weight, value.clone()));
                    if (*had > 0) != (had + weight > 0) {
                        let change = |is_matched, diff| {
                            Some(Ok(Some(Delta::new(self.alone(other, &theirs(entry), is_matched)?, diff))))
                        };
                        out.emit_all(change(*had > 0, -copies).into_iter().chain(change(*had <= 0, *copies)));
                    }
                }
            }
            match chunk.into_iter().nth(CHUNK - 1) {
                Some((last, _)) => from = std::ops::Bound::Excluded(last),
                None => return partners,
            }
        }
    }
}
