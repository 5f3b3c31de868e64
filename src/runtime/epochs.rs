//! Which of a process's batches have committed, if the cluster has gone on without it.
//!
//! A spout that holds its tuples until they commit learns of that by txid. But a txid that this process had given to a
//! batch may since have gone to another, which did not have its tuples. So the first commit of each attempt records
//! the commit that it follows, and a process that comes back looks up where its own last attempt ended.

use serde::{Deserialize, Serialize};

use crate::sink::CommitId;
use crate::spout::Positions;
use crate::{Error, Txid};

/// The name among the log's saved values.
const SAVED_AS: &str = ".epochs";
const KEPT: usize = 256;

/// No attempt from the epoch of `last`, and before `epoch`, has committed anything after `last`.
#[derive(Serialize, Deserialize)]
struct Succession {
    last: CommitId,
    epoch: u64,
}

/// Notes that the attempt of `epoch` follows the commit `last`.
pub(super) fn note(saved: &mut Positions, last: CommitId, epoch: u64) -> Result<(), Error> {
    let mut successions = read(saved)?;
    successions.drain(..(successions.len() + 1).saturating_sub(KEPT));
    successions.push(Succession { last, epoch });
    Ok(saved.set(SAVED_AS, &successions)?)
}

/// What [`note`] has set, for the attempt's first commit to save.
pub(super) fn own_record(saved: &Positions) -> Positions {
    let mut record = Positions::new();
    let json = saved.iter().find(|(name, _)| *name == SAVED_AS).and_then(|(_, json)| json);
    record.set_json(SAVED_AS, json.map(str::to_owned));
    record
}

/// The last txid that had committed when the attempt of `epoch` was over, if that is still known.
pub(super) fn end_of(saved: &Positions, epoch: u64) -> Result<Option<Txid>, Error> {
    let covers = |succession: &Succession| (succession.last.epoch..succession.epoch).contains(&epoch);
    Ok(read(saved)?.into_iter().find(covers).map(|succession| succession.last.txid))
}

fn read(saved: &Positions) -> Result<Vec<Succession>, Error> {
    Ok(saved.get(SAVED_AS)?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attempt_ends_where_the_next_that_committed_began() {
        let mut saved = Positions::new();
        note(&mut saved, CommitId::default(), 1).unwrap();
        note(&mut saved, CommitId::new(10, 1), 4).unwrap();
        // Epochs 5 and 6 were of a run that keeps no record.
        note(&mut saved, CommitId::new(30, 6), 7).unwrap();
        let ends = [1, 2, 3, 4, 5, 6].map(|epoch| end_of(&saved, epoch).unwrap());
        assert_eq!(ends, [Some(10), Some(10), Some(10), None, None, Some(30)]);

        for epoch in 8..8 + KEPT as u64 {
            note(&mut saved, CommitId::new(10 * epoch, epoch - 1), epoch).unwrap();
        }
        assert_eq!([6, 7].map(|epoch| end_of(&saved, epoch).unwrap()), [None, Some(80)]);
    }
}
