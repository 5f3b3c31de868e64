//! HDFS against a real cluster, which takes long to start. So its checks are the steps of one test.
#![allow(clippy::unwrap_used)]

mod cluster;
mod jobs;
mod logins;
mod storage;

use std::path::Path;
use std::time::Instant;

use harness::sinks::{assert_fails, child, child_argument};
use leister::ErrorKind;
use leister_hdfs::{Hdfs, place};

use cluster::{Cluster, environment};

macro_rules! steps {
    ($cluster:ident: $($step:path,)*) => {$(
        let began = Instant::now();
        $step(&mut $cluster);
        println!("{} passed in {:.1?}", stringify!($step), began.elapsed());
    )*};
}

#[test]
fn on_a_real_cluster() {
    // Kerberos takes its settings from the environment, so the steps need a process of their own.
    let Some(argument) = child_argument() else {
        let folder = tempfile::tempdir().unwrap();
        let mut steps = child(&format!("steps {}", folder.path().display()));
        return assert!(steps.envs(environment(folder.path())).status().unwrap().success());
    };
    let (role, folder) = argument.split_once(' ').unwrap();
    if let Ok(round) = role.parse() {
        return jobs::copy_until_killed(Path::new(folder), round);
    }
    let mut cluster = Cluster::start(Path::new(folder));
    steps! { cluster:
        storage::a_file_is_created_once_and_read_in_its_version,
        storage::a_listing_is_paged_and_can_be_resumed_anywhere,
        logins::refusals_name_their_cause,
        jobs::the_spout_keeps_its_contract,
        jobs::a_copy_is_exact_through_kills,
        logins::a_keytab_outlasts_its_ticket_and_a_cache_waits_for_a_new_one,
        jobs::a_copy_is_exact_through_a_failover_and_an_outage,
        logins::without_kerberos_the_user_is_taken_at_their_word,
        storage::an_upload_of_several_blocks_shows_once,
    }
}

#[test]
fn a_url_is_checked_and_never_repeated() {
    assert_eq!(place("HDFS://node:8020//a//b%20*/").unwrap().to_string(), "hdfs://node:8020/a/b%20*/");
    for url in ["hdfs://me:secret@node/a", "hdfs://me:secret/x@node/a", "hdfs://node/../secret", "secret"] {
        assert!(!assert_fails(place(url), ErrorKind::Config, &[]).contains("secret"));
    }
    assert!(!format!("{:?}", Hdfs::new().property("password", "secret")).contains("secret"));
}

#[test]
fn a_name_node_that_is_away_is_an_outage() {
    let (folder, address) = (tempfile::tempdir().unwrap(), harness::free_address());
    let hdfs = Hdfs::new().config_dir(folder.path()).property("dfs.client.failover.max.attempts", "1");
    let head = |hdfs: &Hdfs| hdfs.place(&format!("hdfs://{address}/")).unwrap().storage().head("a");
    assert_fails(head(&hdfs), ErrorKind::Unavailable, &[&format!("hdfs://{address}/a"), "refused"]);
    assert_fails(
        head(&hdfs.config_dir(folder.path().join("none"))),
        ErrorKind::Config,
        &["none does not exist"],
    );
}
