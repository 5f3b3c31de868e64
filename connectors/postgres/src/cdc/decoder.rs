//! Turns the changes that the server sends into edits with whole rows.

use std::collections::HashMap;
use std::sync::Arc;

use leister_core::{ErrorKind, RowChange};
use leister_database::cells;

use super::event::{Edit, Shape};
use super::key;
use super::pgoutput::{Attribute, Cell, Old};
use super::position::{Copied, Position};
use super::source::Source;
use crate::catalog;
use crate::client::Failure;

pub(super) struct Decoder<'a> {
    /// The tables of which any rows have been copied, by oid.
    tables: HashMap<u32, Relation<'a>>,
}

struct Relation<'a> {
    source: &'a Source,
    copied: Copied,
    shape: Arc<Shape>,
    /// Where the primary key's cells are in what the server sends.
    key: Vec<usize>,
}

impl<'a> Decoder<'a> {
    pub fn new(sources: &'a [Source], position: &Position) -> Self {
        let relation = |source: &'a Source| {
            let (copied, key) = (position.copied(&source.name).clone(), source.described.table.key.clone());
            (source.described.oid, Relation { source, copied, shape: source.present_shape().into(), key })
        };
        let tables = sources.iter().map(relation).filter(|(_, relation)| relation.copied != Copied::Nothing);
        Self { tables: tables.collect() }
    }

    /// Takes the columns that a table's next changes have.
    pub fn describe(&mut self, oid: u32, attributes: Vec<Attribute>) -> Result<(), Failure> {
        let Some(relation) = self.tables.get_mut(&oid) else { return Ok(()) };
        let described = &relation.source.described;
        let place = |name: &String| {
            let place =
                attributes.iter().position(|attribute| attribute.name == *name && attribute.is_identity);
            place.ok_or_else(|| lost(relation.source, &format!("its key column `{name}`")))
        };
        relation.key = described.table.key_names().iter().map(place).collect::<Result<_, _>>()?;
        // The catalog knows more of a type than its number tells, such as what a domain is based on.
        let column = |Attribute { name, type_oid, .. }| {
            let mut known = described.table.columns.iter().zip(&described.details);
            let same = known.find(|(column, details)| column.name == name && details.type_oid == type_oid);
            same.map_or_else(|| catalog::column(name.clone(), type_oid), |(column, _)| column.clone())
        };
        let columns: Vec<_> = attributes.into_iter().map(column).collect();
        relation.shape = relation.source.shape(&columns, &relation.key).into();
        Ok(())
    }

    pub fn truncate(&self, oid: u32, add: &mut impl FnMut(Edit)) {
        if let Some(relation) = self.tables.get(&oid) {
            add(Edit { shape: relation.shape.clone(), change: RowChange::Truncate });
        }
    }

    pub fn change<'c>(
        &self,
        oid: u32,
        is_insert: bool,
        old: Option<Old<'c>>,
        mut new: Option<Vec<Cell<'c>>>,
        add: &mut impl FnMut(Edit),
    ) -> Result<(), Failure> {
        let Some(relation) = self.tables.get(&oid) else { return Ok(()) };
        for (cell, before) in new.iter_mut().flatten().zip(old.iter().flat_map(|old| &old.cells)) {
            if let (Cell::Unchanged, Cell::Text(_)) = (*cell, before) {
                *cell = *before;
            }
        }
        let new_key = new.as_deref().map(|cells| relation.key(cells)).transpose()?;
        let old_key = old.as_ref().map(|old| relation.key(&old.cells)).transpose()?;
        let whole = old.as_ref().filter(|old| old.is_whole && relation.source.trusts_old_rows);
        let mut old_row = whole.and_then(|old| relation.row(&old.cells).ok());
        let mut add = |change| add(Edit { shape: relation.shape.clone(), change });

        // The server sends no old key that stays the same, unless it sends the whole row.
        let leaves = old_key.filter(|key| Some(key) != new_key.as_ref());
        if let Some(key) = leaves.as_ref().filter(|key| relation.has_copied(key)) {
            add(RowChange::Delete { key: key::to_text(key), old: old_row.take() });
        }
        if let Some((key, cells)) = new_key.zip(new).filter(|(key, _)| relation.has_copied(key)) {
            let (key, row) = (key::to_text(&key), relation.row(&cells)?);
            let is_new = is_insert || leaves.is_some();
            add(if is_new {
                RowChange::Insert { key, row }
            } else {
                RowChange::Update { key, old: old_row, row }
            });
        }
        Ok(())
    }
}

impl Relation<'_> {
    fn key<'c>(&self, cells: &[Cell<'c>]) -> Result<Vec<&'c [u8]>, Failure> {
        let text = |&place: &usize| match cells.get(place) {
            Some(&Cell::Text(text)) => Ok(text),
            _ => Err(lost(self.source, "its key")),
        };
        self.key.iter().map(text).collect()
    }

    /// The cells that are kept.
    fn row(&self, sent: &[Cell<'_>]) -> Result<Vec<u8>, Failure> {
        let fields = &self.shape.layout.fields;
        let length = |index| if let Some(Cell::Text(text)) = sent.get(index) { 4 + text.len() } else { 4 };
        let mut row = Vec::with_capacity(fields.iter().map(|field| length(field.index)).sum());
        for field in fields {
            match sent.get(field.index) {
                Some(Cell::Text(text)) => cells::push(&mut row, Some(text)),
                Some(Cell::Null) => cells::push(&mut row, None),
                _ => return Err(lost(self.source, &format!("its large, unchanged `{}`", field.column.name))),
            }
        }
        Ok(row)
    }

    fn has_copied(&self, key: &[&[u8]]) -> bool {
        match &self.copied {
            Copied::Through(last) => key::is_through(&self.source.described, key, last),
            copied => *copied == Copied::All,
        }
    }
}

fn lost(source: &Source, what: &str) -> Failure {
    let table = &source.described.table.name;
    let message = format!(
        "a change of {table} was logged without {what}; run `ALTER TABLE {table} REPLICA IDENTITY FULL`, and start \
         the job afresh with empty states"
    );
    Failure::new(ErrorKind::Input, message)
}
