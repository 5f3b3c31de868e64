use harness::programs::Run;

use crate::support::Words;

#[test]
fn a_job_moves_from_its_data_folder() {
    let mut words = Words::new();
    words.add(200, 300);
    words.is_exact("--data-dir data");
    words.folder.shell("cp -r data same; cp -r data later").ok();
    words.forget_input();
    words.is_exact("--data-dir data --checkpoints kept");
    words.is_exact_on(&["data", "empty"], "--checkpoints kept", |_| {});

    words.add(200, 300);
    words.is_exact("--data-dir later");
    words.count("--data-dir later --checkpoints kept").refused("holds a job");
    // This is what a kill leaves between the commit and the cache's first write.
    words.is_exact("--data-dir same --checkpoints kept");
}

#[cfg(feature = "redis")]
#[test]
fn a_cluster_moves_from_redis_with_its_rows_and_time_index() {
    use std::time::Duration;

    use leister::prelude::*;
    use leister::store::RedisStore;

    let redis = test_redis::Redis::start();
    let dir = tempfile::tempdir().unwrap();
    let in_redis = || Config::new().store(RedisStore::new(redis.url()).unwrap());
    let url = dir.path().to_str().unwrap();
    let run = |config: Config, ids: std::ops::Range<u32>| {
        let topology = Topology::new("ids");
        let (spout, pusher) = PushSpout::<u32>::bounded(1000);
        let firsts = topology.new_stream("ids", spout).dedup(
            "seen",
            Opaque::with_log(),
            Duration::from_secs(86_400),
            |id| *id,
        );
        let counts = firsts.group_by(|id| format!("k{}", id % 3)).persistent_aggregate(
            "tallies",
            Opaque::with_log(),
            Count,
        );
        let running = topology.start(config.workers(2))?;
        Vec::from_iter(ids.map(|id| pusher.send(id)))
            .into_iter()
            .try_for_each(|receipt| receipt.wait().map(drop))?;
        let total: u64 = running.client().scan(&counts).wait()?.value.iter().map(|(_, count)| count).sum();
        running.shutdown().map(|()| total)
    };
    assert_eq!(run(in_redis(), 0..300).unwrap(), 300);
    assert_eq!(run(in_redis().checkpoints(url), 200..400).unwrap(), 400);
    assert_eq!(run(in_redis().checkpoints(url), 0..450).unwrap(), 450);
    assert_eq!(run(Config::new().checkpoints(url), 0..500).unwrap(), 500);
    let error = run(in_redis(), 0..0).unwrap_err();
    assert!(error.to_string().contains("can only run with them"), "{error}");

    let mut words = Words::new();
    words.add(100, 300);
    let addresses = format!("{},{}", harness::free_address(), harness::free_address());
    let members = [0, 1].map(|index| {
        let flags = format!("--store {} --workers 1 --cluster {addresses} --process {index}", redis.url());
        words.count(&flags).env("LEISTER_CLUSTER_SECRET", "only for these tests").start()
    });
    assert_eq!(members.map(|member| member.finish().code), [Some(0); 2]);
    words.forget_input();
    words.is_exact(&format!("--store {} --checkpoints kept", redis.url()));
    words.is_exact("--checkpoints kept");
}
