//! Random patterns, against a scan from each event that could begin one.

use fastrand::Rng;
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::time::Pattern;

use super::{Event, Run, SEEDS, sorted};
use crate::support::ms;

/// Conditions are sets of the four kinds of event.
#[derive(Clone, Copy, Debug)]
struct Step {
    kinds: u8,
    least: usize,
    more: bool,
    adjoins: bool,
    in_a_row: bool,
    forbidden: u8,
}

fn is(kinds: u8, event: &Event) -> bool {
    kinds >> event.key & 1 == 1
}

fn random_step(rng: &mut Rng, index: usize) -> Step {
    Step {
        kinds: rng.u8(1..16),
        least: rng.usize(1..3),
        more: rng.u8(..3) == 0,
        adjoins: index > 0 && rng.u8(..4) == 0,
        in_a_row: rng.u8(..4) == 0,
        forbidden: if rng.u8(..3) == 0 { 1 << rng.u8(..4) } else { 0 },
    }
}

fn pattern(steps: &[Step], within: i64, overlapping: bool) -> Pattern<Event> {
    let mut pattern = Pattern::within(ms(within));
    for &step in steps {
        let fits = move |event: &Event| is(step.kinds, event);
        pattern = if step.adjoins { pattern.next(fits) } else { pattern.then(fits) };
        pattern = if step.more { pattern.at_least(step.least) } else { pattern.times(step.least) };
        if step.in_a_row {
            pattern = pattern.in_a_row();
        }
        if step.forbidden > 0 {
            pattern = pattern.without(move |event| is(step.forbidden, event));
        }
    }
    if overlapping { pattern.overlapping() } else { pattern }
}

/// The match that begins at `first`: its time, its turn among those of that time, and the indexes of its events.
fn scan(
    steps: &[Step],
    within: i64,
    events: &[Event],
    first: usize,
) -> Option<(i64, usize, Vec<Vec<usize>>)> {
    let deadline = events[first].time + within;
    let mut taken = is(steps[0].kinds, &events[first]).then(|| vec![vec![first]])?;
    for at in first.. {
        let (step, next) = (steps[taken.len() - 1], steps.get(taken.len()));
        let own = taken.last_mut().unwrap();
        let adjacent = own.last() == Some(&at);
        let enough = own.len() >= step.least;
        let has_room = (!enough || step.more) && (adjacent || !step.in_a_row);
        if enough && next.is_none() && !has_room && step.forbidden == 0 {
            return Some((events[at].time, at + 1, taken));
        }
        let Some(event) = events.get(at + 1).filter(|event| event.time < deadline) else {
            return (enough && next.is_none()).then_some((deadline, 0, taken));
        };
        if enough && next.is_some_and(|next| is(next.kinds, event) && (adjacent || !next.adjoins)) {
            taken.push(vec![at + 1]);
        } else if enough && is(step.forbidden, event) {
            break;
        } else if has_room && is(step.kinds, event) {
            own.push(at + 1);
        }
    }
    None
}

fn recompute(
    steps: &[Step],
    within: i64,
    overlapping: bool,
    events: &[Event],
) -> Vec<(i64, Vec<Vec<Event>>)> {
    let all = sorted((0..events.len()).filter_map(|first| scan(steps, within, events, first)));
    let mut used = Vec::new();
    let mut matches = Vec::new();
    for (time, _, taken) in all {
        if overlapping || taken.iter().flatten().all(|index| !used.contains(index)) {
            used.extend(taken.concat());
            matches
                .push((time, taken.iter().map(|step| step.iter().map(|&at| events[at]).collect()).collect()));
        }
    }
    matches
}

#[test]
fn patterns_match_a_recomputation() {
    let mut total = 0;
    for seed in 0..4 * SEEDS {
        let mut run = Run::new(seed, 0);
        let steps: Vec<Step> =
            (0..run.rng.usize(1..4)).map(|index| random_step(&mut run.rng, index)).collect();
        let (within, overlapping) = (run.rng.i64(1..90), run.rng.bool());
        let (found, late) = (CollectSink::new(), CollectSink::new());
        let build = |topology: &Topology| {
            let groups = run.events(topology).group_by(|event| event.id % 2);
            let matched = groups.pattern("found", run.spec.clone(), pattern(&steps, within, overlapping));
            // A match that came behind its own watermark would be late here.
            let (matches, behind) = matched.matches.group_by(|_| ()).in_order("after", run.spec.clone());
            matches
                .into_stream()
                .map(|((), time, it)| (time.as_millis(), it.steps))
                .sink("found", found.clone());
            matched.late.map(drop).merge(behind.map(drop)).sink("late", late.clone());
        };
        let events = run.drive(build, |_, (), _| {});
        let expected = sorted([0, 1].into_iter().flat_map(|key| {
            let own: Vec<Event> = events.iter().copied().filter(|event| event.id % 2 == key).collect();
            recompute(&steps, within, overlapping, &own)
        }));
        assert_eq!(sorted(found.rows()), expected, "seed {seed}: {steps:?} within {within}, {overlapping}");
        assert_eq!(late.rows(), [], "seed {seed}");
        total += expected.len();
    }
    assert!(total > 500, "{total}");
}
