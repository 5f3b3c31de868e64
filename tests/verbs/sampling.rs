//! `sample` and `cartesian`.

use leister::prelude::*;
use leister::testing::{Driver, collect, collect_with};

#[test]
fn a_sample_follows_from_its_seed_alone() {
    let sample = |workers, fraction, seed| {
        let config = Driver::config().workers(workers).batch_records(1000 * workers);
        let mut rows =
            collect_with(config, [0..4000, 4000..10_000], |all| all.shuffle().sample(fraction, seed))
                .unwrap();
        rows.sort_unstable();
        rows
    };
    assert!((2300..2700).contains(&sample(1, 0.25, 1).len()));
    assert_eq!(sample(1, 0.25, 1), sample(3, 0.25, 1));
    assert_ne!(sample(1, 0.25, 1), sample(1, 0.25, 2));
    assert_eq!([0.0, 1.0].map(|fraction| sample(1, fraction, 1).len()), [0, 10_000]);
    for fraction in [-0.1, 1.1, f64::NAN] {
        let error = collect([[1]], |all| all.sample(fraction, 1)).unwrap_err();
        assert!(error.to_string().contains("from 0 to 1"), "{error}");
    }
}

#[test]
fn a_cartesian_product_pairs_the_tuples_of_one_batch() {
    let batches = [0..200, 0..0, 201..202, 300..303];
    let mut pairs =
        collect(batches.clone(), |all| all.clone().shuffle().cartesian(all.filter(|n| n % 2 == 0))).unwrap();
    pairs.sort_unstable();
    let product = |batch: std::ops::Range<i32>| {
        batch
            .clone()
            .flat_map(move |left| batch.clone().filter(|n| n % 2 == 0).map(move |right| (left, right)))
    };
    assert_eq!(pairs, batches.into_iter().flat_map(product).collect::<Vec<_>>());
}

#[test]
fn a_query_can_take_a_cartesian_product() {
    let (mut driver, ()) = Driver::start(|topology| {
        let letters = topology.new_drpc_stream("pairs").each(|args, out| out.emit_all(args.chars()));
        letters.clone().cartesian(letters).aggregate(Count).reply();
    })
    .unwrap();
    assert_eq!(driver.execute("pairs", "abc").unwrap(), "[[9]]");
}
