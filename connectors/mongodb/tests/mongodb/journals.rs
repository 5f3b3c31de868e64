//! Writes of any size, through freezes and kills.

use leister::store::{Changes, Record, Write};
use store_suite::job::config;
use store_suite::journaled::{self, LAST_KEY, WIDE};

use crate::support::*;

const COMMIT: &str = "commitTransaction";

#[test]
fn a_writer_that_freezes_at_any_step_holds_no_new_run_up_and_changes_nothing_later() {
    let mongo = Mongo::start();
    let moments: [(&[&str], u64, bool); 5] = [
        (&[COMMIT], 10, false),
        (&["leister.parts"], WIDE, false),
        (&[COMMIT], WIDE, false),
        (&[COMMIT, COMMIT], WIDE, true),
        (&[COMMIT, COMMIT, COMMIT], WIDE, true),
    ];
    for (words, keys, has_committed) in moments {
        journaled::a_frozen_writer_is_fenced((mongo.server.port, store_at), (words, keys), has_committed);
    }
}

#[test]
fn kills_lose_and_repeat_nothing() {
    let start = || {
        let mongo = Mongo::start();
        let port = mongo.server.port;
        let url_at =
            move |port| mongo.url().replace(&format!(":{}/", mongo.server.port), &format!(":{port}/"));
        (port, Box::new(url_at) as _)
    };
    // The fourth falls in the recovery from the third.
    let moments: [&[&str]; 5] = [
        &["txid\0", COMMIT],
        &[LAST_KEY, COMMIT],
        &[LAST_KEY, COMMIT, COMMIT, COMMIT],
        &[LAST_KEY, COMMIT],
        &[LAST_KEY, "wide/0/journal", "wide/0/journal", COMMIT, COMMIT],
    ];
    let connect = |url: &str| MongoStore::new(url).unwrap();
    journaled::kills_lose_and_repeat_nothing(
        "journals::kills_lose_and_repeat_nothing",
        connect,
        start,
        &moments,
    );
}

#[test]
fn several_processes_share_a_job() {
    journaled::several_processes_share_a_job(store(&Mongo::start()));
}

#[test]
fn a_huge_batch_commits_without_what_is_over_the_limits() {
    for general in [false, true] {
        let mongo = Mongo::start();
        let config = config(store(&mongo)).general_path(general);
        journaled::a_huge_batch_commits_without_what_is_over_the_limits(
            config,
            store(&mongo),
            (256 << 10) - 5,
        );
    }
}

#[test]
fn notes_and_entries_of_the_log_have_any_size() {
    let mongo = Mongo::start();
    let parts = || (mongo.count("leister.parts", doc! {}) + mongo.count("leister.log.job", doc! {})) as usize;
    journaled::notes_and_entries_of_the_log_have_any_size(&store(&mongo), parts);
}

#[test]
fn a_commit_may_be_larger_than_the_server_lets_a_transaction_be() {
    let mongo = Mongo::start();
    let value = format!("\"{}\"", "x".repeat(2000));
    let mut changes = Changes::new();
    (0..30_000)
        .for_each(|key| changes.push(key.to_string().as_bytes(), Some(Record::new(1, value.as_bytes()))));
    fenced(&store(&mongo), &counts());
    store(&mongo).transact(&[(&counts(), Write::new(1, 0, 0, &[changes]))]).unwrap();
    assert_eq!(mongo.count("counts", doc! {}), 30_000);
}
