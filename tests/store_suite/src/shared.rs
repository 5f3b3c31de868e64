//! What every store on a server promises, through outages too.

use std::net::TcpListener;
use std::time::Duration;

use harness::eventually;
use harness::proxy::{Fault, Proxy};
use leister::prelude::*;
use leister::state::StateSpec;
use leister::store::{Fence, MapSpec, Store, Write};
use leister::{ErrorKind, Guarantee};

use crate::job::*;
use crate::maps::*;
use crate::server::StoreServer;

pub fn keys_and_values_of_every_type_come_back_byte_for_byte<S: StoreServer>() {
    let entries = [
        ("42", "1e300"),
        (r#""42""#, "-0.0"),
        (r#""json:42""#, r#"{"z":1,"a":1.50}"#),
        ("null", r#""\u0000""#),
        (r#""null""#, "[1,null]"),
        (r#""a\u0000\"b""#, r#"{"txid":1,"value":2}"#),
        (r#"["a",1]"#, "340282366920938463463374607431768211455"),
        (r#""[\"a\",1]""#, "[]"),
        (r#"{"z":1,"a":2}"#, "true"),
    ];
    let server = S::start();
    for kind in [Guarantee::NonTransactional, Guarantee::Transactional, Guarantee::Opaque] {
        let map = fenced(&server.store(), &MapSpec::state(kind.to_string(), kind));
        put(&map, 0, &entries).unwrap();
        assert_holds(&map, &entries);
    }
}

pub fn a_write_and_a_read_larger_than_one_command_are_whole<S: StoreServer>() {
    let texts: Vec<_> = (0..40_000).map(|number| number.to_string()).collect();
    let entries: Vec<_> = texts.iter().map(|text| (text.as_str(), text.as_str())).collect();
    let keys: Vec<_> = texts.iter().map(String::as_bytes).collect();
    let server = S::start();
    // One such command can keep a loaded server busy for long.
    let map = fenced(&S::with_timeout(server.store(), harness::PATIENCE), &counts());
    put(&map, 0, &entries).unwrap();
    let mut matches = 0;
    map.get(&keys, &mut |index, record| {
        matches += usize::from(record.value == keys[index]);
        Ok(())
    })
    .unwrap();
    assert_eq!(matches, keys.len());
}

pub fn a_reader_creates_nothing_and_cannot_write<S: StoreServer>() {
    let server = S::start();
    let map = server.store().open(&counts().read_only()).unwrap();
    assert_holds(&map, &[]);
    assert_fails(map.raise_fence(Fence::new(1, 1)), ErrorKind::Config, "read-only");
    assert_fails(map.write(&Write::new(0, 0, 0, &[])), ErrorKind::Config, "read-only");
    assert!(server.is_empty());
}

pub fn a_newer_format_is_refused<S: StoreServer>() {
    let server = S::start();
    let store = server.store();
    fenced(&store, &counts());
    server.raise_format();
    assert_fails(store.open(&counts()), ErrorKind::Mismatch, "upgrade Leister");
    assert_fails(store.open(&counts().read_only()), ErrorKind::Mismatch, "upgrade Leister");
    assert_fails(store.delete(&counts()), ErrorKind::Mismatch, "upgrade Leister");
}

pub fn a_store_is_made_used_and_dropped_inside_an_async_runtime<S: StoreServer>() {
    let server = S::start();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let map = fenced(&server.store(), &counts());
        // More calls than a task's budget of polls.
        (0..200).for_each(|sequence| put(&map, sequence, &[("1", &sequence.to_string())]).unwrap());
        assert_holds(&map, &[("1", "199")]);
    });
}

pub fn a_stopped_server_is_an_outage_and_the_same_map_works_once_it_is_back<S: StoreServer>() {
    let mut server = S::start();
    let map = fenced(&server.store(), &counts());
    put(&map, 0, &[("1", "1")]).unwrap();
    server.crash();
    assert_fails(put(&map, 1, &[("2", "2")]), ErrorKind::Unavailable, "refused");
    assert_fails(get(&map, "1"), ErrorKind::Unavailable, "127.0.0.1");
    server.resume();
    put(&map, 1, &[("2", "2")]).unwrap();
    assert_holds(&map, &[("1", "1"), ("2", "2")]);
}

pub fn a_connection_that_died_while_idle_costs_no_error<S: StoreServer>() {
    let server = S::start();
    let map = fenced(&server.store(), &counts());
    server.hang_up();
    put(&map, 0, &[("1", "1")]).unwrap();
}

pub fn a_server_that_never_answers_times_out<S: StoreServer>() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let store = S::store_at(silent.local_addr().unwrap().port());
    let store = S::with_timeout(store, Duration::from_millis(100));
    assert_fails(store.open(&counts()), ErrorKind::Unavailable, "did not answer");
}

pub fn a_server_that_freezes_in_mid_write_times_out<S: StoreServer>() {
    let server = S::start();
    fenced(&server.store(), &counts());
    let proxy = Proxy::to(server.port());
    let store = S::with_timeout(S::store_at(proxy.port), Duration::from_millis(500));
    proxy.arm("a frozen key", Fault::Freeze);
    // On a slow machine an earlier step can time out first.
    eventually("the write has frozen", || {
        let write = store.open(&counts()).and_then(|map| put(&map, 0, &[("\"a frozen key\"", "1")]));
        assert_fails(write, ErrorKind::Unavailable, "");
        proxy.has_struck()
    });
}

pub fn every_kind_of_state_counts_on_either_path_and_apart_from_its_log<S: StoreServer>() {
    let server = S::start();
    let other_server = S::start();
    let log = server.store();
    let other = other_server.store();
    for (states, general) in [(&log, false), (&log, true), (&other, true)] {
        let kinds: [fn(S::Store) -> StateSpec; 3] =
            [Opaque::in_store, Transactional::in_store, NonTransactional::in_store];
        for kind in kinds {
            let topology = Input::of(TOTAL).counting(kind(states.clone()));
            topology.accept_inexact();
            topology.start(config(log.clone()).general_path(general)).unwrap().wait().unwrap();
            assert_exact(states);
            clear(&log);
            clear(states);
        }
    }
}

pub fn rows_and_their_time_index_outlast_restarts_on_either_path<S: StoreServer>() {
    for general in [false, true] {
        let server = S::start();
        crate::rows::check(|| config(server.store()).general_path(general));
    }
}

pub fn a_job_outlasts_a_restart_of_the_server_on_either_path<S: StoreServer>() {
    let mut server = S::start();
    for general in [false, true] {
        let input = Input::of(200);
        let config = config(server.store()).general_path(general);
        let running = input.counting(Opaque::with_log()).start(config).unwrap();
        wait_until_counted(&server.store(), 200);
        input.grow_to(600);
        server.crash();
        input.grow_to(TOTAL);
        server.resume();
        running.wait().unwrap();
        assert_exact(&server.store());
        clear(&server.store());
    }
}

pub fn a_commit_that_is_cut_before_or_after_the_server_sees_it_counts_once<S: StoreServer>() {
    let server = S::start();
    let proxy = Proxy::to(server.port());
    let mut cases = vec![(Opaque::with_log(), true), (Transactional::with_log(), true)];
    if server.store().capabilities().transactions {
        cases.push((NonTransactional::with_log(), false));
    }
    for (state, general) in cases {
        let store = S::store_at(proxy.port);
        let input = Input::default();
        let running = input.counting(state).start(config(store.clone()).general_path(general)).unwrap();
        for (numbers, fault) in [(200, Fault::CutBefore), (400, Fault::CutAfter)] {
            proxy.arm_after(S::COMMIT_OF_COUNTS, fault);
            input.grow_to(numbers);
            proxy.wait_until_struck();
            wait_until_counted(&store, numbers);
        }
        input.grow_to(TOTAL);
        running.wait().unwrap();
        assert_exact(&store);
        clear(&store);
    }
}

pub fn a_standby_takes_over_only_when_the_writer_goes_silent<S: StoreServer>() {
    let server = S::start();
    let proxy = Proxy::to(server.port());
    let direct = server.store();
    let input = Input::of(200);
    let old = input.counting(Opaque::with_log()).start(config(S::store_at(proxy.port))).unwrap();
    let log = direct.open(&MapSpec::log("job").read_only()).unwrap();
    let fence = log.fence().unwrap();
    let writes = || log.lanes().unwrap()[0].sequence;
    let standby = config(direct.clone()).standby(Duration::from_secs(5));
    let standby = input.counting(Opaque::with_log()).start(standby).unwrap();
    wait_until_counted(&direct, 200);
    let before = writes();
    eventually("the writer has shown that it is alive", || writes() > before + 2);
    assert_eq!(log.fence().unwrap(), fence);

    proxy.arm(S::COMMIT_OF_COUNTS[0], Fault::Freeze);
    input.grow_to(TOTAL);
    let outcome = standby.wait();
    proxy.thaw();
    outcome.unwrap();
    assert_fails(old.wait(), ErrorKind::Fenced, "taken over");
    assert_exact(&direct);
}
