//! Counts what happened, so that a simulation that has stopped reaching a case fails.

use std::collections::BTreeMap;
use std::fmt;

use super::faults::{Fault, Site};

/// Defines [`Case`], with a list of those that need no checkpoints and one of those that do.
macro_rules! cases {
    ($($case:ident,)* ; $($with_checkpoints:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum Case {
            Struck(Fault, Site),
            $($case,)*
            $($with_checkpoints,)*
        }

        const CASES: &[Case] = &[$(Case::$case,)*];
        const WITH_CHECKPOINTS: &[Case] = &[$(Case::$with_checkpoints,)*];
    };
}

cases! {
    Schedule,
    Commit,
    GroupCommit,
    SplitWrite,
    Removal,
    Reload,
    OverCount,
    ExactRepeat,
    ReplayWithOtherContents,
    ReplayOverWrittenKeys,
    FunctionFailed,
    FunctionPanicked,
    SpoutFailed,
    ReadFailed,
    GaveUp,
    Killed,
    StoppedCleanly,
    Paused,
    Rescaled,
    RivalDuringCommit,
    RivalDuringRecovery,
    OldRunFenced,
    LateWriteLanded,
    LateWriteRefused,
    Answer,
    AnswerDuringCommit,
    AnswerBehindTheLog,
    AnswerFromOwnState,
    PublishedInRecovery,
    LogReset,
    LogRestored,
    StateReset,
    StateRestored,
    SlowCommits,
    WindowCorrected,
    PaneRefused,
    SessionRefused,
    CountWindowRefused,
    TimerRefused,
    TimerCorrected,
    Expired,
    EarlyResult,
    LateTuple,
    SessionsOverlap,
    PatternMatched,
    IdForgotten,
    ExpiredInEventTime,
    ;
    SeveralProcesses,
    DiskLost,
    CacheFoundAgain,
    CacheWriteFailed,
    ReplyLost,
    PutRepeated,
    ListingOvertaken,
    DataCollected,
    DeletedEntryMadeAgain,
    WriterFrozenPastCollection,
    TakerFrozenPastCollection,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Tally {
    counts: BTreeMap<Case, u64>,
    pub steps: u64,
}

impl Tally {
    pub(super) fn note(&mut self, case: Case) {
        *self.counts.entry(case).or_default() += 1;
    }

    pub(super) fn absorb(&mut self, other: &Tally) {
        self.steps += other.steps;
        other.counts.iter().for_each(|(case, count)| *self.counts.entry(*case).or_default() += count);
    }

    pub(super) fn missing(&self, checkpoints: bool) -> Vec<String> {
        let strikes = Site::ALL
            .into_iter()
            .flat_map(|site| site.faults().iter().map(move |&it| Case::Struck(it, site)));
        let all = if checkpoints {
            WITH_CHECKPOINTS.to_vec()
        } else {
            CASES.iter().copied().chain(strikes).collect()
        };
        all.into_iter()
            .filter(|case| !self.counts.contains_key(case))
            .map(|case| format!("{case:?}"))
            .collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.counts.iter().try_for_each(|(case, count)| writeln!(f, "{count:>10} {case:?}"))?;
        write!(f, "{:>10} steps", self.steps)
    }
}
