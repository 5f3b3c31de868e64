//! Turns messages into tuples, on the workers.

use std::sync::Arc;

use leister_core::remote::config_error;
use leister_core::spout::SpoutEmitter;
use leister_core::{Error, Rejected};
use leister_formats::{Format, MessageDecoder, Place};

use crate::record::RabbitRecord;

/// The most records in a piece. One also ends once it has `PIECE_BYTES`.
pub(crate) const PIECE_RECORDS: usize = 1024;
pub(crate) const PIECE_BYTES: usize = 64 << 10;

/// Takes a body, and what makes its whole record, which most formats never need.
type Decode<T> =
    dyn Fn(&[u8], &dyn Fn() -> RabbitRecord, Place<'_>) -> Result<T, Rejected<String>> + Send + Sync;

pub(crate) struct Decoder<T>(Arc<Decode<T>>);

impl Decoder<RabbitRecord> {
    pub fn records() -> Self {
        Self(Arc::new(|_, record, _| Ok(record())))
    }
}

impl<V: 'static> Decoder<V> {
    pub fn bodies(format: &Format<V>) -> Result<Self, Error> {
        let decoder = message_decoder(format)?;
        Ok(Self(Arc::new(move |body, _, place| decoder.decode(body, place))))
    }
}

impl<V: 'static> Decoder<(RabbitRecord, V)> {
    pub fn records_and_bodies(format: &Format<V>) -> Result<Self, Error> {
        let decoder = message_decoder(format)?;
        Ok(Self(Arc::new(move |body, record, place| Ok((record(), decoder.decode(body, place)?)))))
    }
}

impl<T> Decoder<T> {
    pub fn emit(
        &self,
        body: &[u8],
        record: &dyn Fn() -> RabbitRecord,
        place: Place<'_>,
        out: &mut SpoutEmitter<'_, T>,
    ) {
        match (self.0)(body, record, place) {
            Ok(tuple) => out.emit(tuple),
            Err(rejected) => out.reject(rejected),
        }
    }
}

impl<T> Clone for Decoder<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

fn message_decoder<V>(format: &Format<V>) -> Result<MessageDecoder<V>, Error> {
    let decoder = MessageDecoder::new(format)?;
    if decoder.needs_schema() {
        return Err(config_error("a RabbitMQ message is read as a line, JSON or CSV, and not as Avro"));
    }
    Ok(decoder)
}
