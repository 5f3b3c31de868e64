//! Finding the last whole commit. It reads the header, the records back to a checkpoint, and that commit's pieces.

use super::directory::Directory;
use super::record::{Link, Record};
use super::slot::Slot;
use super::space::Space;
use crate::store::embedded::error::{Result, cut_short, damaged, lost_commit};
use crate::store::embedded::header::{FORMAT, Header, acknowledge};
use crate::store::embedded::volume::Volume;
use crate::{Error, ErrorKind};

pub struct Recovered {
    pub slot: Slot,
    pub root: Vec<u8>,
    pub directory: Directory,
    /// The records, from the checkpoint on.
    pub chain: Vec<Link>,
    pub space: Space,
}

pub fn recover(volume: &Volume, writable: bool) -> Result<Recovered> {
    let Header { format, acknowledged } = Header::read(volume)?;
    if format != FORMAT {
        let message = format!(
            "the data is in format {format}, and this version reads format {FORMAT}; use a newer Leister"
        );
        return Err(Error::new(ErrorKind::Config, message));
    }
    let (slot, writes) = last_whole_commit(volume, acknowledged)?;
    let recovered = replay(volume, slot)?;
    if writable {
        if slot.commit > acknowledged {
            // Its sync may have failed. Linux then still serves the pages, but never writes them out.
            for link in writes {
                volume.write(link.offset, &link.read(volume, slot.file_length)?)?;
            }
            slot.write(volume)?;
            volume.sync()?;
        }
        // Otherwise the next commit, if it is torn too, could supply what a torn one lacks.
        slot.erase_other(volume)?;
        volume.sync()?;
        acknowledge(volume, slot.commit)?;
    }
    Ok(recovered)
}

fn last_whole_commit(volume: &Volume, acknowledged: u64) -> Result<(Slot, Vec<Link>)> {
    for slot in Slot::read_all(volume)?.into_iter().filter(|slot| slot.commit >= acknowledged) {
        match checked_writes(volume, slot) {
            Err(error) if error.kind() == ErrorKind::Corrupt && slot.commit > acknowledged => {}
            writes => return Ok((slot, writes?)),
        }
    }
    Err(lost_commit(acknowledged))
}

fn checked_writes(volume: &Volume, slot: Slot) -> Result<Vec<Link>> {
    if volume.len()? < slot.file_length {
        return Err(cut_short());
    }
    let writes = Record::decode(&slot.record.read(volume, slot.file_length)?)?.0.writes(slot.record);
    writes.iter().try_for_each(|link| link.read(volume, slot.file_length).map(drop))?;
    Ok(writes)
}

fn replay(volume: &Volume, slot: Slot) -> Result<Recovered> {
    let mut records = Vec::new();
    let mut root = None;
    let mut next = Some(slot.record);
    while let Some(link) = next {
        let bytes = link.read(volume, slot.file_length)?;
        let (record, its_root) = Record::decode(&bytes)?;
        root.get_or_insert_with(|| its_root.to_vec());
        next = record.previous;
        records.push((link, record));
    }

    let mut directory = Directory::default();
    let mut chain = Vec::new();
    for (link, record) in records.into_iter().rev() {
        record.removed.iter().for_each(|address| drop(directory.live.remove(address)));
        directory.live.extend(record.into_pieces(link));
        chain.push(link);
    }
    let pieces = directory.live.values();
    let used = pieces.clone().map(|piece| piece.span()).chain(chain.iter().map(Link::span));
    let space = Space::around(used.collect())
        .filter(|space| space.end <= slot.file_length && pieces.clone().all(|piece| piece.ends.is_sorted()))
        .ok_or_else(|| damaged("its directory makes no sense"))?;
    Ok(Recovered { slot, root: root.unwrap_or_default(), directory, chain, space })
}
