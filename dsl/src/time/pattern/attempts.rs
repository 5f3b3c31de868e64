//! One key's attempts at a pattern. Their fields are part of the stored format.
//!
//! Attempts share the tuples that they take. A step takes every tuple that fits it from its first to its last, so an
//! attempt keeps only those two numbers.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::rules::Rules;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Attempts<T> {
    /// The number of the next tuple to be taken.
    next: u64,
    /// All that were taken since the oldest attempt began. The last has the number before `next`.
    held: VecDeque<T>,
    /// Oldest first.
    open: VecDeque<Attempt>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Attempt {
    start: i64,
    /// For each step that has begun, the numbers of its first and last tuples.
    steps: Vec<(u64, u64)>,
    /// How many tuples the last of them has.
    count: usize,
    /// A tuple has been passed over since its last.
    skipped: bool,
}

/// Takes the time of a match, that of its first tuple, and its steps' tuples.
pub(super) type Found<'a, T> = dyn FnMut(i64, i64, Vec<Vec<T>>) + 'a;

#[derive(PartialEq)]
enum Outcome {
    Took,
    Skipped,
    Failed,
}

impl Attempt {
    /// The next step has the first claim on a tuple, then a `without`, and then the current step.
    fn offer<T>(&mut self, rules: &Rules<T>, number: u64, tuple: &T, fits: &[bool]) -> Outcome {
        let index = self.steps.len().wrapping_sub(1);
        let Some(step) = rules.steps.get(index) else { return Outcome::Failed };
        let next = rules.steps.get(index + 1);
        let has_enough = self.count >= step.least;
        if has_enough && next.is_some_and(|next| fits[index + 1] && !(next.adjoins && self.skipped)) {
            self.steps.push((number, number));
            self.count = 1;
        } else if has_enough && step.forbidden.iter().any(|forbidden| forbidden(tuple)) {
            return Outcome::Failed;
        } else if fits[index] && self.has_room(rules) {
            self.steps[index].1 = number;
            self.count += 1;
        } else {
            self.skipped = true;
            let is_lost = match has_enough {
                true => next.is_some_and(|next| next.adjoins) && !self.has_room(rules),
                false => step.in_a_row,
            };
            return if is_lost { Outcome::Failed } else { Outcome::Skipped };
        }
        self.skipped = false;
        Outcome::Took
    }

    /// Whether its current step can take another tuple.
    fn has_room<T>(&self, rules: &Rules<T>) -> bool {
        let step = &rules.steps[self.steps.len() - 1];
        (self.count < step.least || step.takes_more) && !(step.in_a_row && self.skipped)
    }

    /// Whether it is a match if its time ends here.
    fn is_whole<T>(&self, rules: &Rules<T>) -> bool {
        self.steps.len() == rules.steps.len()
            && rules.steps.last().is_some_and(|last| self.count >= last.least)
    }

    /// Whether it is a match whatever follows.
    fn is_decided<T>(&self, rules: &Rules<T>) -> bool {
        self.is_whole(rules)
            && !self.has_room(rules)
            && rules.steps[self.steps.len() - 1].forbidden.is_empty()
    }

    fn has_taken<T>(&self, rules: &Rules<T>, number: u64, tuple: &T) -> bool {
        let mut steps = self.steps.iter().zip(&rules.steps);
        steps.any(|(&(first, last), step)| (first..=last).contains(&number) && (step.fits)(tuple))
    }
}

impl<T> Default for Attempts<T> {
    fn default() -> Self {
        Self { next: 0, held: VecDeque::new(), open: VecDeque::new() }
    }
}

impl<T: Clone> Attempts<T> {
    /// When the oldest attempt's time is over.
    pub fn due(&self, rules: &Rules<T>) -> Option<i64> {
        self.open.front().map(|oldest| oldest.start + rules.within)
    }

    /// Ends the attempts whose time is over by `through`.
    pub fn expire(&mut self, rules: &Rules<T>, through: i64, found: &mut Found<'_, T>) {
        while let Some(due) = self.due(rules).filter(|&due| due <= through)
            && let Some(oldest) = self.open.pop_front()
        {
            if oldest.is_whole(rules) {
                self.complete(rules, &oldest, due, found);
            }
        }
        self.release();
    }

    /// Offers a tuple to every attempt, and begins one with it. `fits` says which steps it fits. Returns whether the
    /// limit has cost an attempt.
    pub fn offer(
        &mut self,
        rules: &Rules<T>,
        (time, tuple): (i64, T),
        fits: &[bool],
        found: &mut Found<'_, T>,
    ) -> bool {
        let number = self.next;
        let mut is_taken = fits[0];
        self.open.retain_mut(|attempt| {
            let outcome = attempt.offer(rules, number, &tuple, fits);
            is_taken |= outcome == Outcome::Took;
            outcome != Outcome::Failed
        });
        if fits[0] {
            self.open.push_back(Attempt {
                start: time,
                steps: vec![(number, number)],
                count: 1,
                skipped: false,
            });
        }
        if is_taken {
            self.held.push_back(tuple);
            self.next += 1;
        }
        while let Some(index) = self.open.iter().position(|attempt| attempt.is_decided(rules))
            && let Some(decided) = self.open.remove(index)
        {
            self.complete(rules, &decided, time, found);
        }
        self.release();
        let is_over = self.held.len() > rules.limit;
        while self.held.len() > rules.limit {
            self.open.pop_front();
            self.release();
        }
        is_over
    }

    fn complete(&mut self, rules: &Rules<T>, attempt: &Attempt, time: i64, found: &mut Found<'_, T>) {
        let oldest = self.oldest();
        let mut steps = Vec::new();
        for (&(first, last), step) in attempt.steps.iter().zip(&rules.steps) {
            let mut taken = Vec::new();
            let span = (oldest..=last).zip(&self.held).skip(first.saturating_sub(oldest) as usize);
            for (number, tuple) in span.filter(|(_, tuple)| (step.fits)(tuple)) {
                if !rules.overlapping {
                    self.open.retain(|other| !other.has_taken(rules, number, tuple));
                }
                taken.push(tuple.clone());
            }
            steps.push(taken);
        }
        // Conditions that have changed since the tuples were stored may fit too few of them.
        if steps.iter().zip(&rules.steps).all(|(taken, step)| taken.len() >= step.least) {
            found(time, attempt.start, steps);
        }
    }

    /// The number of the first tuple that is held.
    fn oldest(&self) -> u64 {
        self.next.saturating_sub(self.held.len() as u64)
    }

    /// Lets go of the tuples from before the oldest attempt.
    fn release(&mut self) {
        let needed =
            self.open.front().and_then(|oldest| oldest.steps.first()).map_or(u64::MAX, |step| step.0);
        let count = needed.saturating_sub(self.oldest()).min(self.held.len() as u64);
        self.held.drain(..count as usize);
    }
}
