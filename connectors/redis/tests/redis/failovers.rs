//! Whole jobs through failovers.

use leister::ErrorKind;
use leister::prelude::*;
use leister::store::{RedisStore, Store};

use crate::support::job::*;
use crate::support::*;
use crate::watched::{PATIENT, Watched};

fn epoch_of(store: &RedisStore) -> u64 {
    store.open(&counts().read_only()).unwrap().fence().unwrap().epoch
}

#[test]
fn a_job_stays_exact_when_its_primary_and_a_sentinel_are_killed() {
    let mut watched = Watched::start(2, 3, PATIENT);
    for sentinel in &watched.sentinels {
        eventually("the sentinels know each other", || sentinel.ask("MASTER main").contains("sentinels\n2"));
    }
    let input = Input::of(200);
    let running = input.counting(Opaque::with_log()).start(config(watched.store())).unwrap();
    wait_until_counted(&watched.store(), 200);

    watched.sentinels[0].0.kill();
    input.grow_to(900);
    watched.servers[0].crash();
    for sentinel in &watched.sentinels[1..] {
        assert_eq!(sentinel.ask("SET main down-after-milliseconds 2000"), "OK");
    }
    input.grow_to(TOTAL);
    running.wait().unwrap();
    let primary = watched.servers[1..].iter().find(|redis| redis.cli(&["ROLE"]).starts_with("master"));
    assert_exact(&primary.unwrap().store());
}

#[test]
fn a_job_stays_exact_through_a_failover_whose_old_primary_lives_on() {
    let watched = Watched::start(1, 1, PATIENT);
    let input = Input::of(200);
    let running = input.counting(Opaque::with_log()).start(config(watched.store())).unwrap();
    wait_until_counted(&watched.store(), 200);
    eventually("the replica is promoted", || {
        watched.sentinels[0].ask("FAILOVER main");
        watched.servers[1].cli(&["ROLE"]).starts_with("master")
    });
    input.grow_to(TOTAL);
    running.wait().unwrap();
    assert_exact(&watched.servers[1].store());
}

/// Fails over to a replica that has the first 200 numbers, when the old primary has 400.
fn lose_commits(watched: &mut Watched, input: &Input) {
    wait_until_counted(&watched.servers[1].store(), 200);
    watched.promote();
    input.grow_to(400);
    wait_until_counted(&watched.servers[0].store(), 400);
    // One more, which shows that the last of those has committed.
    input.grow_to(401);
    wait_until_counted(&watched.servers[0].store(), 401);
    watched.switch();
}

#[test]
fn lost_commits_stop_the_job_and_a_restart_counts_them_again() {
    let mut watched = Watched::start(1, 1, PATIENT);
    let store = watched.store().wait_for_replicas(0);
    let input = Input::of(200);
    let start = || input.counting(Opaque::with_log()).start(config(store.clone())).unwrap();
    let running = start();
    lose_commits(&mut watched, &input);
    // The old primary still takes the job's heartbeats.
    assert_fails(running.wait(), ErrorKind::Mismatch, "has lost writes");
    input.grow_to(TOTAL);
    start().wait().unwrap();
    assert_exact(&watched.servers[1].store());
}

#[test]
fn states_that_lose_commits_apart_from_their_log_are_refused() {
    let mut watched = Watched::start(1, 1, PATIENT);
    let log = Redis::start();
    let state = Opaque::in_store(watched.store().wait_for_replicas(0));
    let input = Input::of(200);
    let start = || input.counting(state.clone()).start(config(log.store()));
    let running = start().unwrap();
    lose_commits(&mut watched, &input);
    watched.servers[0].crash();
    input.grow_to(TOTAL);
    assert_fails(running.wait(), ErrorKind::Mismatch, "from the same moment");
    assert_fails(start(), ErrorKind::Mismatch, "from the same moment");
}

#[test]
fn of_two_runs_with_one_epoch_only_that_on_the_new_primary_goes_on() {
    let mut watched = Watched::start(1, 1, PATIENT);
    watched.promote();
    let (old_input, new_input) = (Input::of(200), Input::of(200));
    let start = |input: &Input, store| input.counting(Opaque::with_log()).start(config(store)).unwrap();
    let old = start(&old_input, watched.store().wait_for_replicas(0));
    let new = start(&new_input, watched.servers[1].store());
    for redis in &watched.servers {
        wait_until_counted(&redis.store(), 200);
        assert_eq!(epoch_of(&redis.store()), 1);
    }
    watched.switch();
    let error = old.wait().map(drop).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Fenced | ErrorKind::Mismatch), "{error}");
    new_input.grow_to(TOTAL);
    new.wait().unwrap();
    assert_exact(&watched.servers[1].store());
}
