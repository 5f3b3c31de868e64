//! Compares what was published with the recomputation, once a schedule has run to its end.
//!
//! What else is set aside along with a poisoned tuple depends on the batches. So for a key that has had a rejection,
//! the check is that nothing comes twice.

use std::collections::BTreeSet;

use super::super::tally::Case;
use super::super::world::World;
use super::recompute::{self, Read, same, sorted};
use super::{Action, Row, Shape, Verb};

impl World {
    pub(in crate::simulation) fn check_time_verbs(&self) {
        let disk = self.disk.borrow();
        for (index, &verb) in self.scenario.verbs.iter().enumerate() {
            let rows = disk.timed.rows.iter().filter(|(from, _)| *from == index).map(|(_, row)| row.clone());
            let checked = self.check_verb(verb, rows.collect(), &disk.oracle.batches);
            self.require("each result once", checked.map_err(|how| format!("{verb:?} {how}")));
        }
    }

    fn check_verb(&self, verb: Verb, rows: Vec<Row>, batches: &[Read]) -> Result<(), String> {
        let scenario = &self.scenario;
        if let Verb::Hasty(verb) = verb {
            return super::late::check(self, verb, &rows);
        }
        if let Verb::Composed { kind, strict } = verb
            && (strict || !rows.iter().any(|row| matches!(row, Row::Late(_))))
        {
            let expected = kind.expected(scenario, batches, &rows);
            return same(sorted(rows), expected);
        }
        if rows.iter().any(|row| matches!(row, Row::Late(_))) {
            return Err(format!("found a tuple late: {rows:?}"));
        }
        for key in 0..2 {
            let own: Vec<Row> = rows.iter().filter(|row| row.key() == Some(key)).cloned().collect();
            let rejected = own.contains(&Row::Rejected(key));
            match verb {
                Verb::Window { shape, .. } => self.check_windows(shape, key, own, rejected)?,
                Verb::Timers if rejected => {
                    self.note(Case::TimerRefused);
                    let times = own.iter().filter_map(|row| match row {
                        Row::Fired(_, time, _) => Some(*time),
                        _ => None,
                    });
                    if times.clone().collect::<BTreeSet<_>>().len() < times.count() {
                        return Err(format!("fired a timer twice: {own:?}"));
                    }
                }
                Verb::Timers => {
                    let input = &scenario.input[usize::from(key)];
                    if !own.is_empty() && input.iter().any(|tuple| tuple.action() == Action::Remove) {
                        self.note(Case::TimerCorrected);
                    }
                    // A small cache can leave a timer to the next batch, whose corrections come first.
                    let fired = |full| recompute::fired(scenario, batches, key, full);
                    if !(1..batches.len()).any(|next| own == fired(Some(next - 1))) {
                        same(own, fired(None))?;
                    }
                }
                Verb::Ttl => {
                    if own.contains(&Row::Changed(key, None)) {
                        self.note(Case::Expired);
                    }
                    same(sorted(own), sorted(recompute::expiring(scenario, batches, key)))?;
                }
                #[cfg(feature = "views")]
                Verb::View | Verb::Durable { .. } => same(own, recompute::listed(scenario, batches, key))?,
                Verb::Dedup | Verb::Join | Verb::Hasty(_) | Verb::Composed { .. } => {}
            }
        }
        match verb {
            Verb::Dedup => same(sorted(rows), sorted(recompute::firsts(scenario, batches))),
            Verb::Join => same(sorted(rows), sorted(recompute::pairs(scenario))),
            _ => Ok(()),
        }
    }

    fn check_windows(&self, shape: Shape, key: u8, rows: Vec<Row>, rejected: bool) -> Result<(), String> {
        // Start, end, revision and ids of the rows that no correction has replaced.
        let mut standing = Vec::<(i64, i64, u32, Vec<u64>)>::new();
        for row in &rows {
            let Row::Window { start, end, revision, ref ids, .. } = *row else { continue };
            let replaces = |old: &mut (i64, i64, u32, Vec<u64>)| match shape {
                Shape::Session(_) => start <= old.0 && old.1 <= end,
                _ => (start, end) == (old.0, old.1),
            };
            if standing.extract_if(.., replaces).any(|old| old.2 >= revision) {
                return Err(format!("gave a window twice: {rows:?}"));
            }
            if revision > 0 {
                self.note(Case::WindowCorrected);
            }
            standing.push((start, end, revision, ids.clone()));
        }
        // Each early row is news, and is part of a result that stands.
        for (index, row) in rows.iter().enumerate() {
            let Row::Early(_, (start, end), ids) = row else { continue };
            self.note(Case::EarlyResult);
            let holds = |last: &(i64, i64, u32, Vec<u64>)| {
                last.0 <= *start && *end <= last.1 && ids.iter().all(|id| last.3.contains(id))
            };
            if !rejected && (rows[..index].contains(row) || !standing.iter().any(holds)) {
                return Err(format!("gave a wrong early row, {row:?}: {rows:?}"));
            }
        }
        if !rejected {
            let plain = |(start, end, _, ids)| Row::Window { key, start, end, revision: 0, ids };
            let expected = recompute::windows(&self.scenario, shape, key);
            return same(sorted(standing.into_iter().map(plain).collect()), sorted(expected));
        }

        self.note(match shape {
            Shape::Session(_) => Case::SessionRefused,
            Shape::Count(..) => Case::CountWindowRefused,
            _ => Case::PaneRefused,
        });
        let most = match shape {
            Shape::Sliding(length, slide) => (length / slide) as usize,
            Shape::Count(length, slide) => length / slide,
            _ => 1,
        };
        let all = sorted(standing.iter().flat_map(|row| &row.3).collect());
        let repeats = |ids: &Vec<u64>| ids.is_empty() || ids.windows(2).any(|pair| pair[0] == pair[1]);
        if standing.iter().any(|row| repeats(&row.3)) || all.chunk_by(|a, b| a == b).any(|it| it.len() > most)
        {
            return Err(format!("counted a tuple twice, or gave an empty window: {rows:?}"));
        }
        Ok(())
    }
}
