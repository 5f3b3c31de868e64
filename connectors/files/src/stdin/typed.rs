//! Standard input as CSV or JSON.

use std::fmt;
use std::sync::{Arc, OnceLock};

use leister_core::spout::{Batch, Committed, Next, Open, Spout};
use leister_core::{Error, ErrorKind, Guarantee};
use leister_formats::{Format, RecordDecoder};

use super::StdinSpout;

/// A [`StdinSpout`] that reads records of any format of text.
///
/// ```
/// use leister::format::Format;
/// use leister::spout::StdinSpout;
///
/// let pairs = StdinSpout::lines().decode(Format::<(String, u64)>::csv().without_header());
/// ```
pub struct TypedStdinSpout<T> {
    spout: StdinSpout,
    format: Format<T>,
    /// The reading thread sets it before the first record, once it has seen any header.
    decoder: Arc<OnceLock<RecordDecoder<T>>>,
}

impl StdinSpout {
    /// Reads the same stream in this format, whose options take the place of the spout's.
    pub fn decode<T>(self, format: Format<T>) -> TypedStdinSpout<T> {
        TypedStdinSpout { spout: self, format, decoder: Arc::default() }
    }
}

impl<T: Send + 'static> Spout for TypedStdinSpout<T> {
    type Item = T;

    fn guarantee(&self) -> Guarantee {
        self.spout.guarantee()
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        if self.format.has_blocks() {
            let rule = "Parquet and Avro are read from files, and not from standard input";
            return Err(Error::new(ErrorKind::Config, rule).into());
        }
        self.spout.start(context, self.format.clone(), self.decoder.clone())
    }

    fn next_batch(&mut self, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        self.spout.fill(batch, || self.decoder.get().cloned())
    }

    fn committed(&mut self, context: &Committed) -> anyhow::Result<()> {
        self.spout.committed(context)
    }
}

impl<T> fmt::Debug for TypedStdinSpout<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedStdinSpout").field("format", &self.format).finish_non_exhaustive()
    }
}
