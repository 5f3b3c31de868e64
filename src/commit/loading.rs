//! Holds the other spouts back until those of the tables that load first have caught up.

use leister_dsl::__private::{AnyCut, Plan, SpoutId};

use crate::spout::Next;

pub(super) struct Loading {
    /// By spout, whether it feeds such a table.
    first: Vec<bool>,
    /// Those that have yet to catch up in this attempt.
    behind: Vec<bool>,
    /// Some were behind when this batch began.
    holds: bool,
}

impl Loading {
    pub fn new(plan: &Plan) -> Self {
        let above: Vec<_> =
            plan.loaded_first.iter().flat_map(|&state| plan.ancestors(plan.states[state].node)).collect();
        let first: Vec<_> = plan.spouts.iter().map(|spout| above.contains(&spout.node)).collect();
        Self { behind: first.clone(), first, holds: false }
    }

    pub fn reset(&mut self) {
        self.behind.clone_from(&self.first);
    }

    /// A batch reads a table as of the batch before, so the one with its last rows holds the others back too.
    pub fn begin_batch(&mut self, in_any_process: bool) {
        self.holds = in_any_process || self.is_behind();
    }

    pub fn is_behind(&self) -> bool {
        self.behind.contains(&true)
    }

    pub fn holds_back(&self, spout: SpoutId) -> bool {
        self.holds && !self.first[spout]
    }

    /// Whether the spouts that this batch has held back should be asked again at once.
    pub fn has_just_ended(&self) -> bool {
        self.holds && !self.is_behind()
    }

    pub fn release(&mut self) {
        self.holds = false;
    }

    pub fn note(&mut self, spout: SpoutId, part: &AnyCut) {
        self.behind[spout] &= part.next != Next::Done && (part.next == Next::Now || part.backlog > Some(0));
    }
}
