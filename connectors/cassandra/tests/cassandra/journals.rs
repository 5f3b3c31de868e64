//! Writes of any size, through freezes and kills.

use leister::prelude::*;
use leister::store::{Changes, Write};
use store_suite::job::*;
use store_suite::journaled::{self, LAST_KEY, NOTE, WIDE};

use crate::support::*;

#[test]
fn a_writer_that_freezes_at_any_step_holds_no_new_run_up_and_changes_nothing_later() {
    let keyspace = Keyspace::new();
    let store_at = |port| CassandraStore::new(url(port, &keyspace.name)).unwrap();
    let moments: [(&[&str], u64, bool); 4] = [
        (&["key 9"], 10, false),
        (&[NOTE], 10, false),
        (&[NOTE, "key "], 10, true),
        (&[NOTE, LAST_KEY], WIDE, true),
    ];
    for (words, keys, has_committed) in moments {
        journaled::a_frozen_writer_is_fenced((keyspace.port(), store_at), (words, keys), has_committed);
    }
}

#[test]
fn kills_lose_and_repeat_nothing() {
    let start = || {
        let keyspace = Keyspace::new();
        (
            keyspace.port(),
            Box::new(move |port| {
                keyspace.url().replace(&format!(":{}/", keyspace.port()), &format!(":{port}/"))
            }) as _,
        )
    };
    // The key is in a batch's journal, in its undo record, and in the rows. Later kills fall in recoveries too.
    let moments = [1, 3, 1, 2, 5].map(|times| vec![LAST_KEY; times]);
    let moments = moments.each_ref().map(Vec::as_slice);
    let connect = |url: &str| CassandraStore::new(url).unwrap();
    journaled::kills_lose_and_repeat_nothing(
        "journals::kills_lose_and_repeat_nothing",
        connect,
        start,
        &moments,
    );
}

#[test]
fn a_job_outlasts_a_kill_of_the_server() {
    let mut keyspace = Keyspace::new();
    let store = store(&keyspace);
    let input = Input::of(200);
    let running = keyspace.crash_after(|| {
        let running = input.counting(Opaque::with_log()).start(config(store.clone())).unwrap();
        wait_until_counted(&store, 200);
        input.grow_to(TOTAL);
        running
    });
    running.wait().unwrap();
    assert_exact(&store);
}

#[test]
fn several_processes_share_a_job() {
    journaled::several_processes_share_a_job(store(&Keyspace::new()));
}

#[test]
fn a_huge_batch_commits_without_what_is_over_the_limits() {
    let keyspace = Keyspace::new();
    let store = store(&keyspace);
    journaled::a_huge_batch_commits_without_what_is_over_the_limits(config(store.clone()), store, 64_995);
}

#[test]
fn notes_and_entries_of_the_log_have_any_size() {
    let keyspace = Keyspace::new();
    let parts = || {
        keyspace.cql("SELECT kind FROM $.leister_parts").len()
            + keyspace.cql("SELECT key FROM $.leister_log_job WHERE txid > 0 ALLOW FILTERING").len()
    };
    journaled::notes_and_entries_of_the_log_have_any_size(&store(&keyspace), parts);
}

#[test]
fn a_write_wins_over_one_from_a_machine_whose_clock_is_ahead() {
    let keyspace = Keyspace::new();
    let store = store(&keyspace);
    let map = fenced(&store, &counts());
    put(&map, 0, &[("1", "0")]).unwrap();
    keyspace.cql(
        "UPDATE $.leister_maps SET stamp = 9000000000000000 WHERE map = 'counts' AND lane = 0 IF EXISTS",
    );
    let bucket = leister::store::key_hash(b"json:2") % 256;
    keyspace.cql(&format!(
        "INSERT INTO $.counts (bucket, key, value, txid) VALUES ({bucket}, 'json:2', '0', 7) \
         USING TIMESTAMP 9000000000000000"
    ));
    assert_holds(&map, &[("1", "0"), ("2", "0")]);
    put(&map, 1, &[("1", "1"), ("2", "1")]).unwrap();
    let mut removal = Changes::new();
    removal.push(b"2", None);
    map.write(&Write::new(1, 1, 0, &[puts(&[("1", "0")]), [removal]].concat())).unwrap();
    assert_holds(&map, &[("1", "0")]);

    store.delete(&counts()).unwrap();
    let map = fenced(&store, &counts());
    put(&map, 0, &[("3", "3")]).unwrap();
    assert_holds(&map, &[("3", "3")]);
}
