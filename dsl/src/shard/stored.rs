//! What recovery needs to know of stored keys and values, which it sees only as bytes.

use super::table::{At, Table};
use super::typed::EntryType;
use crate::store::Codec;
use crate::{Error, ErrorKind};

pub struct StoredEntries {
    table: Box<dyn Table>,
    codec: Codec,
}

impl StoredEntries {
    pub fn new(entries: &dyn EntryType, codec: Codec) -> Self {
        Self { table: entries.new_table(), codec }
    }

    /// Refuses a record that is not of the state's types.
    pub fn check(&mut self, key: &[u8], value: &[u8]) -> Result<(), Error> {
        self.table.truncate(0);
        self.table.add_key(self.codec, key)?;
        let mut again = Vec::new();
        self.table.key(0).encode(self.codec, &mut again)?;
        // A key is found by its bytes, so one that decodes but encodes otherwise would silently start from nothing.
        if again != key {
            let name = self.table.layout().key_type;
            let message = format!(
                "its keys were not stored as `{name}` is now; keep the key's fields, or use a new state"
            );
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        self.table.set_value(0, self.codec, value)
    }

    /// Whether a key's group is other than that of its whole MessagePack.
    pub fn routes_by_part(&self) -> bool {
        self.table.routes_by_part()
    }

    /// The key group of a stored key.
    pub fn group(&mut self, key: &[u8], scratch: &mut Vec<u8>) -> Result<u32, Error> {
        self.table.truncate(0);
        self.table.add_key(self.codec, key)?;
        Ok(self.table.group(0, scratch)?)
    }

    /// A stored key and its value, in MessagePack.
    pub fn to_message_pack(&mut self, key: &[u8], value: &[u8]) -> Result<[Vec<u8>; 2], Error> {
        self.check(key, value)?;
        let [mut key, mut value] = [Vec::new(), Vec::new()];
        self.table.key(0).encode(Codec::MessagePack, &mut key)?;
        self.table.encode_value(At::Entry(0), Codec::MessagePack, &mut value)?;
        Ok([key, value])
    }

    /// The key group of a stored key, and its MessagePack.
    pub(crate) fn route(&mut self, key: &[u8], packed: &mut Vec<u8>) -> Result<u32, Error> {
        let group = self.group(key, packed)?;
        packed.clear();
        self.table.key(0).encode_as_key(Codec::MessagePack, packed)?;
        Ok(group)
    }

    /// The one spelling of a stored key.
    pub fn normalize(&mut self, key: &[u8]) -> Result<Vec<u8>, Error> {
        self.table.truncate(0);
        self.table.add_key(self.codec, key)?;
        Ok(self.table.key(0).key_bytes(self.codec)?)
    }

    /// Adds up two values of a key, if the state's values can be added and these fit.
    pub fn merge(&mut self, key: &[u8], values: [&[u8]; 2]) -> Option<Vec<u8>> {
        self.table.truncate(0);
        for value in values {
            let place = self.table.add_key(self.codec, key).ok()?;
            self.table.set_value(place, self.codec, value).ok()?;
        }
        let mut merged = Vec::new();
        let done = self.table.merge(0, 1).ok()?
            && self.table.encode_value(At::Entry(0), self.codec, &mut merged).ok()?;
        done.then_some(merged)
    }
}
