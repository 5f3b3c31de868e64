use std::time::Duration;

use leister::prelude::*;
use leister::{Error, ErrorKind, Running};

use crate::support::*;

fn start(spec: leister::state::StateSpec, config: Config) -> Result<Running, Error> {
    let topology = Topology::new("settings");
    topology
        .new_stream("numbers", FixedBatchSpout::new(1, [1u64]))
        .persistent_aggregate("total", spec, Count);
    topology.start(config)
}

#[test]
fn a_setting_out_of_range_is_refused_with_its_name_and_range() {
    for (name, config) in [
        ("workers", config().workers(0)),
        ("workers", config().workers(257)),
        ("max_pending", config().max_pending(0)),
        ("max_pending", config().max_pending(1025)),
        ("batch_records", config().batch_records(0)),
        ("batch_bytes", config().batch_bytes(0)),
        ("cache_bytes", config().cache_bytes(65_535)),
        ("max_queued_queries", config().max_queued_queries(0)),
        ("max_reply_bytes", config().max_reply_bytes(1)),
        ("batch_time", config().batch_time(Duration::ZERO)),
        ("batch_timeout", config().batch_timeout(Duration::MAX)),
        ("query_timeout", config().query_timeout(Duration::MAX)),
        ("peer_timeout", config().peer_timeout(Duration::ZERO)),
        ("standby", config().standby(Duration::from_secs(1))),
    ] {
        let result = start(Opaque::memory(), config);
        assert_refused(result.as_ref().map_err(Error::clone), ErrorKind::Config, &format!("`{name}` is"));
        assert_refused(result, ErrorKind::Config, "must be");
    }
}

#[test]
fn settings_at_their_limits_work() {
    let year = Duration::from_secs(365 * 24 * 3600);
    let most = u32::MAX as usize;
    let least = config().max_pending(1).batch_records(1).batch_bytes(1).cache_bytes(65_536).max_retries(0);
    let large = config().max_pending(1024).batch_records(most).batch_bytes(most).cache_bytes(usize::MAX);
    let long = large.batch_time(year).batch_timeout(year).query_timeout(year);
    for config in [
        least.batch_time(Duration::from_nanos(1)),
        long.retry_backoff(Duration::MAX).max_outage(Duration::MAX),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let job = Counter::start(config.data_dir(dir.path()));
        job.push_all([1, 2, 1]);
        assert_eq!(job.table(), tally([1, 2, 1]));
    }
}

#[test]
fn a_place_that_cannot_be_used_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let durable = config().data_dir(dir.path());
    assert_refused(start(Opaque::embedded(), config()), ErrorKind::Config, "needs a `data_dir`");
    assert_refused(start(Opaque::memory(), durable.clone()), ErrorKind::Topology, "keep both durable");

    let first = start(Opaque::embedded(), durable.clone().http("127.0.0.1:0")).unwrap();
    let address = first.http_addr().unwrap().to_string();
    assert_refused(start(Opaque::embedded(), durable), ErrorKind::Config, dir.path().to_str().unwrap());
    assert_refused(start(Opaque::memory(), config().http(&address)), ErrorKind::Config, &address);
}

#[test]
fn a_topology_starts_once() {
    let topology = Topology::new("once");
    topology.new_drpc_stream("echo").reply();
    let _running = topology.clone().start(config()).unwrap();
    assert_refused(topology.start(config()), ErrorKind::Topology, "build another");
}
