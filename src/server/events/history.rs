//! The latest events of one state.

use std::collections::VecDeque;

use hyper::body::Bytes;

use crate::{Error, Txid};

const MAX_BYTES: usize = 32 << 20;
/// What keeping an event costs beyond its text.
const OVERHEAD: usize = 96;

#[derive(Default)]
pub(super) struct History {
    /// Every change after this txid is kept, or yet to come. `None` until that is so of some txid.
    floor: Option<Txid>,
    events: VecDeque<(Txid, Bytes)>,
    bytes: usize,
    /// Why no more events come.
    pub ended: Option<Error>,
}

/// What a subscriber is to do next.
#[derive(Debug)]
pub(super) enum Step {
    Send(Txid, Bytes),
    TakeSnapshot,
    Wait,
}

impl History {
    pub fn start_over(&mut self, floor: Txid) {
        *self = Self { floor: Some(floor), ..Self::default() };
    }

    /// The newest event is kept whatever its size.
    pub fn push(&mut self, txid: Txid, event: Bytes) {
        if self.floor.is_none_or(|floor| txid <= floor) {
            return;
        }
        self.bytes += event.len() + OVERHEAD;
        while self.bytes > MAX_BYTES
            && let Some((txid, oldest)) = self.events.pop_front()
        {
            self.bytes -= oldest.len() + OVERHEAD;
            self.floor = Some(txid);
        }
        self.events.push_back((txid, event));
    }

    /// For a subscriber that has the state as of txid `after`, or nothing.
    pub fn step(&self, after: Option<Txid>) -> Result<Step, Error> {
        let step = match (self.floor, after) {
            (None, _) => Step::Wait,
            (Some(floor), Some(after)) if after >= floor => {
                match self.events.get(self.events.partition_point(|&(txid, _)| txid <= after)) {
                    Some((txid, event)) => return Ok(Step::Send(*txid, event.clone())),
                    None => Step::Wait,
                }
            }
            _ => Step::TakeSnapshot,
        };
        self.ended.clone().map_or(Ok(step), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::{Bytes, History, MAX_BYTES, Step};

    #[test]
    fn it_stays_small_and_a_subscriber_that_it_leaves_behind_takes_a_snapshot() {
        let mut history = History::default();
        history.start_over(4);
        let event = Bytes::from(vec![0; MAX_BYTES / 4]);
        [3, 6, 7].into_iter().for_each(|txid| history.push(txid, event.clone()));
        assert!(matches!(history.step(Some(3)), Ok(Step::TakeSnapshot)));
        assert!(matches!(history.step(Some(4)), Ok(Step::Send(6, _))));

        (8..=100).for_each(|txid| history.push(txid, event.clone()));
        assert_eq!(history.events.len(), 3);
        assert!(matches!(history.step(Some(96)), Ok(Step::TakeSnapshot)));
        assert!(matches!(history.step(Some(97)), Ok(Step::Send(98, _))));

        history.push(101, vec![0; MAX_BYTES + 1].into());
        assert!(matches!(history.step(Some(100)), Ok(Step::Send(101, _))));
        assert!(matches!(history.step(Some(101)), Ok(Step::Wait)));
    }
}
