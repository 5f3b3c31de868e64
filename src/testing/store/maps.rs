//! Opening, naming and deleting maps.

use anyhow::{Context, ensure};

use super::probe::{Probe, every_map, log, put, state};
use crate::Guarantee;
use crate::store::{MapSpec, Store};

pub fn a_new_map_is_empty(store: &dyn Store) -> anyhow::Result<()> {
    ensure!(!store.location().is_empty(), "the location is empty");
    for spec in [log(), state(0)] {
        let probe = Probe::open(store, &spec)?;
        probe.verify()?;
        probe.get(&[]).context("reading no keys")?;
        ensure!(probe.map.preferred_write_size() > 0, "the preferred write size is 0");
    }
    Ok(())
}

pub fn maps_are_told_apart_by_name(store: &dyn Store) -> anyhow::Result<()> {
    let specs = every_map();
    let probes = specs.iter().map(|spec| Probe::filled(store, spec)).collect::<Result<Vec<_>, _>>()?;
    for (spec, probe) in specs.iter().zip(probes) {
        probe.verify().with_context(|| spec.name.clone())?;
        Probe::open(store, spec)?.expecting(probe.into_model()).verify().context("opened again")?;
    }
    let other_kind = store.open(&MapSpec::state(state(0).name, Guarantee::Transactional).read_only())?;
    ensure!(other_kind.lanes()?.len() == 2, "a state opened as another kind is another map");
    Ok(())
}

pub fn deleting_removes_everything(store: &dyn Store) -> anyhow::Result<()> {
    let neighbour = Probe::filled(store, &state(1))?;
    for spec in [log(), state(0)] {
        let mut old = Probe::filled(store, &spec)?.into_model();
        store.delete(&spec)?;
        store.delete(&spec).context("deleting a map that does not exist")?;
        Probe::open(store, &spec)?.verify()?;

        let mut new = Probe::fenced(store, &spec)?;
        old.entries.values_mut().for_each(|entry| *entry = None);
        new.model.entries = old.entries;
        new.write(0, None, &[&[put("new", 1)]])?;
        new.verify().context("made again")?;
    }
    neighbour.verify()
}

pub fn a_read_only_map_reads(store: &dyn Store) -> anyhow::Result<()> {
    for spec in [log(), state(0)] {
        Probe::open(store, &spec.clone().read_only())?.verify().context("before it exists")?;
        let mut writer = Probe::filled(store, &spec)?;
        let reader = Probe::open(store, &spec.read_only())?;
        writer.write(0, None, &[&[put("later", 1)]])?;
        reader.expecting(writer.into_model()).verify()?;
    }
    Ok(())
}
