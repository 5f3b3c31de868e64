//! Replies, each a whole frame with a strict header.

use super::codes::{VERSION_1, field, message};
use super::reader::Header;
use crate::server::failure::{Failure, StormType};

/// A frame's length is a signed 32-bit number, and the header needs some of it.
const MAX_RESULT_BYTES: usize = i32::MAX as usize - 1024;

/// The types of `TApplicationException` that this server throws.
#[derive(Clone, Copy)]
pub(super) enum ProtocolError {
    UnknownMethod = 1,
    InvalidMessageType = 2,
    Malformed = 7,
}

pub(super) fn result(call: &Header<'_>, value: &str) -> Vec<u8> {
    if value.len() > MAX_RESULT_BYTES {
        return failure(call, &Failure::too_large("reply", MAX_RESULT_BYTES));
    }
    frame(call, message::REPLY, |out| {
        begin_field(out, field::STRING, 0);
        string(out, value.as_bytes());
    })
}

/// A `DRPCExecutionException`.
pub(super) fn failure(call: &Header<'_>, failure: &Failure) -> Vec<u8> {
    frame(call, message::REPLY, |out| {
        begin_field(out, field::STRUCT, 1);
        exception(out, &failure.message, failure.storm_type.unwrap_or(StormType::InternalError) as i32);
        out.push(field::STOP);
    })
}

/// A `TApplicationException`.
pub(super) fn protocol_error(call: &Header<'_>, error: ProtocolError, why: &str) -> Vec<u8> {
    frame(call, message::EXCEPTION, |out| exception(out, why, error as i32))
}

fn frame(call: &Header<'_>, kind: u8, fields: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::with_capacity(128);
    out.extend([0; 4]);
    out.extend(VERSION_1);
    out.extend([0, kind]);
    string(&mut out, call.method);
    out.extend(call.sequence);
    fields(&mut out);
    out.push(field::STOP);
    let length = out.len() as u32 - 4;
    out[..4].copy_from_slice(&length.to_be_bytes());
    out
}

/// Both exceptions have the same two fields.
fn exception(out: &mut Vec<u8>, text: &str, kind: i32) {
    begin_field(out, field::STRING, 1);
    string(out, text.as_bytes());
    begin_field(out, field::I32, 2);
    out.extend(kind.to_be_bytes());
}

fn begin_field(out: &mut Vec<u8>, kind: u8, id: i16) {
    out.push(kind);
    out.extend(id.to_be_bytes());
}

fn string(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u32).to_be_bytes());
    out.extend_from_slice(bytes);
}
