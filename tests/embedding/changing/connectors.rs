use leister::ErrorKind::Mismatch;
use leister::sink::CollectSink;

use super::*;

fn from(
    config: &Config,
    spouts: &[&str],
    end: u64,
    declare: fn(&Topology) -> &Topology,
) -> Result<BTreeMap<u64, u64>, Error> {
    let topology = Topology::new("job");
    let streams = spouts.iter().map(|name| input(&topology, name, end));
    let counts = count(streams.reduce(|all, next| all.merge(next)).unwrap(), "counts");
    declare(&topology);
    finish(topology, config, &counts)
}

#[test]
fn a_renamed_spout_must_be_declared_and_keeps_its_position() {
    on_both_paths(|config| {
        from(config, &["old"], 20, |job| job).unwrap();
        assert_refused(from(config, &["new"], 30, |job| job), Mismatch, r#"rename_spout("old", "new")"#);
        for end in [30, 40] {
            let counts = from(config, &["new"], end, |job| job.rename_spout("old", "new"));
            assert_eq!(counts.unwrap(), tally(keys(0, end)));
        }
    });
}

#[test]
fn a_typo_in_a_rename_does_not_read_the_input_again() {
    let config = &fresh();
    from(config, &["old"], 20, |job| job).unwrap();
    assert_refused(
        from(config, &["new"], 30, |job| job.rename_spout("odl", "new")),
        Mismatch,
        r#"("old", "new")"#,
    );
    assert_refused(
        from(config, &["new"], 30, |job| job.rename_spout("old", "nwe")),
        Mismatch,
        r#"("old", "new")"#,
    );
}

#[test]
fn an_added_spout_reads_from_its_beginning_and_a_removed_one_keeps_its_position() {
    let config = &fresh();
    let each = |table: Result<BTreeMap<u64, u64>, Error>| table.unwrap()[&0];
    assert_eq!(each(from(config, &["a"], 20, |job| job)), 2);
    assert_eq!(each(from(config, &["a", "b"], 20, |job| job)), 4);
    assert_refused(from(config, &["b", "c"], 20, |job| job), Mismatch, r#"add_spout("c")"#);
    assert_eq!(each(from(config, &["b", "c"], 20, |job| job.add_spout("c"))), 6);
    assert_eq!(each(from(config, &["a"], 30, |job| job)), 7);
}

#[test]
fn a_sink_can_go_after_a_clean_stop_or_by_declaration() {
    let with_sink = |_: &Topology, numbers: Stream<u64>| {
        numbers.clone().sink("rows", CollectSink::new());
        count(numbers, "counts")
    };
    let config = &fresh();
    run(config, 20, with_sink).unwrap();
    run(config, 30, |_, numbers| count(numbers, "counts")).unwrap();

    let crashed = run(&config.clone().max_retries(0), 40, |topology, numbers| {
        with_sink(topology, numbers.try_each(|_, _| anyhow::bail!("crash")))
    });
    assert!(crashed.is_err());
    assert_refused(run(config, 40, |_, numbers| count(numbers, "counts")), Mismatch, r#"drop_sink("rows")"#);
    let counts = run(config, 40, |topology, numbers| {
        topology.drop_sink("rows");
        count(numbers, "counts")
    });
    assert_eq!(counts.unwrap(), tally(keys(0, 40)));
}
