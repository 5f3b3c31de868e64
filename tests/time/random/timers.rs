use leister::prelude::*;
use leister::sink::CollectSink;

use super::{KEYS, Run, SEEDS, of_key, sorted};
use crate::support::ms;

#[test]
fn timers_that_report_silences_match_a_recomputation() {
    for seed in 0..2 * SEEDS {
        let mut run = Run::new(seed, 0);
        let runs = CollectSink::new();
        let silence = run.rng.i64(1..50);
        let build = |topology: &Topology| {
            let (events, _) =
                run.events(topology).group_by(|event| event.key).in_order("waiting", run.spec.clone());
            let (_, ended) = events.persistent_each(
                "runs",
                run.spec.clone(),
                move |_, slot, timer, event, _| {
                    slot.get_or_insert_with(Vec::new).push(event);
                    timer.set(timer.now() + ms(silence));
                },
                |_, slot, _, out| out.emit_all(slot.remove()),
            );
            ended.sink("runs", runs.clone());
        };
        let events = run.drive(build, |_, (), _| ());
        let by_key: Vec<_> = (0..KEYS).map(|key| of_key(&events, key)).collect();
        let expected = by_key.iter().flat_map(|events| events.chunk_by(|a, b| b.time - a.time < silence));
        assert_eq!(sorted(runs.rows()), sorted(expected.map(<[_]>::to_vec)), "seed {seed}");
    }
}
