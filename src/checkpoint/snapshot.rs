//! Copying the records of a map into objects.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};

use super::layout::Routing;
use super::names::DataName;
use super::piece::Piece;
use crate::objects::Objects;
use crate::store::{BackingMap, Changes, Record, Scan};
use crate::{Error, ErrorKind};

pub(super) struct Copier<'a> {
    pub objects: &'a dyn Objects,
    /// Of the last object made.
    pub name: DataName,
    /// About how large an object gets.
    pub part: u64,
    pub cancelled: &'a AtomicBool,
}

/// Takes a key and its record.
pub(crate) type Put<'a> = dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<()> + 'a;

/// Gives every record of a map.
pub(crate) fn each_record(map: &dyn BackingMap, put: &mut Put<'_>) -> anyhow::Result<()> {
    map.scan(&Scan::all(), &mut |key, record| put(key, record).map(ControlFlow::Continue))
}

impl Copier<'_> {
    pub(super) fn copy(
        &mut self,
        routing: &Routing,
        source: impl FnOnce(&mut Put<'_>) -> anyhow::Result<()>,
    ) -> Result<Vec<Piece>, Error> {
        let mut pieces = Vec::new();
        let mut part = Changes::new();
        source(&mut |key, record| {
            if self.cancelled.load(Ordering::Relaxed) {
                return Err(Error::new(ErrorKind::Stopped, "the snapshot is not wanted any more").into());
            }
            part.push(key, Some(record.with_previous(None)));
            if part.as_bytes().len() as u64 >= self.part {
                pieces.extend(self.upload(routing, std::mem::take(&mut part))?);
            }
            Ok(())
        })?;
        pieces.extend(self.upload(routing, part)?);
        Ok(pieces)
    }

    fn upload(&mut self, routing: &Routing, part: Changes) -> Result<Option<Piece>, Error> {
        let mut bytes = Vec::new();
        let Some(piece) = Piece::write(self.name.advance(), &mut bytes, routing, &[part])? else {
            return Ok(None);
        };
        self.objects.put(&piece.object.to_string(), bytes)?;
        Ok(Some(piece))
    }
}
