//! The text of events.

use hyper::body::Bytes;

use crate::{Error, ErrorKind, Txid};

/// A comment. Writing it is how a subscriber that has gone is noticed.
pub(super) const KEEP_ALIVE: Bytes = Bytes::from_static(b":\n\n");

/// Tells this server's ids from those of an earlier one, whose txids may have meant other batches: a job that keeps
/// nothing, or that was restored, uses them again.
#[derive(Clone, Copy)]
pub(super) struct Run(u32);

impl Run {
    pub fn random() -> Self {
        Self(fastrand::u32(..))
    }

    /// The txid of `TXID-RUN` or of a bare `TXID`. `None` if the id is of another run.
    pub fn txid_of(self, id: &str) -> Result<Option<Txid>, String> {
        let (txid, run) = id.split_once('-').map_or((id, None), |(txid, run)| (txid, Some(run)));
        let txid = txid
            .parse()
            .map_err(|_| format!("{:?} is neither an event's id nor a txid", format!("{id:.64}")))?;
        Ok(run.is_none_or(|run| u32::from_str_radix(run, 16) == Ok(self.0)).then_some(txid))
    }

    /// An event whose entries `write` appends.
    pub fn event(
        self,
        kind: &str,
        txid: Txid,
        write: impl FnOnce(&mut Vec<u8>) -> anyhow::Result<()>,
    ) -> Result<Vec<u8>, Error> {
        let head = format!("event: {kind}\nid: {txid}-{:08x}\ndata: {{\"txid\":{txid},\"entries\":[", self.0);
        let start = head.len();
        let mut event = head.into_bytes();
        write(&mut event).map_err(|cause| {
            Error::new(ErrorKind::Failed, format_args!("an entry has no JSON form: {cause}"))
        })?;
        // Raw JSON in a value may have line ends as white space, and here they would end the field.
        event[start..].iter_mut().filter(|byte| matches!(byte, b'\r' | b'\n')).for_each(|byte| *byte = b' ');
        event.extend(b"]}\n\n");
        event.shrink_to_fit();
        Ok(event)
    }
}

/// The last event. It is not named `error`, which a browser gives for a lost connection.
pub(super) fn end(error: &Error) -> Bytes {
    format!("event: end\ndata: {}\n\n", serde_json::json!({ "errorMessage": error.to_string() })).into()
}
