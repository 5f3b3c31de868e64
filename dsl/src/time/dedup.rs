use std::time::Duration;

use crate::exec::Output;
use crate::plan::Verb;
use crate::state::{Slot, StateSpec, persist_each};
use crate::{Data, Key, Stream};

impl<T: Data> Stream<T> {
    /// Drops each tuple whose id was seen, in this batch or an earlier one, less than `ttl` ago by the clock.
    ///
    /// The ids are a state called `name`, so they commit together with whatever the first tuple changed. A repeat
    /// does not prolong an id's life. Tuples move to their id's worker, which gives up the order between ids.
    ///
    /// Cost: an exchange of every tuple, and a record and a timer for each id.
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
        let first_only = |slot: &mut Slot<'_, I, bool>, tuple: T, out: &mut Output<'_, T>| {
            if slot.get().is_none() {
                slot.set(true);
                out.emit(tuple);
            }
            Ok(())
        };
        let by_id = self.group_by(id);
        by_id.node.lock().internal = true;
        let (seen, firsts) = persist_each(Verb::Dedup, by_id.exchange(), name, spec, first_only);
        seen.ttl(ttl);
        firsts
    }
}
