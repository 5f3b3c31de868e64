use leister::{ErrorKind, Update};

use super::*;

fn seeded(
    config: &Config,
    end: u64,
    seed: fn() -> anyhow::Result<Vec<(u64, u64)>>,
) -> Result<BTreeMap<u64, u64>, Error> {
    run(config, end, |_, numbers| count(numbers, "counts").seed_with(seed).clone())
}

#[test]
fn a_seed_is_read_once_and_again_only_if_it_failed() {
    on_both_paths(|config| {
        let failed = seeded(config, 10, || anyhow::bail!("no such table"));
        assert_refused(failed, ErrorKind::Failed, r#"the seed of state "counts": no such table"#);
        let first = seeded(config, 10, || Ok(vec![(1, 5), (1, 100), (50, 7)])).unwrap();
        assert_eq!((first[&0], first[&1], first[&50]), (1, 101, 7));
        assert_eq!(seeded(config, 20, || anyhow::bail!("read twice")).unwrap()[&1], 102);
    });
}

#[test]
fn a_seed_is_guarded_even_before_the_first_batch() {
    let config = &fresh();
    seeded(config, 0, || Ok(vec![(1, 100)])).unwrap();
    assert_refused(
        run(config, 10, |_, numbers| count(numbers, "typo")),
        ErrorKind::Mismatch,
        "if that is no typo",
    );
    assert_eq!(run(config, 10, |_, numbers| count(numbers, "counts")).unwrap()[&1], 101);
}

#[test]
fn a_correction_is_an_ordinary_commit() {
    on_both_paths(|config| {
        let topology = Topology::new("job");
        let (spout, corrections) = PushSpout::bounded(8);
        let (more, pusher) = PushSpout::bounded(8);
        let counts = count(topology.new_stream("pushed", more), "counts");
        counts.correct_from(topology.new_stream("corrections", spout));
        // These wait for the start, and so share the first batch.
        [1, 2, 3].into_iter().for_each(|key| drop(pusher.send(key)));
        let first = corrections.send((1, Some(100)));
        let running = topology.start(config.clone().workers(3)).unwrap();
        assert_eq!(first.wait().unwrap(), 1);
        assert_eq!(table(&running.client(), &counts), [(1, 101), (2, 1), (3, 1)].into());

        let mut updates = running.client().subscribe(&counts);
        updates.recv().unwrap();
        corrections.send((2, None)).wait().unwrap();
        assert!(matches!(updates.recv(), Ok(Update::Changes(new)) if new.value == [(2, None)]));
        running.shutdown().unwrap();
        assert_eq!(run(config, 0, |_, numbers| count(numbers, "counts")).unwrap(), [(1, 101), (3, 1)].into());
    });
}
