//! Writing, reading and scanning records.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};

use super::probe::{Entry, Probe, log, numbered, put, refused, remove, state};
use crate::store::{Changes, Codec, KEY_GROUPS, MapSpec, Record, Scan, Store, key_group};
use crate::{Error, ErrorKind, Guarantee};

pub fn records_come_back(store: &dyn Store) -> anyhow::Result<()> {
    let kinds = [Guarantee::NonTransactional, Guarantee::Transactional, Guarantee::Opaque];
    for (index, kind) in kinds.into_iter().enumerate() {
        let mut probe = Probe::fenced(store, &MapSpec::state(state(index).name, kind))?;
        let long = "long".repeat(100);
        let keys = ["", " ", "a", "A", "a ", "1", "é", "e\u{301}", "🐟", "\"'\\\n\t", "%*?{}[]:;--", &long];
        let values = [0, -1, (1 << 53) + 1, u64::MAX.into(), i128::MAX, i128::MIN];
        let dues = [None, Some(0), Some(-1), Some(i64::MAX), Some(i64::MIN)];
        // The second round gives each key another due time, or takes it away.
        for (round, txid) in [1, (1 << 53) - 1].into_iter().enumerate() {
            let entry = |i: usize| Entry { txid, value: values[i % values.len()], due: dues[i % dues.len()] };
            let changes: Vec<_> =
                keys.iter().enumerate().map(|(i, key)| (key.to_string(), Some(entry(i + round)))).collect();
            probe.write(0, None, &[&changes])?;
            probe.verify().with_context(|| format!("{kind} state"))?;
        }
    }
    Ok(())
}

pub fn the_last_change_wins(store: &dyn Store) -> anyhow::Result<()> {
    for spec in [log(), state(0)] {
        let mut probe = Probe::fenced(store, &spec)?;
        let first =
            [put("a", 1), put("a", 2), put("b", 1), remove("b"), remove("c"), put("c", 1), put("d", 1)];
        probe.write(
            0,
            None,
            &[&first, &[], &[put("d", 2), put("e", 1), remove("absent")], &[remove("e")]],
        )?;
        probe.verify()?;
        probe.write(1, None, &[&[remove("a"), put("b", 3), put("d", 3)]])?;
        probe.verify()?;
    }
    Ok(())
}

pub fn the_log_keeps_any_bytes(store: &dyn Store) -> anyhow::Result<()> {
    let probe = Probe::fenced(store, &log())?;
    let every_byte: Vec<u8> = (0..=255).collect();
    let large = every_byte.repeat(4096);
    let pairs: [(&[u8], &[u8]); 5] =
        [(b"", b"\0"), (b"\0", b""), (b"\xff", b"\xc3\x28"), (b"\xfe", &large), (&every_byte, &every_byte)];
    let mut changes = Changes::new();
    pairs.iter().for_each(|(key, value)| changes.push(key, Some(Record::new(0, value))));
    probe.map.write(&probe.next_write(0, &[changes]))?;

    let mut read = BTreeMap::new();
    let mut scanned = BTreeMap::new();
    probe.map.get(&pairs.map(|(key, _)| key), &mut |index, record| {
        read.insert(pairs.get(index).context("an index out of range")?.0.to_vec(), record.value.to_vec());
        Ok(())
    })?;
    probe.map.scan(&Scan::all(), &mut |key, record| {
        scanned.insert(key.to_vec(), record.value.to_vec());
        Ok(ControlFlow::Continue(()))
    })?;
    let expected = BTreeMap::from(pairs.map(|(key, value)| (key.to_vec(), value.to_vec())));
    ensure!(read == expected, "`get` gave other bytes than were written");
    ensure!(scanned == expected, "`scan` gave other bytes than were written");
    Ok(())
}

pub fn scans_visit_every_key_once(store: &dyn Store) -> anyhow::Result<()> {
    let mut probe = Probe::fenced(store, &state(0))?;
    probe.write(0, None, &[&numbered(0..5000, 0)])?;
    probe.verify()?;

    let codec = probe.map.codec();
    let first = key_group(&Codec::MessagePack.to_vec("key 0")?);
    for groups in [0..first, first..first + 1, first + 1..KEY_GROUPS] {
        let visited = probe.scan(&Scan::of(groups.clone()), || ())?;
        let visited: BTreeSet<_> = visited.into_iter().map(|(key, _)| key).collect();
        for key in probe.model.entries.keys() {
            let wanted = codec != Codec::MessagePack || groups.contains(&key_group(&codec.to_vec(key)?));
            ensure!(!wanted || visited.contains(key), "a scan of groups {groups:?} missed {key:?}");
        }
    }

    let mut visits = 0;
    probe.map.scan(&Scan::all(), &mut |_, _| {
        visits += 1;
        Ok(ControlFlow::Break(()))
    })?;
    ensure!(visits == 1, "a scan went on after its visitor broke");

    let error = || Error::new(ErrorKind::Input, "the callback failed").into();
    let scan = probe.map.scan(&Scan::all(), &mut |_, _| Err(error()));
    refused("a scan whose visitor failed", ErrorKind::Input, scan)?;
    let get = probe.map.get(&[&codec.to_vec("key 0")?], &mut |_, _| Err(error()));
    refused("a read whose callback failed", ErrorKind::Input, get)
}

pub fn scans_outlast_writes(store: &dyn Store) -> anyhow::Result<()> {
    let mut writer = Probe::fenced(store, &state(0))?;
    writer.write(0, None, &[&numbered(0..1500, 0)])?;
    let reader = Probe::open(store, &state(0))?;
    let untouched = numbered(0..1000, 0);
    let removals: Vec<_> = numbered(1000..1500, 0).iter().map(|(key, _)| remove(key)).collect();

    let visited = std::thread::scope(|scope| {
        let mut writing = None;
        let writer = &mut writer;
        let removals = &removals;
        let visited = reader.scan(&Scan::all(), || {
            let (done, is_done) = mpsc::channel::<()>();
            writing = Some(scope.spawn(move || {
                let _done = done;
                writer.write(0, None, &[removals, &numbered(1500..4500, 0)])
            }));
            // A store may hold the write back until the scan is over.
            let _ = is_done.recv_timeout(Duration::from_secs(5));
        });
        let writing = writing.context("the scan visited nothing")?;
        writing.join().map_err(|_| anyhow!("the write panicked"))?.and(visited)
    })?;

    let mut visits = BTreeMap::<_, Vec<_>>::new();
    visited.into_iter().for_each(|(key, entry)| visits.entry(key).or_default().push(Some(entry)));
    for (key, entry) in untouched {
        let visits = visits.remove(&key).unwrap_or_default();
        ensure!(visits == [entry], "the untouched key {key:?} was visited as {visits:?}");
    }
    reader.expecting(writer.into_model()).verify()
}
