//! Deciding when an emitter forgets its keys, and when it does not look them up at all.

/// The most keys that are remembered.
const MAX_KEYS: usize = 1 << 18;
/// So many keys fit the processor's cache.
pub(super) const FEW_KEYS: usize = 8192;
/// For how many tuples keys go unremembered, once that has turned out not to pay.
const FIRST_PAUSE: usize = 16 * MAX_KEYS;
/// How many tuples show whether old keys still come.
const SAMPLE: usize = 256;

pub(super) struct Policy {
    /// Tuples since the dictionary was last emptied.
    seen: usize,
    /// The number of keys at which to think again.
    review_at: usize,
    /// Since then: all tuples, and those with a key from the older half.
    sample: (usize, usize),
    /// Tuples for which lookups stay off.
    paused: usize,
    next_pause: usize,
}

impl Policy {
    pub fn new() -> Self {
        Self { seen: 0, review_at: FEW_KEYS, sample: (0, 0), paused: 0, next_pause: FIRST_PAUSE }
    }

    pub fn is_paused(&self) -> bool {
        self.paused > 0
    }

    /// Hears of the numbers of some tuples among so many keys. Returns whether to forget the keys.
    pub fn learn(&mut self, keys: usize, numbers: &[u32], combined: bool) -> bool {
        if self.is_paused() {
            self.paused = self.paused.saturating_sub(numbers.len());
            return true;
        }
        self.seen += numbers.len();
        if keys < self.review_at {
            return false;
        }
        self.sample.0 += numbers.len();
        self.sample.1 += numbers.iter().filter(|&&number| (number as usize) < keys / 2).count();
        if self.sample.0 < SAMPLE {
            return false;
        }
        let (all, old) = std::mem::take(&mut self.sample);
        let repeat = self.seen >= 2 * keys;
        // Keys that come for a while and then never again, such as sessions, would only crowd the cache.
        let drift = repeat && 32 * old < all;
        if !drift && combined && keys < MAX_KEYS {
            self.review_at *= 2;
            return false;
        }
        // Where little is combined, a lookup among many keys costs more than it saves.
        if drift || repeat && combined {
            self.next_pause = FIRST_PAUSE;
        } else {
            self.paused = self.next_pause;
            self.next_pause = (2 * self.next_pause).min(16 * FIRST_PAUSE);
        }
        self.seen = 0;
        self.review_at = FEW_KEYS;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The most keys that are held at once, and whether lookups ever pause.
    fn run(combined: bool, mut key: impl FnMut(usize) -> usize) -> (usize, bool) {
        let mut policy = Policy::new();
        let mut known = hashbrown::HashMap::new();
        let mut most = 0;
        for list in 0..2000_usize {
            let number = |index: usize| {
                let next = known.len() as u32;
                *known.entry(key(256 * list + index)).or_insert(next)
            };
            let numbers: Vec<u32> = (0..256).map(number).collect();
            most = most.max(known.len());
            if policy.learn(known.len(), &numbers, combined) {
                known.clear();
            }
            if policy.is_paused() {
                return (most, true);
            }
        }
        (most, false)
    }

    #[test]
    fn keys_are_kept_while_they_come_again_and_their_tuples_are_combined() {
        let mut rng = fastrand::Rng::with_seed(1);
        assert_eq!(run(true, |_| rng.usize(..20_000)), (20_000, false));
        assert!(matches!(run(true, |tuple| tuple / 10 + rng.usize(..100)), (..9_000, false)));
        assert!(matches!(run(true, |tuple| tuple), (MAX_KEYS.., true)));
        assert!(matches!(run(false, |_| rng.usize(..20_000)), (..9_000, true)));
    }
}
