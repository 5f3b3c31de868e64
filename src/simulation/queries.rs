//! Asks at any point, and checks that each answer shows one whole committed batch that is recent enough.

use leister_dsl::__private::{AnyValue, unbox};

use super::faults::INJECTED;
use super::oracle::Values;
use super::process::Process;
use super::scenario::{KEYS, Pair, Query, Table};
use super::tally::Case;
use super::world::{World, world};
use crate::{Answer, Error, ErrorKind, Txid};

const PROMISE: &str = "whole batches";

impl World {
    pub(super) fn ask(&self, process: &Process) {
        let (query, new_request) = &process.queries[self.below(process.queries.len())];
        let query = *query;
        let keys: Vec<u8> = (0..KEYS).filter(|_| self.one_in(2)).collect();
        let id = process.id;
        let asked = keys.clone();
        let seen = process.seen.get().max(process.executor.run.committed.get());
        let (function, request) = new_request(keys);
        self.trace(format_args!("run {id} is asked {query:?}"));
        process.unanswered.update(|count| count + 1);
        process.executor.query(function, request.argument, move |answer| {
            let answer = answer
                .and_then(|Answer { value, txid }| Ok(Answer { value: (request.finish)(value)?, txid }));
            let world = world();
            let process = world.process(id);
            process.unanswered.update(|count| count - 1);
            if !process.dead.get() {
                world.require(PROMISE, world.check_answer(&process, query, &asked, seen, answer));
            }
        });
    }

    fn check_answer(
        &self,
        process: &Process,
        query: Query,
        keys: &[u8],
        seen: Txid,
        answer: Result<Answer<AnyValue>, Error>,
    ) -> Result<(), String> {
        let disk = self.disk.borrow();
        let Answer { value, txid } = match answer {
            Ok(answer) => answer,
            Err(error) if error.kind() == ErrorKind::Fenced && disk.owner != process.id => return Ok(()),
            Err(error) if error.to_string().contains(INJECTED) => return Ok(()),
            Err(error) => return Err(format!("{query:?} failed: {error:?}")),
        };
        if txid < seen {
            return Err(format!("{query:?} read batch {txid}, after {seen} had been seen"));
        }
        process.saw(txid);
        self.note(match query {
            Query::Pair(Table::Own) => Case::AnswerFromOwnState,
            _ if process.writing.get() => Case::AnswerDuringCommit,
            _ if txid < disk.oracle.committed() => Case::AnswerBehindTheLog,
            _ => Case::Answer,
        });

        let check = |table, entry| disk.oracle.check(&self.scenario, txid, table, entry).map(drop);
        match query {
            Query::Scan(table) => {
                let mut values = Values::default();
                for (key, value) in unbox::<Vec<(u8, u64)>>(value) {
                    if values[usize::from(key)].replace(value).is_some() {
                        return Err(format!("{query:?} gave key {key} twice"));
                    }
                }
                (0..).zip(values).try_for_each(|entry| check(table, entry))
            }
            Query::Pair(table) => {
                let mut rows: Vec<Pair> = unbox(value);
                rows.sort_unstable();
                if !rows.iter().map(|((key, _), _)| key).eq(keys) {
                    return Err(format!("{query:?} gave {rows:?} for {keys:?}"));
                }
                rows.into_iter().try_for_each(|(trail, other)| {
                    check(Table::Trails, trail).and(check(table, (trail.0, other)))
                })
            }
        }
    }
}
