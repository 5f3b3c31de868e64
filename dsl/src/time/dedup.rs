use std::time::Duration;

use crate::state::{Slot, StateSpec, persist};
use crate::{Data, Emitter, Key, Stream};

impl<T: Data> Stream<T> {
    /// Drops each tuple whose id was seen, in this batch or an earlier one, less than `ttl` ago by the clock.
    ///
    /// The ids are a state called `name`, so they commit together with whatever the first tuple changed. A repeat
    /// does not prolong an id's life. Tuples move to their id's worker, which gives up the order between ids.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// # use std::time::Duration;
    /// let firsts = collect([vec![(1, 'a'), (1, 'b')], vec![(2, 'c'), (1, 'd')]], |orders| {
    ///     orders.dedup("seen", Opaque::memory(), Duration::from_secs(3600), |&(id, _)| id)
    /// })?;
    /// assert_eq!(firsts, [(1, 'a'), (2, 'c')]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "idempotent")]
    #[track_caller]
    pub fn dedup<I: Key>(
        self,
        name: &str,
        spec: StateSpec,
        ttl: Duration,
        id: impl Fn(&T) -> I + Send + Sync + 'static,
    ) -> Stream<T> {
        // The value is not `()`, which JSON spells null, and Storm's layout in Redis reads as absent.
        let first_only = |slot: &mut Slot<'_, I, bool>, tuple: T, out: &mut Emitter<'_, T>| {
            if slot.get().is_none() {
                slot.set(true);
                out.emit(tuple);
            }
            Ok(())
        };
        let by_id = self.group_by(id);
        by_id.node.edit(|node| node.role = crate::plan::NodeRole::Hidden);
        let (seen, firsts) = persist("dedup", by_id.post(), name, spec, first_only);
        seen.ttl(ttl);
        firsts
    }
}
