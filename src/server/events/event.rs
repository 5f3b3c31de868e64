//! The text of events.

use hyper::body::Bytes;

use crate::{Error, Txid};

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

    /// What comes before an event's data.
    pub fn head(self, kind: &str, txid: Txid) -> String {
        format!("event: {kind}\nid: {txid}-{:08x}\ndata: ", self.0)
    }
}

/// The last event. It is not named `error`, which a browser gives for a lost connection.
pub(super) fn end(error: &Error) -> Bytes {
    format!("event: end\ndata: {}\n\n", serde_json::json!({ "errorMessage": error.to_string() })).into()
}
