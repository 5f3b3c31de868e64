//! The stated error bounds and sizes.

use leister::prelude::*;
use leister::store::Codec;
use proptest::prelude::*;

use crate::support::*;

/// The relative errors of counting `size` distinct numbers, for each of `sets` different sets.
fn errors(size: u64, sets: u64) -> Vec<f64> {
    let estimate = |set: u64| combined(&ApproxDistinct, (0..size).map(|n| set << 32 | n)).estimate();
    (0..sets).map(|set| estimate(set) as f64 / size as f64 - 1.0).collect()
}

#[test]
fn small_distinct_counts_are_exact() {
    assert_eq!(combined::<u8, _>(&ApproxDistinct, []).estimate(), 0);
    for size in [1, 2, 100, 512] {
        assert_eq!(errors(size, 10), [0.0; 10]);
    }
}

#[test]
fn large_distinct_counts_have_the_stated_standard_error_and_no_bias() {
    let sets = u64::from(cases(20).cases);
    let all = [513, 2000, 10_000, 40_000].map(|size| errors(size, sets));
    for errors in &all {
        let bias = errors.iter().sum::<f64>() / sets as f64;
        assert!(bias.abs() < 0.001 + 3.0 * 0.016 / (sets as f64).sqrt(), "{errors:?}");
    }
    let all = all.concat();
    let standard_error = (all.iter().map(|error| error * error).sum::<f64>() / all.len() as f64).sqrt();
    assert!(standard_error < 0.0165, "{standard_error}");
    assert!(all.iter().filter(|error| error.abs() > 0.042).count() <= all.len().div_ceil(100), "{all:?}");
}

#[test]
fn values_stay_within_their_stated_sizes() {
    for size in [512, 20_000] {
        let value = combined(&ApproxDistinct, 0..size);
        assert!(Codec::MessagePack.to_vec(&value).unwrap().len() < 4200);
        assert!(Codec::Json.to_vec(&value).unwrap().len() < 5700);
    }
    let value = combined(&ApproxQuantiles, (0..20_000).map(|step| 1e6_f64.powf(f64::from(step) / 2e4)));
    let buckets = serde_json::to_value(value).unwrap()["buckets"].as_array().unwrap().len();
    assert!((1200..=1300).contains(&buckets), "{buckets}");
}

#[test]
fn quantiles_of_small_integers_are_exact() {
    let value = combined(&ApproxQuantiles, 1..=100);
    (1..=100).map(f64::from).for_each(|rank| assert_eq!(value.quantile(rank / 100.0), Some(rank)));
    (-128..=128).for_each(|n| assert_eq!(combined(&ApproxQuantiles, [n]).quantile(0.5), Some(f64::from(n))));
}

#[test]
fn quantiles_at_the_edges() {
    let value = combined(&ApproxQuantiles, [f64::NAN, f64::NEG_INFINITY, -0.0, f64::MAX]);
    assert_eq!(
        (value.count(), value.quantile(0.0), value.quantile(0.5)),
        (3, Some(f64::NEG_INFINITY), Some(0.0))
    );
    assert!((0.992..=1.0).contains(&(value.quantile(1.0).unwrap() / f64::MAX)));
    assert_eq!([-0.1, 1.1, f64::NAN].map(|fraction| value.quantile(fraction)), [None; 3]);
    assert_eq!(combined::<u8, _>(&ApproxQuantiles, []).quantile(0.0), None);
}

proptest! {
    #![proptest_config(cases(100))]

    #[test]
    fn every_quantile_is_within_the_stated_error(
        mut numbers in proptest::collection::vec(prop_oneof![-1e3..1e3_f64, any::<f32>().prop_map(f64::from)], 1..200),
    ) {
        let value = combined(&ApproxQuantiles, numbers.clone());
        numbers.sort_by(f64::total_cmp);
        for (index, truth) in numbers.iter().enumerate() {
            let answer = value.quantile((index + 1) as f64 / numbers.len() as f64).unwrap();
            assert!((answer - truth).abs() <= 0.008 * truth.abs(), "{answer} for {truth}");
        }
    }
}
