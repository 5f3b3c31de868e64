//! Random commits to a log and a state, beside a model of what the store must hold.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use fastrand::Rng;

use crate::store::{Changes, EmbeddedStore, KEY_GROUPS, MapSpec, Record, Scan, Store, Write};
use crate::{Error, Guarantee};

const KEYS: u16 = 1500;

#[derive(Clone, Default, PartialEq)]
struct Contents {
    sequence: u64,
    note: Vec<u8>,
    values: BTreeMap<Vec<u8>, Vec<u8>>,
}

pub fn specs() -> [MapSpec; 2] {
    [MapSpec::log("job"), MapSpec::state("counts", Guarantee::Opaque)]
}

/// Runs a case for each of some seeds, and names the seed that fails. `LEISTER_TEST_SCALE` multiplies them.
pub fn for_seeds(cases: u32, case: impl Fn(u64)) {
    for seed in 0..harness::scaled(cases).into() {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| case(seed)));
        assert!(outcome.is_ok(), "seed {seed} fails");
    }
}

#[derive(Clone)]
pub struct Workload {
    pub rng: Rng,
    acknowledged: [Contents; 2],
    /// What the store holds if a write that reported failure applied all the same.
    in_doubt: Option<[Contents; 2]>,
}

impl Workload {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), acknowledged: Default::default(), in_doubt: None }
    }

    /// Mostly commits, with now and then a read, a compaction or a deletion.
    pub fn run(&mut self, store: &EmbeddedStore, steps: usize) -> Result<(), Error> {
        (0..steps).try_for_each(|_| match self.rng.u8(..60) {
            0 => store.compact(),
            1 => self
                .attempt([self.acknowledged[0].clone(), Contents::default()], || store.delete(&specs()[1])),
            2..12 => self.read_some(store),
            _ => self.commit(store),
        })
    }

    pub fn commit(&mut self, store: &EmbeddedStore) -> Result<(), Error> {
        let mut next = self.acknowledged.clone();
        let lists =
            [(0, 2), (1, 100)].map(|(map, most)| [(); 2].map(|()| self.changes(&mut next[map], most)));
        let specs = specs();
        let note = self.rng.u64(..).to_le_bytes();
        let write = |map: usize| Write::new(0, 0, self.acknowledged[map].sequence, &lists[map]);
        let writes = [(&specs[0], write(0)), (&specs[1], write(1).with_note(&note))];
        next.iter_mut().for_each(|contents| contents.sequence += 1);
        next[1].note = note.to_vec();
        self.attempt(next, || store.transact(&writes))
    }

    fn changes(&mut self, contents: &mut Contents, most: usize) -> Changes {
        let mut changes = Changes::new();
        let keys = if self.rng.bool() { KEYS } else { 40 };
        for _ in 0..self.rng.usize(..most) {
            let key = self.rng.u16(..keys).to_le_bytes().to_vec();
            let repeats = if self.rng.u16(..2000) == 0 { 1000 } else { self.rng.usize(..4) };
            let value = (self.rng.u8(..5) > 0).then(|| self.rng.u64(..).to_le_bytes().repeat(repeats));
            changes.push(&key, value.as_deref().map(|value| Record::new(1, value)));
            match value {
                Some(value) => contents.values.insert(key, value),
                None => contents.values.remove(&key),
            };
        }
        changes
    }

    fn attempt(
        &mut self,
        next: [Contents; 2],
        write: impl FnOnce() -> anyhow::Result<()>,
    ) -> Result<(), Error> {
        let outcome = write();
        match outcome {
            Ok(()) => self.acknowledged = next,
            Err(_) => self.in_doubt = Some(next),
        }
        Ok(outcome?)
    }

    fn read_some(&mut self, store: &EmbeddedStore) -> Result<(), Error> {
        let count = self.rng.usize(1..100);
        self.read(store, count)
    }

    pub fn read(&mut self, store: &EmbeddedStore, count: usize) -> Result<(), Error> {
        let most = if self.rng.bool() { KEYS } else { 40 };
        let keys: Vec<_> = (0..count).map(|_| self.rng.u16(..most).to_le_bytes()).collect();
        let mut found = vec![None; keys.len()];
        store.open(&specs()[1])?.get(
            &keys.iter().map(|key| &key[..]).collect::<Vec<_>>(),
            &mut |index, record| {
                found[index] = Some(record.value.to_vec());
                Ok(())
            },
        )?;
        let expected: Vec<_> =
            keys.iter().map(|key| self.acknowledged[1].values.get(&key[..]).cloned()).collect();
        assert!(found == expected, "a read gave a wrong or missing value");
        Ok(())
    }

    /// Panics if the store gives anything but all acknowledged writes, and all or none of one in doubt.
    pub fn verify(&mut self, store: &EmbeddedStore) -> Result<(), Error> {
        let mut stored: [Contents; 2] = Default::default();
        for (spec, contents) in specs().iter().zip(&mut stored) {
            let map = store.open(spec)?;
            let lane = map.lanes()?.pop().unwrap_or_default();
            contents.sequence = lane.sequence;
            contents.note = lane.note;
            let split = self.rng.u32(..=KEY_GROUPS);
            for groups in [0..split, split..KEY_GROUPS] {
                map.scan(&Scan::of(groups), &mut |key, record| {
                    assert!(contents.values.insert(key.to_vec(), record.value.to_vec()).is_none());
                    Ok(ControlFlow::Continue(()))
                })?;
            }
        }
        let found = stored[0].sequence;
        let acknowledged = self.acknowledged[0].sequence;
        assert!(
            stored == self.acknowledged || Some(&stored) == self.in_doubt.as_ref(),
            "the store holds other data than was written (write {found}, with {acknowledged} acknowledged)"
        );
        self.acknowledged = stored;
        self.in_doubt = None;
        self.read_some(store)
    }
}
