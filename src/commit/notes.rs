//! Whether a state belongs to a batch log, by the notes of its lanes.

use super::state_map::StateMap;
use super::{Head, Note};
use crate::{Error, ErrorKind};

/// If the log lists the state, that must have so many `lanes`.
pub(super) fn check_notes(
    map: &StateMap,
    notes: &[Option<Note>],
    head: &Head,
    lanes: Option<u32>,
) -> Result<(), Error> {
    let existing = lanes.is_some();
    let committed = head.committed.txid;
    let refuse = |problem: String| {
        let remedy =
            "restore the log and the states from the same moment, or start afresh with all of them empty";
        Err(map.blame(Error::new(ErrorKind::Mismatch, format!("{problem}; {remedy}"))))
    };
    if let Some(note) = notes.iter().flatten().find(|note| note.log_id != head.id) {
        let txid = note.commit.txid;
        return refuse(format!(
            "it is at txid {txid} of another batch log, and this one is at txid {committed}"
        ));
    }
    if !existing && notes.is_empty() && map.sample()?.is_some() {
        return refuse("it holds keys that no batch log has written".to_owned());
    }
    for lane in 0..lanes.map_or(notes.len(), |lanes| lanes as usize) {
        let Some(note @ Note { commit, .. }) = notes.get(lane).and_then(Option::as_ref) else {
            return refuse(format!(
                "it has been lost or reset (txid 0), and the batch log is at txid {committed}"
            ));
        };
        if existing && *commit == head.committed && !map.is_whole(lane, note) {
            return refuse(format!(
                "it has only a part of txid {committed}, which the batch log has committed"
            ));
        }
        let prepared = head.prepared.as_ref().is_some_and(|prepared| prepared.txid == commit.txid);
        if !(*commit == head.committed || prepared || !existing && commit.txid <= committed) {
            return refuse(format!(
                "it is at txid {} (epoch {}), and the batch log is at txid {committed} (epoch {})",
                commit.txid, commit.epoch, head.committed.epoch
            ));
        }
    }
    Ok(())
}
