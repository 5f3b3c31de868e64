//! A map's fence and lanes, as the server has them.

use leister_core::remote::check_format;
use leister_core::store::Fence;
use mongodb::bson::{Binary, deserialize_from_slice};
use serde::Deserialize;

use crate::client::Client;
use crate::error::Failure;
use crate::names::{MAPS, Names, below};
use crate::parts::Parts;

pub(crate) const FORMAT: i64 = 1;

#[derive(Default)]
pub(crate) struct Header {
    pub fence: Option<Fence>,
    pub lanes: Vec<StoredLane>,
}

#[derive(Deserialize)]
pub(crate) struct StoredLane {
    pub lane: u32,
    pub sequence: u64,
    pub note: Option<Binary>,
    /// A note that is too long to be here.
    #[serde(rename = "longNote")]
    pub long_note: Option<Parts>,
    /// The lane's last write, until it has been applied.
    pub journal: Option<Parts>,
    /// Whether the lane's last change left a key in the map.
    pub filled: Option<bool>,
}

impl Header {
    pub fn read(client: &Client, names: &Names) -> Result<Self, Failure> {
        let mut header = Self::default();
        let mut lanes = Vec::new();
        client.each(MAPS, &below(&names.collection), |document| {
            if document.get_str("_id")? == names.fence() {
                let format =
                    document.get("format")?.and_then(|it| it.as_i64().or(it.as_i32().map(i64::from)));
                check_format(format.unwrap_or(i64::MAX), FORMAT)?;
                header.fence =
                    Some(Fence::new(document.get_i64("epoch")? as u64, document.get_i64("run")? as u64));
            } else {
                lanes.push(document.to_owned());
            }
            Ok(())
        })?;
        // Only now is their format known.
        header.lanes =
            lanes.iter().map(|lane| deserialize_from_slice(lane.as_bytes())).collect::<Result<_, _>>()?;
        Ok(header)
    }

    pub fn lane(&self, index: u32) -> Option<&StoredLane> {
        self.lanes.iter().find(|lane| lane.lane == index)
    }

    /// The last write to change anything was some lane's last. If each of those left a key, one is there.
    pub fn promises_a_key(&self) -> bool {
        let mut filled = self.lanes.iter().filter_map(|lane| lane.filled).peekable();
        filled.peek().is_some() && filled.all(|it| it) && self.lanes.iter().all(|lane| lane.journal.is_none())
    }

    /// It rises with every write.
    pub fn writes(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.sequence).sum()
    }
}
