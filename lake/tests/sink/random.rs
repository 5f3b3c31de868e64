//! Seeded runs that are killed or frozen at any call to a storage that loses requests and replies.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::ensure;
use harness::sinks::Log;
use leister_core::sink::{Close, CommitId, Publish, Recover, Sink, Stage, StagePart};
use leister_core::time::Timestamp;
use leister_core::{Error, ErrorKind};
use leister_lake::ObjectSink;
use parking_lot::Mutex;

use crate::assert_tidy;
use crate::attempt::Attempt;
use crate::memory::Client;

/// A row is its own time. A partition has the even or the odd ones of so many.
const SPAN: u64 = 40;

fn folder_of(row: u64) -> String {
    format!("out/span={}/odd={}/", row / SPAN, row % 2)
}

fn sink(client: &Client, random: &mut fastrand::Rng) -> ObjectSink<u64> {
    let sink = ObjectSink::json_lines(client.place()).partition_with(|row: &u64, partition| {
        partition.push("span", row / SPAN);
        partition.push("odd", row % 2);
        partition.end_at(Timestamp::from_millis(((row / SPAN + 1) * SPAN) as i64));
        Ok(())
    });
    sink.with_success_markers()
        .roll_at_bytes(random.u64(1..40))
        .roll_after(Duration::from_millis(random.u64(..60)))
}

/// Recovers, makes some commits with the workers running ahead, and ends in one of three ways.
fn attempt(client: &Client, log: &Mutex<Log>, seed: u64, commits: u32) -> anyhow::Result<()> {
    let random = &mut fastrand::Rng::with_seed(seed);
    let (own, mut position) = {
        let mut log = log.lock();
        log.epoch += 1;
        (log.clone(), client.bucket.lock().committed)
    };
    let mut job = Attempt::new(sink(client, random));
    let mut context = Recover::new("test", own.name, own.id, own.epoch, own.committed);
    context.outbox = &own.outbox;
    job.recover(&context)?;

    let (workers, mut id) = (random.usize(1..4), CommitId::new(own.committed.txid, own.epoch));
    let mut batches = Vec::new();
    for _ in 0..commits {
        while batches.is_empty() || batches.len() < 4 && random.bool() {
            id.txid += 1;
            let mut dealt = vec![Vec::new(); workers];
            let end = position + random.u64(..14);
            (position..end).for_each(|row| dealt[random.usize(..workers)].push(row));
            let parts = dealt.into_iter().enumerate().map(|(worker, rows)| {
                let mut context = StagePart::new(own.name, id, worker);
                context.clock = Timestamp::from_millis(id.txid as i64 * 10);
                context.watermark = Some(Timestamp::from_millis(position as i64));
                (job.stage_rows)(rows, &context)
            });
            batches.push((id, end, parts.collect::<Result<Vec<_>, _>>()?));
            position = end;
            // Lets files be written in the background.
            thread::sleep(Duration::from_micros(300));
        }
        let together = Vec::from_iter(batches.drain(..random.usize(1..=batches.len())));
        let &(last, end, _) = together.last().unwrap();
        let mut stage = Stage::new(last);
        job.stage(together.into_iter().flat_map(|batch| batch.2).collect(), &mut stage)?;
        {
            let mut log = log.lock();
            ensure!(log.epoch == own.epoch, Error::new(ErrorKind::Fenced, "the log has been taken over"));
            (log.committed, log.outbox, client.bucket.lock().committed) = (last, stage.outbox.clone(), end);
        }
        job.publish(&Publish::new(last, &stage.outbox))?;
    }
    if commits == 0 || random.bool() {
        job.close(&Close::default())?;
    }
    // A cluster that regroups forgets the outbox without closing the sink.
    let mut log = log.lock();
    if log.epoch == own.epoch && random.bool() {
        log.outbox.clear();
    }
    Ok(())
}

fn run(seed: u64) -> usize {
    let mut random = fastrand::Rng::with_seed(seed);
    let (sound, log) = (Client::default(), Arc::new(Mutex::new(Log::new())));
    sound.bucket.lock().is_emptied = random.bool();
    let (mut frozen, mut threads, mut clients) = (Vec::<Client>::new(), Vec::new(), Vec::new());
    for _ in 0..10 {
        let client = sound.faulty(random.u64(..), Some(random.u32(..160)));
        let (own, log, seed, commits) = (client.clone(), log.clone(), random.u64(..), random.u32(..10));
        let thread = thread::spawn(move || attempt(&own, &log, seed, commits).map_err(Error::from));
        while !client.is_stalled() && !thread.is_finished() {
            thread::sleep(Duration::from_micros(200));
            if random.u8(..20) == 0 {
                frozen.pop().iter().for_each(|client| client.release(false));
            }
        }
        if random.bool() {
            client.release(true)
        } else {
            frozen.push(client.clone())
        }
        threads.push(thread);
        clients.push(client);
    }
    frozen.iter().for_each(|client| client.release(false));
    for error in threads.into_iter().filter_map(|thread| thread.join().unwrap().err()) {
        let is_expected =
            matches!(error.kind(), ErrorKind::Stopped | ErrorKind::Fenced | ErrorKind::Unavailable);
        // The engine looks at the log's epoch before it believes in a mismatch.
        assert!(is_expected || error.to_string().contains("has published batch"), "seed {seed}: {error:?}");
    }
    clients.iter().for_each(|client| client.release(true));
    sound.bucket.lock().deliver_delayed();
    attempt(&sound, &log, 0, 0).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    assert_tidy(&sound.place());
    check(&sound, seed)
}

/// Returns how many markers there are.
fn check(client: &Client, seed: u64) -> usize {
    let bucket = client.bucket.lock();
    let (mut rows, mut markers) = (BTreeSet::new(), 0);
    for (key, bytes, committed) in &bucket.shown {
        if let Some(folder) = key.strip_suffix("_SUCCESS") {
            let mut own = (0..bucket.committed + 2 * SPAN).filter(|&row| folder_of(row) == folder);
            assert!(own.all(|row| rows.contains(&row)), "seed {seed}: {key} came before a row");
            markers += 1;
        }
        for row in str::from_utf8(bytes).unwrap().lines().map(|row| row.parse().unwrap()) {
            assert!(row < *committed, "seed {seed}: {row} showed before its commit");
            assert!(key.starts_with(&folder_of(row)), "seed {seed}: {row} is in {key}");
            assert!(rows.insert(row), "seed {seed}: {row} showed twice");
        }
    }
    assert_eq!(rows.len() as u64, bucket.committed, "seed {seed}: rows are lost");
    assert_eq!(bucket.uploads.len(), 0, "seed {seed}: uploads are left");
    markers
}

#[test]
fn each_row_shows_once_and_before_its_marker_through_kills_freezes_and_lost_replies() {
    let first: u64 = std::env::var("LEISTER_SEED").map_or(0, |seed| seed.parse().unwrap());
    let markers: usize = (first..).take(harness::scaled(30) as usize).map(run).sum();
    assert!(markers > 0);
}
