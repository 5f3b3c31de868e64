use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind};

/// The positions of a spout's partitions, by name. A position is any serde type, and is stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Positions(BTreeMap<String, Option<String>>);

impl Positions {
    /// No positions.
    pub fn new() -> Self {
        Self::default()
    }

    /// The position of a partition. One that cannot be read is an error, never a fresh start.
    pub fn get<P: DeserializeOwned>(&self, partition: &str) -> Result<Option<P>, Error> {
        let Some(Some(json)) = self.0.get(partition) else { return Ok(None) };
        serde_json::from_str(json).map(Some).map_err(|cause| {
            let message = format!("the saved position of partition `{partition}` cannot be read: {cause}");
            Error::new(ErrorKind::Corrupt, message)
        })
    }

    /// Sets the position of a partition.
    pub fn set(&mut self, partition: &str, position: &impl Serialize) -> anyhow::Result<()> {
        self.set_json(partition, Some(serde_json::to_string(position)?));
        Ok(())
    }

    /// The partitions, each with its position as JSON. Among the moves of a batch, `None` forgets one.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.0.iter().map(|(partition, json)| (partition.as_str(), json.as_deref()))
    }

    /// Whether there are no partitions.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Applies the moves of a batch.
    pub fn advance(&mut self, moves: &Positions) {
        for (partition, json) in &moves.0 {
            match json {
                Some(_) => self.0.insert(partition.clone(), json.clone()),
                None => self.0.remove(partition),
            };
        }
    }

    /// Adds the moves of a later batch to these moves.
    #[doc(hidden)]
    pub fn follow_with(&mut self, later: &Positions) {
        self.0.extend(later.0.clone());
    }

    /// Sets a position that is already JSON. `None` forgets the partition.
    #[doc(hidden)]
    pub fn set_json(&mut self, partition: &str, json: Option<String>) {
        self.0.insert(partition.to_owned(), json);
    }
}
