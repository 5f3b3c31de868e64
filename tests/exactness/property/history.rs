//! What the order of the writes must be.

use std::collections::{HashMap, HashSet};

use leister::Txid;

use crate::support::{Applied, Path, Step};

/// Checks commit order and fencing, and returns the last committed txid.
pub fn check(history: &[Applied], path: Path, states: usize) -> Txid {
    let mut committed = 0;
    let mut prepared = None;
    let mut applied = HashSet::new();
    let mut fences = HashMap::new();
    for Applied { step, map, epoch, .. } in history {
        if *step == Step::Fence {
            assert!(fences.insert(map, epoch) < Some(epoch), "a fence only rises");
        }
        assert_eq!(fences.get(map), Some(&epoch), "{step:?} took effect under another attempt's fence");
        match *step {
            Step::Prepare(txid) => {
                assert_eq!(txid, committed + 1, "only the next batch is prepared");
                prepared = Some(txid);
            }
            Step::Apply(txid) | Step::ApplyMore(txid) => {
                assert_eq!((txid, Some(txid)), (committed + 1, prepared), "a state is written out of turn");
                applied.insert((map, txid, epoch));
            }
            Step::Commit(txid) => {
                if path == Path::General {
                    assert_eq!(txid, committed + 1, "txids have no gaps");
                    let ready = applied.iter().filter(|write| (write.1, write.2) == (txid, epoch)).count();
                    assert_eq!(ready, states, "batch {txid} commits before every state has it");
                }
                committed = txid;
            }
            _ => {}
        }
    }
    committed
}
