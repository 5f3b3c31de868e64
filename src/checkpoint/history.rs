//! The commits that are retained, and going back to one.

use super::entry::{Segment, Step};
use super::log::{read_root, replay};
use super::manifest::Manifest;
use super::store::Checkpoints;
use crate::Error;
use crate::store::Fence;

impl Checkpoints {
    /// Folds the time and the batch log's head after each retained entry, oldest first.
    pub(crate) fn history<T: Default>(
        &self,
        add: impl Fn(&mut T, u64, &[u8]) -> Result<(), Error>,
    ) -> Result<T, Error> {
        let log = &mut self.attempt().log;
        log.refresh()?;
        loop {
            let (mut all, mut added, floor) = (T::default(), Ok(()), log.manifest.floor);
            let read = self.retained(&log.manifest, |manifest| {
                if let (Ok(()), Some(head)) = (&added, manifest.head()) {
                    added = add(&mut all, manifest.time, head);
                }
            });
            // A running job may have collected the oldest entries meanwhile.
            if read.is_ok() || log.refresh().is_err() || log.manifest.floor == floor {
                return read.and(added).map(|()| all);
            }
        }
    }

    /// The batch log's head, if it has one.
    pub(crate) fn latest_head(&self) -> Result<Option<Vec<u8>>, Error> {
        let log = &mut self.attempt().log;
        log.refresh()?;
        Ok(log.manifest.head().map(<[u8]>::to_vec))
    }

    fn retained(&self, latest: &Manifest, mut show: impl FnMut(&Manifest)) -> Result<(), Error> {
        let floor = latest.floor.map(|floor| read_root(&*self.objects, floor));
        let mut manifest = floor.transpose()?.unwrap_or_default();
        show(&manifest);
        replay(&*self.objects, self.policy.readers, &mut manifest, latest.position.entry, show)
    }

    /// Takes the log over, and puts the maps back to the last retained entry whose head `is_wanted`. Returns whether
    /// there is one.
    pub(crate) fn go_back(&self, run: u64, is_wanted: impl Fn(&[u8]) -> bool) -> Result<bool, Error> {
        let attempt = &mut *self.attempt();
        attempt.log.refresh()?;
        let fence = Fence::new(attempt.log.manifest.fence().epoch + 1, run);
        self.raise_fence(attempt, fence)?;
        let latest = attempt.log.manifest.clone();
        let mut found = None;
        self.retained(&latest, |manifest| {
            if manifest.head().is_some_and(&is_wanted) {
                found = Some(manifest.maps.clone());
            }
        })?;
        let Some(maps) = found else { return Ok(false) };

        let created = latest.position.entry + 1;
        let mut steps = vec![Step::WentBack];
        steps.extend(latest.maps.keys().map(|map| Step::Delete { map: map.clone() }));
        for (name, old) in maps {
            let map = || name.clone();
            steps.push(Step::Create { map: map(), routed_by: old.routed_by });
            steps.push(Step::Lane { map: map(), sequence: old.sequence, note: Some(old.note.clone()) });
            // A snapshot's pieces are applied in order, so its tail can join them.
            steps.extend(old.segments.iter().map(|Segment { groups, .. }| {
                let pieces = old.reads(groups).into_iter().map(|(piece, _)| piece).collect();
                Step::Snapshot {
                    map: map(),
                    created,
                    segment: Segment { groups: groups.clone(), through: created, pieces },
                }
            }));
        }
        attempt.log.append(steps, &[]).map(|()| true)
    }
}
