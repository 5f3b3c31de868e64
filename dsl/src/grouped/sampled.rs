//! Samples the keys on their way to a state, before their tuples are combined.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::numbered::{Numbered, Target, Then};
use crate::Key;
use crate::encoding::Encode;
use crate::exec::Context;
use crate::ids::StateId;

/// The stride doubles whenever this many samples take less than [`SHORTEST_ROUND`].
const ROUND: usize = 100;
const SHORTEST_ROUND: Duration = Duration::from_millis(100);
/// It shrinks in proportion when they take longer than this.
const LONGEST_ROUND: Duration = Duration::from_secs(1);

/// `target` itself, unless hot keys are wanted and it sends to a state.
pub(super) fn sampled<K: Key, T: 'static>(
    cx: &Rc<Context>,
    target: Box<dyn Target<K, T>>,
) -> Box<dyn Target<K, T>> {
    match Sampler::new(cx) {
        Some(sampler) => Box::new(Sampled { sampler, target }),
        None => target,
    }
}

struct Sampled<K, T> {
    sampler: Sampler,
    target: Box<dyn Target<K, T>>,
}

impl<K: Key, T> Target<K, T> for Sampled<K, T> {
    fn take(&mut self, list: &mut Numbered<K, T>) {
        self.sampler.see(list.numbers.len(), &|at| &list.keys[list.numbers[at] as usize]);
        if list.then == Then::EndOfBatch {
            self.sampler.report();
        }
        self.target.take(list);
    }
}

/// Takes one key in `stride` or so, which comes to about a thousand a second at most.
struct Sampler {
    cx: Rc<Context>,
    state: StateId,
    stride: usize,
    /// How many tuples come before the next sample.
    skip: usize,
    /// Varies the skips, so that they do not keep step with the input.
    random: u64,
    round_began: Instant,
    in_round: usize,
    samples: Vec<(String, u64)>,
}

impl Sampler {
    fn new(cx: &Rc<Context>) -> Option<Self> {
        let receiver = cx.plan.nodes[cx.node].sends_to.filter(|_| cx.plan.observing.hot_keys)?;
        let state = cx.plan.states.iter().position(|state| state.node == receiver)?;
        let round_began = Instant::now();
        Some(Self {
            cx: cx.clone(),
            state,
            stride: 1,
            skip: 0,
            random: 0,
            round_began,
            in_round: 0,
            samples: Vec::new(),
        })
    }

    fn see<'k>(&mut self, count: usize, key: &dyn Fn(usize) -> &'k dyn Encode) {
        while self.skip < count {
            let key = key(self.skip);
            // The one key of a global state says nothing.
            if size_of_val(key) > 0 {
                self.samples.push((key.shown(), self.stride as u64));
            }
            self.in_round += 1;
            if self.in_round == ROUND {
                self.end_round();
            }
            self.random = xxhash_rust::xxh3::xxh3_64(&self.random.to_le_bytes());
            self.skip += 1 + self.random as usize % (2 * self.stride - 1);
        }
        self.skip -= count;
    }

    fn end_round(&mut self) {
        let took = std::mem::replace(&mut self.round_began, Instant::now()).elapsed();
        let slower = (took.as_millis() / LONGEST_ROUND.as_millis()) as usize;
        self.stride =
            if took < SHORTEST_ROUND { 2 * self.stride } else { (self.stride / (slower + 1)).max(1) };
        self.in_round = 0;
    }

    fn report(&mut self) {
        if self.round_began.elapsed() > LONGEST_ROUND {
            self.end_round();
            self.skip = self.skip.min(2 * self.stride);
        }
        if !self.samples.is_empty() {
            self.cx.report.borrow_mut().observed().keys.push((self.state, std::mem::take(&mut self.samples)));
        }
    }
}
