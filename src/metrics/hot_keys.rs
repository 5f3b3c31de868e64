//! Finds a state's hottest keys from the workers' samples.

use std::time::Duration;

use hashbrown::HashMap;

use super::HotKey;

const SHOWN: usize = 10;
const LEAST_SHARE: f64 = 0.01;
/// Past this many keys, the lighter half is forgotten.
const MAX_KEYS: usize = 1024;
/// Weights are halved this often while samples come.
const HALF_LIFE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct HotKeys {
    weights: HashMap<String, f64>,
    total: f64,
    halved: Duration,
}

impl HotKeys {
    /// `now` is the topology's uptime.
    pub fn add(&mut self, samples: &[(String, u64)], now: Duration) {
        let halvings = now.saturating_sub(self.halved).div_duration_f64(HALF_LIFE);
        if halvings >= 1.0 {
            let factor = 0.5_f64.powf(halvings);
            self.weights.values_mut().for_each(|weight| *weight *= factor);
            self.total *= factor;
            self.halved = now;
        }
        for (key, tuples) in samples {
            *self.weights.entry_ref(key).or_default() += *tuples as f64;
            self.total += *tuples as f64;
        }
        if self.weights.len() > MAX_KEYS {
            let mut weights: Vec<f64> = self.weights.values().copied().collect();
            let (_, &mut least, _) = weights.select_nth_unstable_by(MAX_KEYS / 2, |a, b| b.total_cmp(a));
            self.weights.retain(|_, weight| *weight > least);
        }
    }

    pub fn hottest(&self) -> Vec<HotKey> {
        let shares = self.weights.iter().map(|(key, weight)| (key, weight / self.total));
        let mut hot: Vec<_> = shares.filter(|&(_, share)| share >= LEAST_SHARE).collect();
        hot.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(b.0)));
        hot.into_iter().take(SHOWN).map(|(key, share)| HotKey { key: key.clone(), share }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hot_key_outlasts_many_cold_ones_and_gives_way_to_a_newer() {
        let mut keys = HotKeys::default();
        for round in 0..100 {
            let cold = (0..90).map(|key| (format!("{round}.{key}"), 1));
            keys.add(&Vec::from_iter(cold.chain([("old".into(), 10)])), Duration::ZERO);
        }
        let shares =
            |keys: &HotKeys| Vec::from_iter(keys.hottest().into_iter().map(|hot| (hot.key, hot.share)));
        assert_eq!(shares(&keys), [("old".into(), 0.1)]);
        assert!(keys.weights.len() <= MAX_KEYS);
        keys.add(&[("new".into(), 100)], 20 * HALF_LIFE);
        assert!(matches!(&shares(&keys)[..], [(key, 0.99..)] if key == "new"));
    }
}
