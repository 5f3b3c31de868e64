//! Stored bytes that are damaged at random give a result or an error, and never a panic or a hang.
//!
//! The embedded store's checksums would catch all of this first. Redis and PostgreSQL have none.

use std::time::Duration;

use fastrand::Rng;
use leister::aggregate::{ApproxDistinct, ApproxQuantiles, Mean};
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::store::{Changes, MapSpec, MemoryStore, Store};
use leister::testing::{Driver, Fault, TestSpout};
use leister::time::{EventTime, Timestamp, Windows};
use leister::{Error, ErrorKind, Guarantee};

use crate::support::seed;
use crate::support::tamper::tamper;

const MAPS: [&str; 9] = [
    "totals",
    "panes",
    "sessions--rows",
    "sessions--due",
    "waiting--rows",
    "counted",
    "joined--rows",
    "seen",
    "seen--due",
];

fn build(topology: &Topology, input: &TestSpout<i64>) {
    let ms = Duration::from_millis;
    let spec = Opaque::with_log;
    let numbers =
        topology.new_stream("numbers", input.clone()).dedup("seen", spec(), ms(1000), |number| *number);
    let sketches = (Mean, ApproxDistinct, ApproxQuantiles, Max);
    let totals =
        numbers.clone().group_by(|number| number % 2).persistent_aggregate("totals", spec(), sketches);
    let read =
        totals.new_values_stream().map(|(_, it)| format!("{:?}", (it.1.estimate(), it.2.quantile(0.5))));
    read.sink("read", CollectSink::new());

    let again = topology.new_stream("again", input.clone());
    let (timed, _) = again.event_time(EventTime::lateness(ms(5)), |&time| Timestamp::from_millis(time));
    let groups = timed.group_by(|number| number % 3);
    let _ = groups.clone().window("panes", spec(), Windows::sliding(ms(20), ms(10)).retention(ms(5)), Sum);
    let _ = groups.clone().window("sessions", spec(), Windows::session(ms(4)).retention(ms(5)), Count);
    let (ordered, _) = groups.clone().in_order("waiting", spec());
    let _ = ordered.window("counted", spec(), Windows::sliding_count(4, 2), Sum);
    let _ = groups.clone().left_join_within("joined", spec(), groups, ms(3), ms(3));
}

fn damage(rng: &mut Rng, bytes: &mut Vec<u8>) {
    let at = rng.usize(..bytes.len());
    match rng.u8(..6) {
        0 => bytes.truncate(at),
        1 => drop(bytes.remove(at)),
        2 => bytes[at] ^= 1 << rng.u8(..8),
        3 => bytes[at] = rng.u8(..),
        // In MessagePack, the largest and the least integer, and the longest list.
        4 => {
            let extremes: [&[u8]; 3] =
                [b"\xd3\x7f\xff\xff\xff\xff\xff\xff\xff", b"\xd3\x80\0\0\0\0\0\0\0", b"\xdd\xff\xff\xff\xff"];
            bytes.splice(at..=at, extremes[rng.usize(..3)].iter().copied());
        }
        _ => drop(bytes.splice(at..at, rng.u64(..).to_string().into_bytes())),
    }
}

fn run_on_damaged_store(rng: &mut Rng) -> Result<(), Error> {
    let store = MemoryStore::new();
    let input = TestSpout::new();
    let config = || Driver::config().workers(2).store(store.clone()).general_path(true).max_retries(0);
    let (mut driver, ()) = Driver::start_with(config(), |topology| build(topology, &input)).unwrap();
    driver.feed(&input, 0..20).unwrap();
    driver.inject(Fault::CrashBeforeCommit);
    driver.feed(&input, 20..30).unwrap();
    drop(driver);

    let state = MAPS.get(rng.usize(..MAPS.len() + 1));
    let spec = state.map_or(MapSpec::log("test"), |name| MapSpec::state(*name, Guarantee::Opaque));
    tamper(&*store.open(&spec).unwrap(), |records, note| {
        let record = rng.choice(records.iter_mut()).unwrap();
        match rng.u8(..8) {
            0 => damage(rng, note),
            1 => damage(rng, &mut record.key),
            2 => record.due = rng.choice([None, Some(i64::MIN), Some(i64::MAX), Some(0)]).flatten(),
            _ => damage(rng, &mut record.value),
        }
    });
    let (mut driver, ()) = Driver::start_with(config(), |topology| build(topology, &input))?;
    driver.feed(&input, 30..60)?;
    input.close();
    driver.run().map(drop)
}

#[test]
fn a_job_on_damaged_records_never_panics() {
    let cases = u64::from(harness::scaled(400));
    let mut refused = 0;
    for case in 0..cases {
        let Err(error) = run_on_damaged_store(&mut Rng::with_seed(seed() << 32 | case)) else { continue };
        assert!(!error.to_string().contains("panic"), "case {case} of LEISTER_SEED={}: {error}", seed());
        refused += u64::from(error.kind() == ErrorKind::Corrupt);
    }
    assert!(refused > cases / 4, "only {refused} of {cases} were noticed");
}

#[test]
fn a_damaged_list_of_changes_is_refused_or_reads_to_its_end() {
    let mut rng = Rng::with_seed(seed());
    let mut sound = Changes::new();
    for number in 0..5_u8 {
        let value = vec![number; 60 * usize::from(number)];
        let record = leister::store::Record::new(1 << (9 * number), &value)
            .with_due(Some(-1))
            .with_previous(Some(b"p"));
        sound.push(&[number], Some(record).filter(|_| number != 2));
    }
    let mut refused = 0;
    for _ in 0..harness::scaled(20_000) {
        let mut bytes = sound.as_bytes().to_vec();
        damage(&mut rng, &mut bytes);
        match Changes::from_bytes(bytes) {
            Ok(changes) => assert_eq!(changes.iter().count(), changes.len()),
            Err(error) => refused += u32::from(error.kind() == ErrorKind::Corrupt),
        }
    }
    assert!(refused > 0);
}
