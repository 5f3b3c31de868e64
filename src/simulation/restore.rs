//! Resets the log or a state, or restores it from an older backup, and checks that the next start is refused.

use super::disk::{MapId, Maps};
use super::scenario::Table;
use super::tally::Case;
use super::world::World;
use crate::executor::Move;
use crate::{ErrorKind, Txid};

const PROMISE: &str = "no silent mismatch";

#[derive(Default)]
pub(super) struct Backup {
    maps: Maps,
    committed: Txid,
    prepared: bool,
}

impl World {
    /// Copies every map, unless some commit is under way.
    pub(super) fn back_up(&self) {
        if self.late_writes.borrow().is_empty() {
            let disk = self.disk.borrow();
            let maps = disk.maps.clone();
            let committed = disk.oracle.committed();
            self.backup.replace(Backup { maps, committed, prepared: disk.prepared.is_some() });
        }
    }

    /// Kills every run, tries a start on maps that do not belong together, and then puts things right.
    pub(super) fn restore_wrongly(&self) {
        let reset = self.one_in(4);
        let mut backup = if reset { Backup::default() } else { self.backup.take() };
        let id = match self.scenario.states[self.below(self.scenario.states.len())].table {
            table if table != Table::Own && self.one_in(2) => MapId::State(table),
            _ => MapId::Log,
        };
        // A log that has prepared the last commit is just what a crash would leave.
        let unseen = u64::from(id == MapId::Log && backup.prepared);
        if self.disk.borrow().oracle.committed() <= backup.committed + unseen {
            self.backup.replace(backup);
            return;
        }
        self.note(match (id, *backup.maps.get(id) == Default::default()) {
            (MapId::Log, true) => Case::LogReset,
            (MapId::Log, false) => Case::LogRestored,
            (_, true) => Case::StateReset,
            (_, false) => Case::StateRestored,
        });
        self.processes.borrow().iter().for_each(|process| process.dead.set(true));
        self.late_writes.take();

        let mut swap = || std::mem::swap(self.disk.borrow_mut().maps.get(id), backup.maps.get(id));
        swap();
        let before = self.disk.borrow().maps.states.clone();
        let process = self.launch();
        let outcome = self.undisturbed(|| process.executor.make(Move::Recover));
        if !matches!(&outcome, Some(Err(error)) if error.kind() == ErrorKind::Mismatch) {
            // This says more than whatever the start went on to break.
            self.verdict.take();
            self.broken(PROMISE, format!("a start on an old {id:?} gave {outcome:?}"));
        } else if self.disk.borrow().maps.states != before {
            self.broken(PROMISE, format!("a state was written before the old {id:?} was refused"));
        }
        process.dead.set(true);
        swap();
    }
}
