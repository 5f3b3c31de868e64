//! Avro messages: a zero, the id of a schema in a registry, and a record of that schema.

mod registry;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::{Duration, Instant};

use leister_core::{Error, Rejected};
use leister_formats::{DatumDecoder, MessageDecoder, Place, Schema};
pub use registry::SchemaRegistry;
use serde::Serialize;

/// Past this many schemas, they are fetched afresh.
const MAX_SCHEMAS: usize = 4096;
/// How long it is believed that the registry has no such schema.
const UNKNOWN_FOR: Duration = Duration::from_secs(1);
const SAMPLE_BYTES: usize = 1024;

/// Or why messages with its id are rejected.
type Decoder<V> = Arc<Result<DatumDecoder<V>, String>>;

fn split(message: &[u8]) -> Option<(u32, &[u8])> {
    let (id, record) = message.strip_prefix(&[0])?.split_first_chunk()?;
    Some((u32::from_be_bytes(*id), record))
}

/// The decoders of the schemas that a spout has met.
pub(crate) struct Decoders<V> {
    registry: SchemaRegistry,
    fetched: HashMap<u32, (Decoder<V>, Instant)>,
}

/// Those that some messages need.
pub(crate) struct Known<V>(HashMap<u32, Decoder<V>>);

impl<V> Decoders<V> {
    pub fn new(registry: SchemaRegistry) -> Self {
        Self { registry, fetched: HashMap::new() }
    }

    pub fn check(&self) -> Result<(), Error> {
        self.registry.check()
    }

    pub fn fetch<'a>(
        &mut self,
        format: &MessageDecoder<V>,
        messages: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Known<V>, Error> {
        let mut known = HashMap::new();
        for (id, _) in messages.filter_map(split) {
            if let Entry::Vacant(entry) = known.entry(id) {
                entry.insert(self.decoder(format, id)?);
            }
        }
        Ok(Known(known))
    }

    fn decoder(&mut self, format: &MessageDecoder<V>, id: u32) -> Result<Decoder<V>, Error> {
        if let Some((decoder, since)) = self.fetched.get(&id)
            && (decoder.is_ok() || since.elapsed() < UNKNOWN_FOR)
        {
            return Ok(decoder.clone());
        }
        let decoder = self.registry.schemas(id)?.and_then(|schemas| format.with_schema(&schemas));
        let decoder = Arc::new(decoder.map_err(|cause| format!("schema {id}: {cause}")));
        if self.fetched.len() >= MAX_SCHEMAS {
            self.fetched.clear();
        }
        self.fetched.insert(id, (decoder.clone(), Instant::now()));
        Ok(decoder)
    }
}

impl<V> Known<V> {
    pub fn decode(&self, message: &[u8], place: Place<'_>) -> Result<V, Rejected<String>> {
        let cause = match split(message).and_then(|(id, record)| Some((&**self.0.get(&id)?, record))) {
            Some((Ok(decoder), record)) => return decoder.decode(record, place),
            Some((Err(cause), _)) => cause,
            None => "the message does not start with a zero and the id of a schema",
        };
        let text = message[..message.len().min(SAMPLE_BYTES)].escape_ascii().to_string();
        Err(Rejected::new(text, cause).at(&**place.source, place.line))
    }
}

/// Writes a sink's rows as messages.
pub(crate) struct Encoder {
    registry: SchemaRegistry,
    schema: Schema,
    id: u32,
}

impl Encoder {
    pub fn new(registry: SchemaRegistry, schema: Schema) -> Self {
        Self { registry, schema, id: 0 }
    }

    /// A schema that the subject has already keeps its id.
    pub fn register(&mut self, topic: &str) -> Result<(), Error> {
        self.id = self.registry.register(&format!("{topic}-value"), &self.schema.to_avro()?)?;
        Ok(())
    }

    pub fn encode(&self, row: &impl Serialize) -> anyhow::Result<Vec<u8>> {
        let mut message = vec![0];
        message.extend(self.id.to_be_bytes());
        self.schema.encode(row, &mut message).map(|()| message)
    }
}
