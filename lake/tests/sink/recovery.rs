//! Logs and folders that do or do not go together, and backups.

use std::time::Duration;

use harness::eventually;
use harness::sinks::{Log, assert_fails};
use leister_core::ErrorKind;
use leister_core::sink::{Close, Sink};
use leister_lake::ObjectSink;

use crate::attempt::Attempt;
use crate::memory::Client;
use crate::{assert_tidy, files, numbers};

fn start(client: &Client, log: &mut Log) -> anyhow::Result<Attempt<u64>> {
    Attempt::start(ObjectSink::json_lines(client.place()), log)
}

/// Commits quiet batches until this many rows show.
fn roll(job: &mut Attempt<u64>, log: &mut Log, client: &Client, rows: usize) {
    job.clock = job.clock + Duration::from_secs(60);
    eventually("the file shows", || {
        job.write(log, Vec::new()).unwrap();
        numbers(&client.place()).len() == rows
    });
}

fn remove(client: &Client, part: &str) {
    client.bucket.lock().objects.retain(|key, _| !key.contains(part));
}

#[test]
fn a_recovery_shows_what_committed_and_fences_the_run_before() {
    let (client, mut log) = (Client::default(), Log::new());
    let mut old = start(&client, &mut log).unwrap();
    let parts = [0, 1].map(|worker| old.part(&log, worker, vec![worker as u64]).unwrap());
    log.commit(&mut old, parts.into()).unwrap();
    old.part(&log, 0, vec![99]).unwrap();
    assert_eq!(files(&client.place()).len(), 0);

    let old_log = log.clone();
    let new = start(&client, &mut log).unwrap();
    let expected = [("out-00000000000000000001.000000.3.jsonl".to_owned(), "0\n1\n".to_owned())];
    assert_eq!(files(&client.place()), expected.clone().into());
    assert_fails(old.part(&old_log, 2, vec![99]), ErrorKind::Fenced, &["memory://out/", "newer run"]);
    assert_fails(old.close(&Close::default()), ErrorKind::Fenced, &[]);
    new.stop(&mut log);
    assert_eq!(files(&client.place()), expected.into());
    assert_tidy(&client.place());
}

#[test]
fn an_older_log_is_refused_until_its_rows_may_repeat() {
    let (client, mut log) = (Client::default(), Log::new());
    let mut job = start(&client, &mut log).unwrap();
    job.write(&mut log, vec![1]).unwrap();
    let backup = log.clone();
    job.write(&mut log, vec![2]).unwrap();
    roll(&mut job, &mut log, &client, 2);
    let before = files(&client.place());

    log = backup;
    assert_fails(start(&client, &mut log), ErrorKind::Mismatch, &["has published batch", "only committed 1"]);
    log.restored = true;
    drop(start(&client, &mut log).unwrap());
    let mut job = start(&client, &mut log).unwrap();
    job.write(&mut log, vec![2]).unwrap();
    job.stop(&mut log);
    start(&client, &mut log).unwrap().stop(&mut log);

    let mut after = files(&client.place());
    assert_eq!(after.pop_last().unwrap().1, "2\n", "the repeated row's file sorts last");
    assert_eq!(after, before);
}

#[test]
fn an_older_log_repeats_nothing_if_nothing_has_shown_since() {
    let (client, mut log) = (Client::default(), Log::new());
    let mut job = start(&client, &mut log).unwrap();
    job.write(&mut log, vec![1]).unwrap();
    let mut backup = log.clone();
    job.write(&mut log, vec![2]).unwrap();
    start(&client, &mut backup).unwrap().stop(&mut backup);
    assert_eq!(numbers(&client.place()), [1]);
}

#[test]
fn a_log_and_an_output_from_the_same_pause_show_each_row_once() {
    let (client, mut log) = (Client::default(), Log::new());
    let mut job = start(&client, &mut log).unwrap();
    job.write(&mut log, vec![1]).unwrap();
    roll(&mut job, &mut log, &client, 1);
    job.write(&mut log, vec![2]).unwrap();
    let (backup, copy) = (log.clone(), client.bucket.lock().objects.clone());
    job.write(&mut log, vec![3]).unwrap();
    job.stop(&mut log);

    (log, client.bucket.lock().objects) = (Log { restored: true, ..backup }, copy);
    let mut job = start(&client, &mut log).unwrap();
    job.write(&mut log, vec![3]).unwrap();
    job.stop(&mut log);
    assert_eq!(numbers(&client.place()), [1, 2, 3]);
}

#[test]
fn a_lost_output_is_refused_unless_the_log_is_restored() {
    let (client, mut log) = (Client::default(), Log::new());
    start(&client, &mut log).unwrap().write(&mut log, vec![1]).unwrap();
    remove(&client, "out/");
    assert_fails(start(&client, &mut log), ErrorKind::Mismatch, &["lost its hidden folder"]);
    log.restored = true;
    let mut job = start(&client, &mut log).unwrap();
    job.write(&mut log, vec![2]).unwrap();
    job.stop(&mut log);
    assert_eq!(numbers(&client.place()), [2]);

    remove(&client, "/.out");
    assert_fails(start(&client, &mut log), ErrorKind::Mismatch, &["not known to have written"]);
}

#[test]
fn another_log_and_an_older_hidden_folder_are_refused() {
    let (client, mut log) = (Client::default(), Log::new());
    let other = || Log { id: 8, ..Log::new() };
    start(&client, &mut other()).unwrap();
    let mut job = start(&client, &mut log).unwrap();
    let copy = client.bucket.lock().objects.clone();
    job.write(&mut log, vec![1]).unwrap();
    assert_fails(start(&client, &mut other()), ErrorKind::Mismatch, &["another batch log"]);
    roll(&mut job, &mut log, &client, 1);
    job.write(&mut log, vec![2]).unwrap();
    client.bucket.lock().objects = copy;
    assert_fails(start(&client, &mut log), ErrorKind::Mismatch, &["older than batch"]);
}

#[test]
fn a_missing_or_damaged_segment_is_named() {
    let (client, mut log) = (Client::default(), Log::new());
    start(&client, &mut log).unwrap().write(&mut log, vec![1234]).unwrap();
    let key = "out/.out.parts/staged/1-0-1.rows";
    let sound = client.bucket.lock().objects.remove(key).unwrap();
    assert_fails(start(&client, &mut log), ErrorKind::Corrupt, &[".out.parts/staged/1-*.rows"]);
    for place in 0..sound.len() {
        let mut flipped = sound.clone();
        flipped[place] ^= 0x41;
        for damaged in [flipped, sound[..place].to_vec()] {
            client.bucket.lock().objects.insert(key.to_owned(), damaged);
            assert_fails(start(&client, &mut log), ErrorKind::Corrupt, &["staged/1-0-1.rows"]);
        }
    }
    client.bucket.lock().objects.insert(key.to_owned(), sound);
    start(&client, &mut log).unwrap();
    assert_eq!(numbers(&client.place()), [1234]);
}

#[test]
fn a_worker_that_sees_another_folder_says_so() {
    let job = Attempt::new(ObjectSink::json_lines(Client::default().place()));
    assert_fails(job.part(&Log::new(), 0, vec![1]), ErrorKind::Config, &["every process must see"]);
}
