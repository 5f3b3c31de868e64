//! One map in MongoDB: opening, deleting and reading it.

use std::sync::Arc;

use leister_core::journal::{LaneParts, Page, Table};
use leister_core::remote::{chunks, config_error};
use leister_core::store::{Changes, Fence, MapSpec, Write};
use leister_core::{Error, ErrorKind};
use mongodb::bson::{RawArrayBuf, RawDocumentBuf, rawdoc};

use crate::client::{COMMAND_BYTES, Client, Found};
use crate::document;
use crate::error::{Failure, NAMESPACE_EXISTS, NAMESPACE_NOT_FOUND};
use crate::header::Header;
use crate::names::{MAPS, Names, PARTS, WRITERS, below};
use crate::write::{self, Share};

const KEYS_PER_FIND: usize = 4096;

pub(crate) struct Collection {
    client: Arc<Client>,
    spec: MapSpec,
    names: Names,
}

impl Collection {
    pub fn new(client: &Arc<Client>, spec: &MapSpec) -> Result<Self, Error> {
        Ok(Self { client: client.clone(), spec: spec.clone(), names: Names::of(spec)? })
    }

    pub fn share<'a>(&'a self, write: Write<'a>) -> Share<'a> {
        Share { spec: &self.spec, names: &self.names, write }
    }

    fn header(&self) -> Result<Header, Failure> {
        Header::read(&self.client, &self.names)
    }

    /// Creates what is missing, unless the map is read-only, and refuses a map that has lost a part.
    pub fn prepare(&self) -> Result<(), Failure> {
        let client = &self.client;
        let name = self.names.collection.as_str();
        let hello = client.run(rawdoc! { "hello": 1 })?;
        if hello.get("setName")?.is_none() && !hello.get_str("msg").is_ok_and(|it| it == "isdbgrid") {
            let message = "the server is not in a replica set, and so has no transactions; start it with \
                           --replSet rs0 and run rs.initiate(), which one server is enough for";
            return Err(config_error(message).into());
        }
        let before = self.header()?;
        let is_empty = client.find(name, rawdoc! {}, 1)?.documents()?.is_empty();
        let after = self.header()?;
        if !is_empty && after.fence.is_none() {
            return Err(self.lost(&format!("has documents that {MAPS} does not know of")));
        }
        if is_empty && before.promises_a_key() && before.writes() == after.writes() {
            return Err(self.lost("has been dropped or emptied"));
        }
        if self.spec.read_only {
            return Ok(());
        }
        let wanted = [MAPS, PARTS, WRITERS, name];
        let filter = rawdoc! { "name": { "$in": RawArrayBuf::from_iter(wanted) } };
        let listed = Found::of(client.run(rawdoc! { "listCollections": 1, "filter": filter })?);
        let mut missing = Vec::from(wanted);
        for collection in listed.documents()? {
            let name = collection.get_str("name")?;
            missing.retain(|other| *other != name);
            for option in ["collation", "capped", "expireAfterSeconds", "timeseries", "viewOn"] {
                if collection.get_document("options")?.get(option)?.is_some() {
                    let message =
                        format!("the collection `{name}` has `{option}`, which would lose or merge keys");
                    return Err(config_error(format_args!("{message}; drop it, or rename the state")).into());
                }
            }
        }
        missing
            .into_iter()
            .try_for_each(|name| unless(NAMESPACE_EXISTS, client.write(rawdoc! { "create": name })))
    }

    fn lost(&self, how: &str) -> Failure {
        let message = format!(
            "the collection `{}` {how}; restore a backup, or drop all of the job's collections and start again",
            self.names.collection
        );
        Error::new(ErrorKind::Mismatch, message).into()
    }

    /// Each step leaves a map that opens. A collection that the store never fenced is somebody else's.
    pub fn delete(&self) -> Result<(), Failure> {
        let Some(fence) = self.header()?.fence else { return Ok(()) };
        let name = self.names.collection.as_str();
        self.raise_fence(Fence::new(fence.epoch + 1, 0))?;
        let (start, end) = below(name);
        let own = rawdoc! { "_id": { "$gt": start, "$lt": end } };
        let unfilled = rawdoc! { "q": own.clone(), "u": { "$unset": { "filled": 1 } }, "multi": true };
        self.client.write(rawdoc! { "update": MAPS, "updates": [unfilled] })?;
        unless(NAMESPACE_NOT_FOUND, self.client.write(rawdoc! { "drop": name }))?;
        self.client.delete(WRITERS, rawdoc! { "maps": name })?;
        self.client.delete(MAPS, own.clone())?;
        self.client.delete(PARTS, own)
    }

