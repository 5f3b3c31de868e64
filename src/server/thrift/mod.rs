//! Storm's `DistributedRPC` service: Thrift's binary protocol, in frames.
//!
//! Not the crate `thrift`: its transports block, and this is one method, which must bound what it allocates.

mod codes;
mod reader;
#[cfg(test)]
pub(super) mod tests;
mod writer;

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::{sleep, timeout};

use self::codes::message;
use self::reader::{Arguments, Header, Malformed, Reader, TRUNCATED};
use self::writer::ProtocolError;
use super::connection::Connection;
use super::context::Context;
use super::failure::Failure;

/// How much of a refused frame is read in search of its header.
const MAX_REFUSED_HEADER: usize = 256;

const UNFRAMED: Malformed = Malformed("the client does not use the framed transport");

pub(super) async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    connection: &mut Connection,
) -> io::Result<()> {
    let context = &*connection.context;
    let limits = context.limits;
    let mut stream = BufReader::new(stream);
    loop {
        tokio::select! {
            biased;
            () = connection.stopping.wait() => return Ok(()),
            () = idle_too_long(context) => {
                connection.evicted = limits.keeps_idle_thrift;
                return Ok(());
            }
            begun = stream.fill_buf() => {
                if begun?.is_empty() {
                    return Ok(());
                }
            }
        }
        let length = timeout(limits.transfer_timeout, stream.read_i32()).await??;
        let length = usize::try_from(length).map_err(|_| UNFRAMED)?;
        let room = if !connection.admitted {
            Err(context.too_many_connections())
        } else if length > limits.frame_bytes {
            Err(Failure::too_large("frame", limits.frame_bytes))
        } else {
            context.room_for(length)
        };
        let _room = match room {
            Ok(room) => room,
            Err(failure) => {
                return timeout(limits.transfer_timeout, refuse(&mut stream, length, &failure)).await?;
            }
        };
        let mut frame = Vec::new();
        timeout(limits.transfer_timeout, read_frame(&mut stream, length, &mut frame)).await??;
        let reply = answer(context, &frame).await?;
        timeout(limits.transfer_timeout, stream.write_all(&reply)).await??;
    }
}

async fn idle_too_long(context: &Context) {
    sleep(context.limits.idle_timeout).await;
    if context.limits.keeps_idle_thrift {
        context.evicted().await;
    }
}

/// Memory is taken as the bytes arrive, and not on the word of the length.
async fn read_frame(stream: impl AsyncRead + Unpin, length: usize, frame: &mut Vec<u8>) -> io::Result<()> {
    frame.reserve(length.min(4096));
    if stream.take(length as u64).read_to_end(frame).await? < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(())
}

/// Fails a call without reading it: the start of its frame says whom to answer.
async fn refuse(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    length: usize,
    failure: &Failure,
) -> io::Result<()> {
    let mut start = Vec::new();
    let mut unread = (&mut *stream).take(length.min(MAX_REFUSED_HEADER) as u64);
    while Reader::new(&start).header() == Err(TRUNCATED) && unread.read_buf(&mut start).await? > 0 {}
    stream.write_all(&writer::failure(&Reader::new(&start).header()?, failure)).await
}

async fn answer(context: &Context, frame: &[u8]) -> io::Result<Vec<u8>> {
    let mut reader = Reader::new(frame);
    let header = reader.header()?;
    let (function, args) = match arguments(&header, &mut reader) {
        Ok(arguments) => arguments,
        Err((error, why)) => return Ok(writer::protocol_error(&header, error, why)),
    };
    Ok(match context.execute(&String::from_utf8_lossy(function), args.to_vec()).await {
        Ok(answer) => writer::result(&header, &answer.value),
        Err(failure) => writer::failure(&header, &failure),
    })
}

fn arguments<'a>(
    header: &Header<'_>,
    reader: &mut Reader<'a>,
) -> Result<Arguments<'a>, (ProtocolError, &'static str)> {
    if header.kind != message::CALL {
        return Err((ProtocolError::InvalidMessageType, "only calls are served"));
    }
    if header.method != b"execute" {
        return Err((ProtocolError::UnknownMethod, "the only method is DistributedRPC.execute"));
    }
    reader.execute_arguments().map_err(|malformed| (ProtocolError::Malformed, malformed.0))
}
