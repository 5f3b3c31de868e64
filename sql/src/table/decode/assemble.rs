//! Puts the cells of a record in their order. Fields that come in that order are never moved.

use std::ops::Range;

use super::plan::{Fields, Kind, Syntax};
use crate::row::{Cell, Cells, Raw};
use crate::table::partitions::value_in_path;

#[derive(Default)]
pub(super) struct Scratch {
    /// For each field of each record that is open.
    pub found: Vec<Found>,
    /// For the cells of nested values, whose length comes before them.
    pub spare: Vec<Vec<u8>>,
}

#[derive(Clone, Default)]
pub(super) struct Found {
    /// Where its cell is. It is empty if the field has not come.
    pub cell: Range<usize>,
    pub is_exact: bool,
}

pub(super) struct Target<'a> {
    pub out: &'a mut Vec<u8>,
    pub scratch: &'a mut Scratch,
    pub syntax: Syntax,
    pub null_literal: Option<&'a str>,
}

impl Target<'_> {
    #[inline]
    pub(super) fn again(&mut self) -> Target<'_> {
        Target { out: self.out, scratch: self.scratch, syntax: self.syntax, null_literal: self.null_literal }
    }

    /// Writes a list or struct of the cells that `fill` writes.
    #[inline]
    pub(super) fn nest<E>(
        self,
        cell: fn(Cells<'_>) -> Cell<'_>,
        fill: impl FnOnce(Target<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut inner = self.scratch.spare.pop().unwrap_or_default();
        inner.clear();
        fill(Target { out: &mut inner, scratch: self.scratch, syntax: self.syntax, null_literal: None })?;
        cell(Cells(&inner)).write(self.out);
        self.scratch.spare.push(inner);
        Ok(())
    }
}

pub(super) fn list(cells: Cells<'_>) -> Cell<'_> {
    Cell::List(cells)
}

pub(super) fn row(cells: Cells<'_>) -> Cell<'_> {
    Cell::Struct(cells)
}

/// Writes a cell for each field.
pub(super) struct Record<'a> {
    pub fields: &'a Fields,
    pub to: Target<'a>,
    /// Of a whole record. Empty for a nested one, and for a format that only asks what is wanted.
    pub source: &'a str,
}

/// How far a record has been read.
pub(super) struct Progress {
    /// Of its cells, and of its entries in [`Scratch::found`].
    start: usize,
    pub base: usize,
    /// So many fields have a cell, at their own places unless `is_shuffled`.
    pub written: usize,
    is_shuffled: bool,
}

impl Record<'_> {
    #[inline]
    pub(super) fn begin(&mut self) -> Progress {
        let base = self.to.scratch.found.len();
        self.to.scratch.found.resize(base + self.fields.all.len(), Found::default());
        Progress { start: self.to.out.len(), base, written: 0, is_shuffled: false }
    }

    /// `read` writes the field's cell, or nothing for NULL.
    #[inline]
    pub(super) fn field<E>(
        &mut self,
        progress: &mut Progress,
        (at, is_exact): (usize, bool),
        read: impl FnOnce(Target<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        progress.is_shuffled |= at < progress.written;
        (progress.written..at).for_each(|_| Cell::Null.write(self.to.out));
        progress.written = progress.written.max(at + 1);
        let start = self.to.out.len();
        read(self.to.again())?;
        if self.to.out.len() == start {
            Cell::Null.write(self.to.out);
        }
        self.to.scratch.found[progress.base + at] = Found { cell: start..self.to.out.len(), is_exact };
        Ok(())
    }

    #[inline]
    pub(super) fn end(mut self, mut progress: Progress) -> Result<(), String> {
        let fields = self.fields;
        if fields.names.len() < fields.all.len() && !self.source.is_empty() {
            self.read_path(&mut progress)?;
        }
        let Target { out, scratch, .. } = self.to;
        let found = &scratch.found[progress.base..];
        for &at in &fields.checked {
            let (field, cell) = (&fields.all[at], found[at].cell.clone());
            if cell.is_empty() && field.is_required {
                let help = "correct its name, or set 'missing-columns' = 'null'";
                return Err(format!("the input has no column `{}`; {help}", field.name));
            }
            if field.not_null && (cell.is_empty() || out[cell] == *Raw::NULL.bytes()) {
                return Err(format!("`{}` has no value, and cannot be NULL", field.name));
            }
        }
        if progress.is_shuffled {
            let end = out.len();
            for Found { cell, .. } in found {
                if cell.is_empty() { Cell::Null.write(out) } else { out.extend_from_within(cell.clone()) }
            }
            out.drain(progress.start..end);
        } else {
            (progress.written..fields.all.len()).for_each(|_| Cell::Null.write(out));
        }
        scratch.found.truncate(progress.base);
        Ok(())
    }

    fn read_path(&mut self, progress: &mut Progress) -> Result<(), String> {
        let (fields, source) = (self.fields, self.source);
        for (at, field) in fields.all.iter().enumerate().filter(|(_, field)| field.in_path) {
            if let Some(Kind::Scalar(scalar)) = &field.kind {
                let value = value_in_path(source, &field.name)?;
                self.field(progress, (at, true), |to| {
                    value.map_or(Ok(()), |text| scalar.text(&text, to.out))
                })
                .map_err(|cause| format!("the folder of `{}`: {cause}", field.name))?;
            }
        }
        Ok(())
    }
}
