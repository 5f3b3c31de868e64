//! The tuples that a child holds, and what it has emitted for each. They leave in the order in which they came.

use std::collections::VecDeque;
use std::sync::Arc;

use super::protocol::SYSTEM_ID;

const MOST_HELD_BYTES: usize = 64 << 20;

/// The rows that were emitted for a tuple, or why it is rejected.
pub(crate) type Outcome = Result<Vec<String>, Arc<str>>;

/// Its errors say what the child did.
#[derive(Default)]
pub(super) struct Flight {
    /// How many tuples have left. The first of `tuples` has the id after that.
    gone: u64,
    tuples: VecDeque<Held>,
    /// Rows without an anchor, which belong to the next tuple that is answered.
    unanchored: Vec<String>,
    bytes: usize,
}

#[derive(Default)]
struct Held {
    rows: Vec<String>,
    answer: Option<Result<(), Arc<str>>>,
}

impl Flight {
    /// Adds a tuple, and gives its id.
    pub(super) fn add(&mut self) -> u64 {
        self.tuples.push_back(Held::default());
        self.gone + self.tuples.len() as u64
    }

    /// Adds a tuple that is not sent.
    pub(super) fn add_rejected(&mut self, cause: &str) {
        self.tuples.push_back(Held { rows: Vec::new(), answer: Some(Err(cause.into())) });
    }

    pub(super) fn unanswered(&self) -> usize {
        self.tuples.iter().filter(|held| held.answer.is_none()).count()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tuples.is_empty()
    }

    /// A row with several anchors belongs to the last of those tuples.
    pub(super) fn emit(&mut self, anchors: &[u64], row: String) -> Result<(), String> {
        self.bytes += size(&row);
        if self.bytes > MOST_HELD_BYTES {
            return Err(format!(
                "has emitted over {} MiB without acking the oldest tuple",
                MOST_HELD_BYTES >> 20
            ));
        }
        match anchors.iter().max().filter(|&&id| id != SYSTEM_ID) {
            Some(&id) => self.open(id, "anchored to")?.rows.push(row),
            None => self.unanchored.push(row),
        }
        Ok(())
    }

    pub(super) fn answer(&mut self, id: u64, answer: Result<(), Arc<str>>) -> Result<(), String> {
        let unanchored = std::mem::take(&mut self.unanchored);
        let held = self.open(id, if answer.is_ok() { "acked" } else { "failed" })?;
        held.rows.extend(unanchored);
        held.answer = Some(answer);
        Ok(())
    }

    /// Takes the oldest tuple, if it has been answered.
    pub(super) fn take(&mut self) -> Option<Outcome> {
        let answer = self.tuples.front_mut()?.answer.take()?;
        let rows = self.tuples.pop_front()?.rows;
        self.gone += 1;
        self.bytes -= rows.iter().map(|row| size(row)).sum::<usize>();
        Some(answer.map(|()| rows))
    }

    /// Refuses rows that no tuple is left for, since they would count in another batch or in none.
    pub(super) fn finish(&self) -> Result<(), String> {
        match self.unanchored.is_empty() {
            true => Ok(()),
            false => Err("emitted after it had answered every tuple; emit first, and then ack".to_owned()),
        }
    }

    fn open(&mut self, id: u64, deed: &str) -> Result<&mut Held, String> {
        let index = id.checked_sub(self.gone + 1).and_then(|index| usize::try_from(index).ok());
        let held = index.and_then(|index| self.tuples.get_mut(index)).filter(|held| held.answer.is_none());
        held.ok_or_else(|| format!("{deed} tuple {id}, which it has answered already or was never sent"))
    }
}

fn size(row: &str) -> usize {
    size_of::<String>() + row.len()
}
