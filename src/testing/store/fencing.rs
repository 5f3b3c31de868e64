//! Fences, lanes, conditional writes and transactions.

use std::sync::Barrier;

use anyhow::{Context, anyhow, ensure};

use super::probe::{Probe, log, put, refused, remove, state};
use crate::ErrorKind;
use crate::store::{Fence, Store, Write};

const RACERS: usize = 4;

pub fn lanes_keep_sequences_and_notes(store: &dyn Store) -> anyhow::Result<()> {
    let large = (0..=255).collect::<Vec<u8>>().repeat(4096);
    for spec in [log(), state(0)] {
        let mut probe = Probe::fenced(store, &spec)?;
        let writes: [(u32, Option<&[u8]>); 6] = [
            (0, None),
            (7, Some(&large)),
            (7, None),
            (0, Some(b"\0\xff")),
            (7, Some(b"short")),
            (0, Some(b"")),
        ];
        for (lane, note) in writes {
            probe.write(lane, note, &[])?;
            probe.verify()?;
        }
        probe.raise(Fence::new(6, 1))?;
        probe.verify().context("after the fence rose")?;
        probe.write(7, None, &[&[put("a", 1)]])?;
        probe.verify()?;
    }
    Ok(())
}

pub fn the_fence_only_rises(store: &dyn Store) -> anyhow::Result<()> {
    let largest = (1 << 53) - 1;
    for spec in [log(), state(0)] {
        let mut probe = Probe::fenced(store, &spec)?;
        // 10 sorts before 5 as text.
        for fence in [Fence::new(10, 1), Fence::new(largest, largest)] {
            probe.raise(fence)?;
            for stale in [fence, Fence::new(fence.epoch, 2), Fence::new(fence.epoch - 1, largest)] {
                let what = format!("raising {fence:?} to {stale:?}");
                refused(&what, ErrorKind::Fenced, probe.map.raise_fence(stale))?;
            }
            probe.write(0, None, &[])?;
            probe.verify()?;
        }
    }
    Ok(())
}

/// Writes that a filled map must refuse: what is wrong, the error, and the epoch, lane and sequence.
const WRONG: [(&str, ErrorKind, u64, u32, u64); 5] = [
    ("a write of an old epoch", ErrorKind::Fenced, 4, 0, 1),
    ("a write of a future epoch", ErrorKind::Failed, 6, 0, 1),
    ("a repeated write", ErrorKind::Failed, 5, 0, 0),
    ("a write that skips a sequence number", ErrorKind::Failed, 5, 0, 2),
    ("a second write to a lane that has had no first", ErrorKind::Failed, 5, 2, 1),
];

pub fn writes_are_conditional(store: &dyn Store) -> anyhow::Result<()> {
    for spec in [log(), state(0)] {
        let mut probe = Probe::filled(store, &spec)?;
        let changes = [probe.encode(&[put("gone", 9), remove("timer")])?];
        for (what, kind, epoch, lane, sequence) in WRONG {
            let write = Write::new(epoch, lane, sequence, &changes).with_note(b"wrong");
            refused(what, kind, probe.map.write(&write))?;
            probe.verify().with_context(|| format!("after {what}"))?;
        }
        let late = probe.next_write(0, &changes);
        probe.model.fence = Fence::new(6, 1);
        store.open(&spec)?.raise_fence(probe.model.fence)?;
        refused("a write through a handle older than the fence", ErrorKind::Fenced, probe.map.write(&late))?;
        probe.verify()?;
    }
    Ok(())
}

pub fn one_of_racing_writers_wins(store: &dyn Store) -> anyhow::Result<()> {
    let mut probe = Probe::fenced(store, &state(0))?;
    let handles = (0..RACERS).map(|_| store.open(&state(0))).collect::<Result<Vec<_>, _>>()?;
    for epoch in 6..16 {
        let fence = |racer| Fence::new(epoch, racer as u64);
        probe.model.fence = fence(race(|racer| handles[racer].raise_fence(fence(racer)))?);

        let changes = |racer| [put("winner", racer as i128), put(&format!("{epoch} {racer}"), 1)];
        let winner = race(|racer| {
            let changes = [probe.encode(&changes(racer))?];
            handles[racer].write(&probe.next_write(0, &changes).with_note(&[racer as u8]))
        })?;
        probe.took(0, Some(&[winner as u8]), &changes(winner));
        probe.verify()?;
    }
    Ok(())
}

/// Runs the attempts at once, and gives the only one that succeeded.
fn race(attempt: impl Fn(usize) -> anyhow::Result<()> + Sync) -> anyhow::Result<usize> {
    let start = Barrier::new(RACERS);
    let run = &|racer| {
        start.wait();
        attempt(racer)
    };
    let outcomes: Result<Vec<_>, _> = std::thread::scope(|scope| {
        let racers: Vec<_> = (0..RACERS).map(|racer| scope.spawn(move || run(racer))).collect();
        racers.into_iter().map(|racer| racer.join().map_err(|_| anyhow!("a writer panicked"))).collect()
    });
    let outcomes = outcomes?;
    let winners: Vec<_> = (0..RACERS).filter(|racer| outcomes[*racer].is_ok()).collect();
    ensure!(winners.len() == 1, "{} of {RACERS} racing writers won", winners.len());
    Ok(winners[0])
}

pub fn transactions_are_all_or_none(store: &dyn Store) -> anyhow::Result<()> {
    let specs = [log(), state(0), state(1)];
    let mut probes = specs.iter().map(|spec| Probe::filled(store, spec)).collect::<Result<Vec<_>, _>>()?;
    let changes = [put("gone", 9), remove("timer")];
    let encoded = probes.iter().map(|probe| probe.encode(&changes).map(|list| [list]));
    let encoded = encoded.collect::<Result<Vec<_>, _>>()?;
    let right: Vec<_> = (0..specs.len())
        .map(|i| (&specs[i], probes[i].next_write(0, &encoded[i]).with_note(b"new")))
        .collect();

    for spoiled in 0..specs.len() {
        for (what, kind, epoch, lane, sequence) in WRONG {
            let mut writes = right.clone();
            writes[spoiled].1 = Write::new(epoch, lane, sequence, &encoded[spoiled]);
            refused(what, kind, store.transact(&writes))?;
            probes.iter().try_for_each(Probe::verify).with_context(|| format!("after {what}"))?;
        }
    }
    store.transact(&right)?;
    probes.iter_mut().try_for_each(|probe| {
        probe.took(0, Some(b"new"), &changes);
        probe.verify()
    })
}
