use leister::prelude::*;
use leister::sink::CollectSink;

use super::{Event, Run, SEEDS, sorted};
use crate::support::ms;

#[test]
fn joins_match_a_recomputation() {
    for seed in 0..2 * SEEDS {
        let mut run = Run::new(seed, 0);
        let inner = CollectSink::new();
        let outer = CollectSink::new();
        let before = run.rng.i64(0..40);
        let after = run.rng.i64(0..40);
        let build = |topology: &Topology| {
            let events = run.events(topology);
            let side = |parity| {
                events.clone().filter(move |event| event.id % 2 == parity).group_by(|event| event.key)
            };
            let joined = side(0).join_within("inner", run.spec.clone(), side(1), ms(before), ms(after));
            joined.pairs.map(|(_, left, right)| (left, Some(right))).sink("inner", inner.clone());
            let joined = side(0).left_join_within("outer", run.spec.clone(), side(1), ms(before), ms(after));
            joined.pairs.map(|(_, left, right)| (left, right)).sink("outer", outer.clone());
        };
        let recompute = |events: &[Event], keep_alone: bool| {
            let mut rows = Vec::new();
            for left in events.iter().filter(|event| event.id % 2 == 0) {
                let near = |right: &&Event| (-before..=after).contains(&(right.time - left.time));
                let partners =
                    events.iter().filter(|right| right.id % 2 == 1 && right.key == left.key).filter(near);
                let alone = (keep_alone && partners.clone().count() == 0).then_some(None);
                rows.extend(partners.copied().map(Some).chain(alone).map(|right| (*left, right)));
            }
            sorted(rows)
        };
        let events = run.drive(build, |_, (), events| {
            assert_eq!(sorted(inner.rows()), recompute(events, false), "seed {seed}");
        });
        assert_eq!(sorted(outer.rows()), recompute(&events, true), "seed {seed}");
    }
}
