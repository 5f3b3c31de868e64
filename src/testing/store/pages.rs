//! Scanning in pages.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};

use super::probe::{Entry, Probe, log, numbered, refused, remove, state};
use crate::store::{Codec, Cursor, KEY_GROUPS, Scan, Store, key_group};
use crate::{Error, ErrorKind};

/// Far more than any scan here needs, even if most of its pages are empty.
const MOST_PAGES: usize = 100_000;

type Visits = BTreeMap<String, Vec<Entry>>;

/// Everything that the pages of a scan visit. `between` runs before each page but the first.
fn paged(
    probe: &Probe,
    scan: &Scan,
    limit: usize,
    mut between: impl FnMut(&mut Cursor) -> anyhow::Result<()>,
) -> anyhow::Result<Visits> {
    let mut cursor = Cursor::default();
    let mut visits = Visits::new();
    for _ in 0..MOST_PAGES {
        probe.map.scan_page(scan, &mut cursor, limit, &mut |key, record| {
            let key = probe.map.codec().decode(key).context("a key came back changed")?;
            visits.entry(key).or_default().push(probe.decode(record)?);
            Ok(())
        })?;
        if cursor.done {
            return Ok(visits);
        }
        between(&mut cursor)?;
    }
    bail!("a scan in pages of {limit} does not end")
}

fn keep_only_the_position(cursor: &mut Cursor) -> anyhow::Result<()> {
    *cursor = Cursor::at(std::mem::take(&mut cursor.position));
    Ok(())
}

fn unpaged(probe: &Probe) -> anyhow::Result<Visits> {
    Ok(probe.scan(&Scan::all(), || ())?.into_iter().map(|(key, entry)| (key, vec![entry])).collect())
}

fn compare(what: &str, visits: &Visits, expected: &Visits) -> anyhow::Result<()> {
    for (key, entry) in expected {
        let visits = visits.get(key);
        ensure!(visits == Some(entry), "{what} visited {key:?} as {visits:?}, not as {entry:?}");
    }
    Ok(())
}

pub fn pages_add_up_to_a_scan(store: &dyn Store) -> anyhow::Result<()> {
    let all = Scan::all();
    for spec in [log(), state(0)] {
        let mut probe = Probe::fenced(store, &spec)?;
        ensure!(paged(&probe, &all, 10, |_| Ok(()))?.is_empty(), "the pages of an empty map held entries");
        probe.write(0, None, &[&numbered(0..5, 0)])?;
        compare("pages of 0", &paged(&probe, &all, 0, |_| Ok(()))?, &unpaged(&probe)?)?;

        probe.write(0, None, &[&numbered(0..700, 1), &[remove("key 3")]])?;
        let mut expected = unpaged(&probe)?;
        for limit in [100, usize::MAX] {
            let visits = paged(&probe, &all, limit, |_| Ok(()))?;
            compare(&format!("pages of {limit}"), &visits, &expected)?;
            ensure!(visits.len() == expected.len(), "pages of {limit} visited keys that a scan does not");
        }
        let resumed = paged(&probe, &all, 100, keep_only_the_position)?;
        compare("pages that were resumed from their positions", &resumed, &expected)?;

        let groups = KEY_GROUPS / 4..KEY_GROUPS / 2;
        let codec = probe.map.codec();
        let is_wanted = |key: &String| codec.to_vec(key).is_ok_and(|key| groups.contains(&key_group(&key)));
        expected.retain(|key, _| codec != Codec::MessagePack || is_wanted(key));
        compare("the pages of some groups", &paged(&probe, &Scan::of(groups), 50, |_| Ok(()))?, &expected)?;

        let error = || Error::new(ErrorKind::Input, "the callback failed").into();
        let mut cursor = Cursor::default();
        let mut pages =
            (0..MOST_PAGES).map(|_| probe.map.scan_page(&all, &mut cursor, 100, &mut |_, _| Err(error())));
        refused(
            "a page whose visitor failed",
            ErrorKind::Input,
            pages.find(Result::is_err).unwrap_or(Ok(())),
        )?;
    }
    Ok(())
}

pub fn pages_outlast_writes(store: &dyn Store) -> anyhow::Result<()> {
    let mut writer = Probe::fenced(store, &state(0))?;
    writer.write(0, None, &[&numbered(0..600, 0)])?;
    let untouched = unpaged(&writer)?;
    writer.write(0, None, &[&numbered(600..900, 0)])?;
    let removals: Vec<_> = numbered(600..900, 0).iter().map(|(key, _)| remove(key)).collect();
    let mut writes = [removals, numbered(900..2100, 0)].into_iter();
    let visits = paged(&Probe::open(store, &state(0))?, &Scan::all(), 200, |_| {
        writes.next().map_or(Ok(()), |changes| writer.write(0, None, &[&changes]))
    })?;
    compare("pages with writes between them", &visits, &untouched)
}

pub fn a_strange_position_does_no_harm(store: &dyn Store) -> anyhow::Result<()> {
    for spec in [log(), state(0)] {
        let mut probe = Probe::fenced(store, &spec)?;
        probe.write(0, None, &[&numbered(0..200, 0)])?;
        let page = |cursor: &mut Cursor| probe.map.scan_page(&Scan::all(), cursor, 1, &mut |_, _| Ok(()));
        let mut cursor = Cursor::default();
        page(&mut cursor)?;
        let real = &cursor.position[..];
        let half = &real[..real.len() / 2];
        let positions = [
            vec![0],
            vec![0xff; real.len()],
            half.to_vec(),
            [real, b"\0"].concat(),
            [half, b"\xff"].concat(),
        ];
        for position in positions {
            // It may happen to mean something.
            if let Err(error) = page(&mut Cursor::at(position.clone())) {
                refused(&format!("a page at {position:?}"), ErrorKind::Failed, Err(error))?;
            }
        }
        probe.verify()?;
    }
    Ok(())
}
