//! What the batch log holds about a job, as JSON. It is part of the stored format.

use std::collections::{BTreeMap, BTreeSet};

use leister::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Description {
    sql: u32,
    /// The highest `since` that any output has had.
    pub(super) edits: u32,
    pub(super) outputs: BTreeMap<String, Output>,
    /// The states that belong to a table, and come and go with its spout, each with the table's columns.
    pub(super) tables: BTreeMap<String, String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Output {
    /// That of its last `ALTER`.
    pub version: u32,
    /// The version in its states' names.
    pub rebuilt: u32,
    pub reading: u32,
    pub since: u32,
    /// It is behind a bare `SELECT`, and needs no declarations.
    pub unnamed: bool,
    pub reads: BTreeSet<String>,
    pub states: BTreeMap<String, Shape>,
    /// How many statements it is made of.
    pub statements: usize,
    /// For a sink that takes rows back whole, the way to it from the last states.
    pub retracts: Option<String>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Shape {
    /// All that its bytes depend on.
    pub layout: String,
    /// For each input, the way from the tables or the states before, and whether that only appends.
    pub inputs: Vec<(String, bool)>,
}

impl Description {
    pub(super) fn new(edits: u32) -> Self {
        Self { sql: FORMAT, edits, outputs: BTreeMap::new(), tables: BTreeMap::new() }
    }

    pub(crate) fn decode(json: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Format {
            sql: u32,
        }
        let foreign = |cause| {
            Error::new(ErrorKind::Mismatch, format!("the stored data is not that of a SQL job: {cause}"))
        };
        let Format { sql } = serde_json::from_str(json).map_err(foreign)?;
        if sql > FORMAT {
            let message = format!(
                "the stored job has SQL format {sql}, and this version reads up to {FORMAT}; upgrade"
            );
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        serde_json::from_str(json).map_err(foreign)
    }

    pub(super) fn encode(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub(super) fn states(&self) -> BTreeSet<&String> {
        self.outputs.values().flat_map(|output| output.states.keys()).chain(self.tables.keys()).collect()
    }
}
