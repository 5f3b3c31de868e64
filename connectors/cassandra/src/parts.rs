//! Bytes of any length, saved by plain writes. They count once a lane names them.

use leister_core::journal::PART;

use crate::client::Client;
use crate::error::Failure;
use crate::schema::PARTS;

/// Names some bytes in a [`Folder`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Saved {
    /// Random for each write, to tell racing writers apart.
    pub id: i64,
    pub length: i64,
}

/// The partition with a lane's journals, or its notes.
pub(crate) struct Folder<'a> {
    client: &'a Client,
    key: (&'a str, i64, &'static str),
}

impl<'a> Folder<'a> {
    pub fn journals(client: &'a Client, map: &'a str, lane: u32) -> Self {
        Self { client, key: (map, lane.into(), "journal") }
    }

    pub fn notes(client: &'a Client, map: &'a str, lane: u32) -> Self {
        Self { client, key: (map, lane.into(), "note") }
    }

    pub fn save(&self, id: i64, stamp: i64, bytes: &[u8]) -> Result<Saved, Failure> {
        let cql = format!(
            "INSERT INTO {} (map, lane, kind, write_id, part, bytes) VALUES (?, ?, ?, ?, ?, ?) USING TIMESTAMP ?",
            self.client.table(PARTS)
        );
        let (map, lane, kind) = self.key;
        let parts =
            (0_i32..).zip(bytes.chunks(PART)).map(|(part, bytes)| (map, lane, kind, id, part, bytes, stamp));
        self.client.run_each(&cql, &Vec::from_iter(parts))?;
        Ok(Saved { id, length: bytes.len() as i64 })
    }

    /// The bytes, unless they have been deleted.
    pub fn load(&self, saved: Saved) -> Result<Option<Vec<u8>>, Failure> {
        let cql = format!(
            "SELECT bytes FROM {} WHERE map = ? AND lane = ? AND kind = ? AND write_id = ? AND part = ?",
            self.client.table(PARTS)
        );
        let (map, lane, kind) = self.key;
        let mut bytes = Vec::new();
        for part in 0..(saved.length as usize).div_ceil(PART) as i32 {
            let found = self.client.select(&cql, (map, lane, kind, saved.id, part))?;
            let Some((part,)) = found.rows::<(&[u8],)>()?.pop() else { return Ok(None) };
            bytes.extend_from_slice(part);
        }
        Ok(Some(bytes))
    }

    /// Deletes what was saved with this stamp or a lower one, whether it committed or not.
    pub fn clear(&self, stamp: i64) -> Result<(), Failure> {
        let table = self.client.table(PARTS);
        let cql = format!("DELETE FROM {table} USING TIMESTAMP ? WHERE map = ? AND lane = ? AND kind = ?");
        self.client.run(&cql, (stamp, self.key.0, self.key.1, self.key.2))
    }
}
