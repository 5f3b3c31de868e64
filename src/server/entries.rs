//! A state's entries as `{"txid":…,"entries":[…]}`, on one line.

use crate::client::NamedState;
use crate::{Answer, Error, ErrorKind, Txid};

/// The size of `{"key":1,"value":1},`.
const SMALLEST_ENTRY: u64 = 20;

/// A state takes at most so many times its JSON, and so many bytes besides for old versions.
const MOST_OVERHEAD: u64 = 8;
const SLACK_BYTES: u64 = 256 << 20;

/// Puts `head` before the entries that `write` appends.
pub(super) async fn encode(
    head: String,
    txid: Txid,
    write: impl FnOnce(&mut Vec<u8>) -> anyhow::Result<()> + Send + 'static,
) -> Result<Vec<u8>, Error> {
    let encode = move || {
        let mut text = format!("{head}{{\"txid\":{txid},\"entries\":[").into_bytes();
        write(&mut text)?;
        // Raw JSON in a value may have line ends as white space, and they would end an event's field.
        text[head.len()..]
            .iter_mut()
            .filter(|byte| matches!(byte, b'\r' | b'\n'))
            .for_each(|byte| *byte = b' ');
        text.extend(b"]}\n\n");
        text.shrink_to_fit();
        Ok(text)
    };
    // It can take long, and runs users' code. The thread that answers queries must not wait for it.
    let encoded =
        tokio::task::spawn_blocking(encode).await.unwrap_or_else(|panic| Err(anyhow::Error::new(panic)));
    encoded.map_err(|cause| Error::new(ErrorKind::Failed, format_args!("an entry has no JSON form: {cause}")))
}

/// All entries, as of one batch.
pub(super) async fn snapshot(
    state: &NamedState,
    max_bytes: usize,
    head: impl FnOnce(Txid) -> String,
) -> Result<Answer<Vec<u8>>, Error> {
    let too_large = || {
        let message = format!(
            "a snapshot of `{}` is over the limit of {max_bytes} bytes; read a smaller view of it, or raise \
             `max_snapshot_bytes`",
            state.name
        );
        Error::new(ErrorKind::Input, message)
    };
    // The scan copies the whole state, so one that is plainly too large is refused first.
    let (keys, bytes) = state.size();
    if keys.saturating_mul(SMALLEST_ENTRY).max(bytes.saturating_sub(SLACK_BYTES) / MOST_OVERHEAD)
        > max_bytes as u64
    {
        return Err(too_large());
    }
    let (Answer { value: mut rows, txid }, json) = (state.scan().await?, state.json);
    let value = encode(head(txid), txid, move |out| json.write_rows(&mut *rows, max_bytes, out)).await?;
    if value.len() > max_bytes { Err(too_large()) } else { Ok(Answer { value, txid }) }
}
