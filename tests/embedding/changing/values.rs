use leister::{Emitter, ErrorKind};
use serde::{Deserialize, Serialize};

use super::*;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct Old {
    seen: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct New {
    #[serde(default)]
    since: u64,
    seen: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct NoDefault {
    since: u64,
    seen: u64,
}

fn keep<V: Value + Default>(
    config: &Config,
    end: u64,
    update: fn(&mut V),
) -> Result<BTreeMap<u64, V>, Error> {
    run(config, end, |_, numbers| {
        let grouped = numbers.group_by(|key| *key);
        let kept = grouped.persistent_each(
            "state",
            Opaque::with_log(),
            move |_, slot, _, _: &mut Emitter<'_, ()>| update(slot.get_or_default()),
        );
        kept.0
    })
}

#[test]
fn a_new_field_needs_a_default_and_another_type_is_refused() {
    on_both_paths(|config| {
        keep(config, 20, |old: &mut Old| old.seen += 1).unwrap();
        assert_refused(keep(config, 30, |_: &mut NoDefault| {}), ErrorKind::Corrupt, "a serde default");
        assert_refused(keep(config, 30, |_: &mut String| {}), ErrorKind::Corrupt, "use a new state");
        let new =
            keep(config, 21, |new: &mut New| (new.seen, new.since) = (new.seen + 1, new.since + 1)).unwrap();
        assert_eq!((&new[&0], &new[&1]), (&New { since: 1, seen: 3 }, &New { since: 0, seen: 2 }));
    });
}

#[test]
fn a_key_that_would_no_longer_be_found_is_refused() {
    fn by<K: Key + Ord>(config: &Config, end: u64, key: fn(&u64) -> K) -> Result<BTreeMap<K, u64>, Error> {
        run(config, end, |_, numbers| {
            numbers.group_by(key).persistent_aggregate("counts", Opaque::with_log(), Count)
        })
    }
    let config = &fresh();
    by(config, 20, |&seen| Old { seen }).unwrap();
    assert_refused(
        by(config, 30, |&seen| New { seen, since: 0 }),
        ErrorKind::Mismatch,
        "keep the key's fields",
    );
    assert_refused(by(config, 30, u64::to_string), ErrorKind::Corrupt, "use a new state");

    let config = &fresh();
    by(config, 20, |&key| key as u8).unwrap();
    assert_eq!(by(config, 30, |&key| key).unwrap(), tally(keys(0, 30)), "an integer may widen");
}

#[test]
fn a_chain_gains_a_member_from_zero_and_loses_none() {
    on_both_paths(|config| {
        let chain = |numbers: Stream<u64>| numbers.group_by(|key| *key).chained_agg();
        let short = |_: &Topology, numbers| {
            chain(numbers).aggregate(Count).named("count").persistent_aggregate("stats", Opaque::with_log())
        };
        run(config, 20, short).unwrap();
        let long = run(config, 30, |_, numbers| {
            let members = chain(numbers).aggregate(Sum).named("sum").aggregate(Count).named("count");
            members.persistent_aggregate("stats", Opaque::with_log())
        });
        assert_eq!(long.unwrap()[&7], (7, 3));
        assert_refused(run(config, 40, short), ErrorKind::Corrupt, "keep that member");
    });
}
