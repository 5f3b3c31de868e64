//! Decodes the values of records, on the workers.

use std::fmt;
use std::sync::Arc;

use leister_core::spout::{Batch, Committed, LagGauge, Next, Open, Piece, Positions, Spout};
use leister_core::{Error, ErrorKind, Guarantee, Rejected};
use leister_formats::{Format, MessageDecoder, Place};

use super::KafkaSpout;
use super::record::KafkaRecord;
#[cfg(feature = "avro")]
use crate::avro::{Decoders, SchemaRegistry};

/// Decodes the values of one piece.
type DecodeValue<V> = Box<dyn Fn(&[u8], Place<'_>) -> Result<V, Rejected<String>> + Send>;

/// A [`KafkaSpout`] that decodes each record's value as a `V`, and emits `T`.
///
/// A value that cannot be decoded is rejected, with its partition and offset.
///
/// ```
/// use leister::format::Format;
/// use leister::spout::KafkaSpout;
///
/// #[derive(serde::Deserialize)]
/// struct Ride {
///     fare: f64,
/// }
///
/// let rides = KafkaSpout::new("localhost:9092", ["rides"]).decode(Format::<Ride>::json());
/// ```
pub struct TypedKafkaSpout<T, V = T> {
    spout: KafkaSpout,
    values: Values<T, V>,
}

struct Values<T, V> {
    format: Format<V>,
    /// Makes a tuple of a record and its value, which a tombstone lacks.
    tuple: fn(KafkaRecord, Option<V>) -> Option<T>,
    decoder: Option<Arc<MessageDecoder<V>>>,
    #[cfg(feature = "avro")]
    avro: Option<Decoders<V>>,
}

impl KafkaSpout {
    /// Emits each record's value, which is one line, JSON value, CSV row or Avro record. Tombstones are skipped.
    pub fn decode<V>(self, format: Format<V>) -> TypedKafkaSpout<V> {
        TypedKafkaSpout::new(self, format, |_, value| value)
    }

    /// Like [`decode`](Self::decode), but emits each record beside its value, which is `None` for a tombstone.
    pub fn decode_records<V>(self, format: Format<V>) -> TypedKafkaSpout<(KafkaRecord, Option<V>), V> {
        TypedKafkaSpout::new(self, format, |record, value| Some((record, value)))
    }
}

impl<T, V> TypedKafkaSpout<T, V> {
    fn new(spout: KafkaSpout, format: Format<V>, tuple: fn(KafkaRecord, Option<V>) -> Option<T>) -> Self {
        let values = Values {
            format,
            tuple,
            decoder: None,
            #[cfg(feature = "avro")]
            avro: None,
        };
        Self { spout, values }
    }

    /// Where the schemas of Avro messages are. While it cannot be reached the job waits, and rejects nothing.
    #[cfg(feature = "avro")]
    #[must_use]
    pub fn registry(mut self, registry: SchemaRegistry) -> Self {
        self.values.avro = Some(Decoders::new(registry));
        self
    }
}

impl<T: 'static, V: 'static> Values<T, V> {
    fn open(&mut self) -> Result<(), Error> {
        let decoder = MessageDecoder::new(&self.format)?;
        #[cfg(feature = "avro")]
        let has_registry = self.avro.as_ref().map(Decoders::check).transpose()?.is_some();
        #[cfg(not(feature = "avro"))]
        let has_registry = false;
        if decoder.needs_schema() != has_registry {
            let rule = "a Kafka spout needs a `registry` if its format is Avro, and only then";
            return Err(Error::new(ErrorKind::Config, rule));
        }
        self.decoder = Some(Arc::new(decoder));
        Ok(())
    }

    /// Schemas are fetched here, so that no worker waits for the registry.
    #[cfg_attr(not(feature = "avro"), expect(unused_variables))]
    fn decoder_of(&mut self, records: &[KafkaRecord]) -> Result<DecodeValue<V>, Error> {
        let closed = || Error::new(ErrorKind::Stopped, "the Kafka spout is not open");
        let decoder = self.decoder.clone().ok_or_else(closed)?;
        #[cfg(feature = "avro")]
        if let Some(avro) = &mut self.avro {
            let known = avro.fetch(&decoder, records.iter().filter_map(|record| record.value.as_deref()))?;
            return Ok(Box::new(move |value, place| known.decode(value, place)));
        }
        Ok(Box::new(move |value, place| decoder.decode(value, place)))
    }

    fn piece(&mut self, partition: Arc<str>, records: Vec<KafkaRecord>) -> Result<Piece<T>, Error> {
        let (decode, tuple) = (self.decoder_of(&records)?, self.tuple);
        Ok(Piece::new(partition.clone(), records.len(), move |out| {
            for record in records {
                let place = Place::new(&partition, record.offset.unsigned_abs());
                match record.value.as_deref().map(|value| decode(value, place)).transpose() {
                    Ok(value) => tuple(record, value).into_iter().for_each(|tuple| out.emit(tuple)),
                    Err(rejected) => out.reject(rejected),
                }
            }
            Ok(())
        }))
    }
}

impl<T: Send + 'static, V: 'static> Spout for TypedKafkaSpout<T, V> {
    type Item = T;

    fn guarantee(&self) -> Guarantee {
        self.spout.guarantee()
    }

    fn lag_gauge(&self) -> Option<Box<dyn LagGauge>> {
        self.spout.lag_gauge()
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        self.values.open()?;
        self.spout.open(context)
    }

    fn next_batch(&mut self, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        let (reader, starts) = self.spout.opened()?;
        reader.next_batch(starts, None, batch, &mut |name, records| self.values.piece(name, records))
    }

    fn can_reread(&self) -> bool {
        self.spout.can_reread()
    }

    fn reread_batch(&mut self, end: &Positions, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        let (reader, starts) = self.spout.opened()?;
        reader.next_batch(starts, Some(end), batch, &mut |name, records| self.values.piece(name, records))
    }

    fn repeat_batch(&mut self, end: &Positions, batch: &mut Batch<T>) -> anyhow::Result<()> {
        let (reader, starts) = self.spout.opened()?;
        reader.repeat_batch(starts, end, batch, &mut |name, records| self.values.piece(name, records))
    }

    fn committed(&mut self, context: &Committed) -> anyhow::Result<()> {
        self.spout.committed(context)
    }
}

impl<T, V> fmt::Debug for TypedKafkaSpout<T, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut spout = f.debug_struct("TypedKafkaSpout");
        spout.field("spout", &self.spout).field("format", &self.values.format).finish_non_exhaustive()
    }
}
