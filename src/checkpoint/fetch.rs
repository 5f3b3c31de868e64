//! Reading many objects, and reading key groups without a cache.

use std::collections::BTreeMap;

use super::layout::Groups;
use super::manifest::{MapManifest, Read, size_of_reads};
use super::policy::Policy;
use crate::Error;
use crate::objects::Objects;
use crate::store::{Changes, key_hash};
use crate::threads::{no_thread, thread};

/// Calls `read` for all items at once.
pub(super) fn at_once<I: Sync, T: Send>(
    items: &[I],
    read: impl Fn(&I) -> Result<T, Error> + Sync,
) -> Result<Vec<T>, Error> {
    if let [item] = items {
        return Ok(vec![read(item)?]);
    }
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            items.iter().map(|item| thread("fetch").spawn_scoped(scope, || read(item))).collect();
        let join = |thread: std::thread::ScopedJoinHandle<'_, _>| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        threads.into_iter().map(|thread| join(thread.map_err(no_thread)?)).collect()
    })
}

/// Gives the changes of these reads in order, a bounded number of bytes at a time.
pub(super) fn fetch(
    objects: &dyn Objects,
    policy: &Policy,
    mut reads: &[Read],
    take: &mut dyn FnMut(Vec<Changes>) -> Result<(), Error>,
) -> Result<(), Error> {
    while !reads.is_empty() {
        let fits = |count: &usize| size_of_reads(&reads[..*count]) <= 4 * policy.part;
        let count = (2..=policy.readers.min(reads.len())).take_while(fits).last().unwrap_or(1);
        let (now, later) = reads.split_at(count);
        take(at_once(now, |(piece, groups)| piece.read(objects, groups))?)?;
        reads = later;
    }
    Ok(())
}

/// Records by the hash of their key and then by the key, each as a list of one change.
pub(super) type Records = BTreeMap<(u64, Vec<u8>), Changes>;

/// The records of some groups that are `wanted`, by the hash of their key.
pub(super) fn records(
    objects: &dyn Objects,
    policy: &Policy,
    map: &MapManifest,
    groups: &Groups,
    wanted: impl Fn(u64) -> bool,
) -> Result<Records, Error> {
    let mut records = Records::new();
    fetch(objects, policy, &map.reads(groups), &mut |lists| {
        for (key, record) in lists.iter().flat_map(Changes::iter) {
            let hash = key_hash(key);
            match record {
                _ if !wanted(hash) => {}
                Some(_) => {
                    let change = records.entry((hash, key.to_vec())).or_default();
                    change.clear();
                    change.push(key, record);
                }
                None => drop(records.remove(&(hash, key.to_vec()))),
            }
        }
        Ok(())
    })?;
    Ok(records)
}

/// Cuts groups into ranges whose pieces come to about `bytes` each.
pub(super) fn slices(map: &MapManifest, groups: Groups, bytes: u64) -> impl Iterator<Item = Groups> + use<> {
    let count = size_of_reads(&map.reads(&groups)) / bytes.max(1) + 1;
    let step = (groups.len() as u64 / count).max(1) as u32;
    groups.clone().step_by(step as usize).map(move |start| start..groups.end.min(start + step))
}
