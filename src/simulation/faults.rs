//! What can go wrong with a durable write, a read or a function.

use std::collections::VecDeque;

use super::disk::Disk;
use super::process::ProcessId;
use super::tally::Case;
use super::world::World;
use crate::{Error, ErrorKind};

/// Every injected error says this, and any other error but a fence's is a bug.
pub(super) const INJECTED: &str = "a simulated fault";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    CrashBefore,
    CrashAfter,
    Refused,
    AppliedButFailed,
    /// It is reported as failed, and arrives at any later time.
    Late,
    /// The run freezes, and makes this write and the rest of its commit one by one at any later times.
    Frozen,
}

/// What a durable write is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Site {
    LogFence,
    StateFence,
    LogInRecovery,
    StateInRecovery,
    Undo,
    SinkRecovery,
    OwnRecovery,
    OwnCommit,
    Log,
    State,
    Transaction,
    SinkStage,
    SinkPublish,
}

impl Site {
    pub(super) const ALL: [Self; 13] = {
        use Site::*;
        [
            LogFence,
            StateFence,
            LogInRecovery,
            StateInRecovery,
            Undo,
            SinkRecovery,
            OwnRecovery,
            OwnCommit,
            Log,
            State,
            Transaction,
            SinkStage,
            SinkPublish,
        ]
    };

    /// Only a commit can be frozen, since only it reads nothing between its writes.
    pub(super) fn faults(self) -> &'static [Fault] {
        use Fault::*;
        let all = &[CrashBefore, CrashAfter, Refused, AppliedButFailed, Late, Frozen];
        if self >= Self::Log { all } else { &all[..5] }
    }

    /// One write in this many is struck. Rare writes are struck more often.
    fn odds(self) -> u32 {
        match self {
            Self::Undo | Self::Transaction => 4,
            Self::LogFence | Self::StateFence | Self::LogInRecovery | Self::StateInRecovery => 30,
            _ => 12,
        }
    }
}

type Change = Box<dyn FnOnce(&mut Disk, &World) -> Result<(), Error>>;

/// Writes that are still on their way. Each is made only if the one before it succeeded.
pub(super) type LateWrites = VecDeque<Change>;

pub(super) fn injected() -> Error {
    Error::new(ErrorKind::Unavailable, INJECTED)
}

impl World {
    /// Whether a fault strikes, at odds of one in so many, while any are left.
    pub(super) fn strikes(&self, odds: u32) -> bool {
        let strikes = self.faults_left.get() > 0 && self.one_in(odds);
        self.faults_left.update(|left| left - u32::from(strikes));
        strikes
    }

    /// Fails now and then.
    pub(super) fn hazard(&self, odds: u32, case: Case) -> anyhow::Result<()> {
        if self.strikes(odds) {
            self.note(case);
            anyhow::bail!(INJECTED);
        }
        Ok(())
    }

    /// Makes a durable write, with other moves before and after it.
    pub(super) fn durably(
        &self,
        by: ProcessId,
        site: Site,
        change: impl FnOnce(&mut Disk, &World) -> Result<(), Error> + 'static,
    ) -> anyhow::Result<()> {
        let process = self.process(by);
        if process.frozen.borrow().is_some() {
            process.frozen.borrow_mut().get_or_insert_default().push_back(Box::new(change));
            return Ok(());
        }
        // The engine holds a lock around the user's own state, which another move would wait for.
        let interleave = || {
            if !matches!(site, Site::OwnRecovery | Site::OwnCommit) {
                self.interleave(&process);
            }
        };
        interleave();
        if process.dead.get() {
            return Err(injected().into());
        }

        let fault = self.strikes(site.odds()).then(|| site.faults()[self.below(site.faults().len())]);
        self.trace(format_args!("run {by} writes {site:?}, fault {fault:?}"));
        let Some(fault) = fault else {
            change(&mut self.disk.borrow_mut(), self)?;
            interleave();
            return if process.dead.get() { Err(injected().into()) } else { Ok(()) };
        };
        self.note(Case::Struck(fault, site));
        process.dead.set(matches!(fault, Fault::CrashBefore | Fault::CrashAfter | Fault::Frozen));
        match fault {
            Fault::CrashBefore | Fault::Refused => {}
            Fault::CrashAfter | Fault::AppliedButFailed => drop(change(&mut self.disk.borrow_mut(), self)),
            Fault::Late => self.late_writes.borrow_mut().push([Box::new(change) as Change].into()),
            Fault::Frozen => {
                process.frozen.replace(Some([Box::new(change) as Change].into()));
                return Ok(());
            }
        }
        Err(injected().into())
    }

    /// Reads the disk, with other moves before and after.
    pub(super) fn read<T>(&self, by: ProcessId, read: impl FnOnce(&mut Disk) -> T) -> anyhow::Result<T> {
        let process = self.process(by);
        self.interleave(&process);
        self.hazard(150, Case::ReadFailed)?;
        let found = read(&mut self.disk.borrow_mut());
        self.interleave(&process);
        if process.dead.get() { Err(injected().into()) } else { Ok(found) }
    }

    /// Lets one late write arrive. Returns whether there was one.
    pub(super) fn deliver_straggler(&self) -> bool {
        let count = self.late_writes.borrow().len();
        if count == 0 {
            return self.deliver_late_object();
        }
        let mut writes = self.late_writes.borrow_mut().swap_remove(self.below(count));
        let landed =
            writes.pop_front().is_some_and(|change| change(&mut self.disk.borrow_mut(), self).is_ok());
        self.note(if landed { Case::LateWriteLanded } else { Case::LateWriteRefused });
        if landed && !writes.is_empty() {
            self.late_writes.borrow_mut().push(writes);
        }
        true
    }
}
