//! Messages of one stream on their way to a worker.

use std::ops::Range;
use std::sync::Arc;

use leister_core::spout::Piece;
use leister_core::{Rejected, Text};
use leister_formats::Place;

use crate::decoding::Decoder;
use crate::protocol::chunk::Chunk;
use crate::protocol::message::Message;

/// How much of a message that cannot be read a rejection keeps.
const SAMPLE_BYTES: usize = 1024;

#[derive(Default)]
pub(super) struct Run {
    parts: Vec<(Arc<Chunk>, Range<u64>)>,
    pub records: usize,
    pub bytes: usize,
}

impl Run {
    /// Takes these offsets while it has fewer than so many records and bytes. Returns the first that it left.
    pub fn extend(&mut self, chunk: &Arc<Chunk>, offsets: Range<u64>, records: usize, bytes: usize) -> u64 {
        let mut end = offsets.start;
        while end < offsets.end && self.records < records && self.bytes < bytes {
            self.records += 1;
            self.bytes += chunk.message(end).map_or(0, <[u8]>::len);
            end += 1;
        }
        self.parts.push((chunk.clone(), offsets.start..end));
        end
    }

    pub fn into_piece<T: 'static>(self, stream: &Arc<str>, decoder: &Decoder<T>) -> Piece<T> {
        let first = self.parts.first().map_or(0, |(_, offsets)| offsets.start);
        let (parts, name, decoder) = (self.parts, stream.clone(), decoder.clone());
        let piece = Piece::new(stream.clone(), self.records, move |out| {
            let source = Text::from(&*name);
            for (chunk, offsets) in parts {
                for offset in offsets {
                    let bytes = chunk.message(offset);
                    match bytes.ok_or("the message's sub-batch cannot be unpacked").and_then(Message::read) {
                        Ok(message) => {
                            let record = || message.record(&source, offset, chunk.id.millis);
                            decoder.emit(&message.body, &record, Place::new(&name, offset), out);
                        }
                        Err(cause) => {
                            let bytes = bytes.unwrap_or_default();
                            let sample = bytes[..bytes.len().min(SAMPLE_BYTES)].escape_ascii().to_string();
                            out.reject(Rejected::new(sample, cause).at(&*name, offset));
                        }
                    }
                }
            }
            Ok(())
        });
        piece.bytes(self.bytes).at(stream.clone(), first)
    }
}