    /// Adds the first documents that match to `rows`, and gives the last id if more may follow.
    fn find(
        &self,
        filter: RawDocumentBuf,
        limit: usize,
        rows: &mut Changes,
    ) -> Result<Option<String>, Failure> {
        let found = self.client.find(&self.names.collection, filter, limit)?;
        found.documents()?.into_iter().try_for_each(|found| document::decode(self.spec.role, found, rows))?;
        Ok(found.next(limit)?.map(str::to_owned))
    }
}

fn unless(code: i32, outcome: Result<(), Failure>) -> Result<(), Failure> {
    outcome.or_else(|failure| if failure.code == Some(code) { Ok(()) } else { Err(failure) })
}

impl Table for Collection {
    const MAX_KEY: usize = 256 << 10;
    /// An opaque state's document holds two values, in 16 MiB.
    const MAX_VALUE: usize = 7 << 20;
    const WRITE_SIZE: usize = write::TRANSACTION_ROWS;

    fn spec(&self) -> &MapSpec {
        &self.spec
    }

    fn location(&self) -> &str {
        &self.client.location
    }

    fn get(&self, keys: &[&str]) -> Result<Changes, Error> {
        let mut rows = Changes::new();
        for mut keys in chunks(keys, KEYS_PER_FIND, COMMAND_BYTES, |key| key.len()) {
            while !keys.is_empty() {
                let filter = rawdoc! { "_id": { "$in": RawArrayBuf::from_iter(keys.iter().copied()) } };
                let Some(last) = self.find(filter, keys.len(), &mut rows)? else { break };
                keys = &keys[keys.partition_point(|key| *key <= last.as_str())..];
            }
        }
        Ok(rows)
    }

    fn page(&self, after: Option<&str>, limit: usize) -> Result<Page, Error> {
        let filter = after.map_or_else(RawDocumentBuf::new, |after| rawdoc! { "_id": { "$gt": after } });
        let mut rows = Changes::new();
        let next = self.find(filter, limit, &mut rows)?;
        Ok(Page { rows, next })
    }

    fn journals(&self) -> Result<Vec<Changes>, Error> {
        let mut journals = Vec::new();
        for journal in self.header()?.lanes.iter().filter_map(|lane| lane.journal.as_ref()) {
            // One that is gone has been applied.
            journals.extend(journal.load(&self.client)?.map(Changes::from_bytes).transpose()?);
        }
        Ok(journals)
    }

    fn fence(&self) -> Result<Fence, Error> {
        Ok(self.header()?.fence.unwrap_or_default())
    }

    fn raise_fence(&self, fence: Fence) -> Result<(), Error> {
        Ok(write::raise_fence(&self.client, self.spec.role, &self.names, fence)?)
    }

    fn lanes(&self) -> Result<Vec<LaneParts>, Error> {
        let mut lanes = Vec::new();
        for lane in &self.header()?.lanes {
            let note = match &lane.long_note {
                Some(parts) => parts.load(&self.client)?,
                None => Some(lane.note.as_ref().map(|note| note.bytes.clone()).unwrap_or_default()),
            };
            lanes.push((lane.lane, lane.sequence, note));
        }
        Ok(lanes)
    }

    fn write(&self, write: &Write<'_>) -> Result<(), Error> {
        Ok(write::commit(&self.client, &[self.share(*write)])?)
    }

    fn disk_bytes(&self) -> Result<Option<u64>, Error> {
        let pipeline = RawArrayBuf::from_iter([
            rawdoc! { "$collStats": { "storageStats": {} } },
            rawdoc! { "$project": { "bytes": { "$toLong": "$storageStats.totalSize" } } },
        ]);
        let command =
            rawdoc! { "aggregate": self.names.collection.as_str(), "pipeline": pipeline, "cursor": {} };
        let shards = match self.client.run(command) {
            Err(failure) if failure.code.is_some() => return Ok(None),
            reply => Found::of(reply?),
        };
        Ok(shards.documents()?.iter().map(|shard| shard.get_i64("bytes").ok().map(i64::unsigned_abs)).sum())
    }
}
