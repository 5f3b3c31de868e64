use std::time::Duration;

use crate::state::{Slot, StateSpec, persist};
use crate::{Data, Emitter, Key, Stream};

impl<T: Data> Stream<T> {
    /// Drops each tuple whose id was seen, in this batch or an earlier one, less than `ttl` ago by the clock.
    ///
    /// The ids are a state called `name`, so they commit together with whatever the first tuple changed. A repeat
    /// does not prolong an id's life. Tuples move to their id's worker, which gives up the order between ids.
    #[doc(alias = "idempotent")]
    #[track_caller]
    pub fn dedup<I: Key>(
        self,
        name: &str,
        spec: StateSpec,
        ttl: Duration,
        id: impl Fn(&T) -> I + Send + Sync + 'static,
    ) -> Stream<T> {
        let first_only = |slot: &mut Slot<'_, I, ()>, tuple: T, out: &mut Emitter<'_, T>| {
            if slot.get().is_none() {
                slot.set(());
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
