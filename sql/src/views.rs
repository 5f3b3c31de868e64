//! What a program can do with the views of a job that has been built.

use std::fmt;
use std::sync::Arc;

use leister::{Answer, Change, Client, Error, ErrorKind, Stream};
use serde::de::DeserializeOwned;

use crate::build::Built;
use crate::read::{Limits, Reader};
use crate::script::{Script, Target};
use crate::table::to_tuples;

/// The materialized views of a [`Job`](crate::Job).
pub struct Views {
    pub(crate) script: Script,
    pub(crate) built: Built,
    pub(crate) reader: Arc<Reader>,
}

impl Views {
    /// Runs a `SELECT` over the views of the running topology, as of one committed batch, and blocks until it is done. It
    /// gives a JSON array of rows, as a DRPC function does. A query may take 30 seconds and 512 MiB, and give a million rows.
    pub fn select(&self, client: &Client, sql: &str) -> Result<Answer<String>, Error> {
        let answer = self.reader.select(client, sql, Limits::DEFAULT)?;
        Ok(Answer::new(answer.value.json(), answer.txid))
    }

    /// Each batch's net changes to a view, in no order. Its columns go to the fields of `T` by name, a `DECIMAL` as text. A
    /// row that does not fit stops the job.
    pub fn changes<T: DeserializeOwned + Send + 'static>(
        &mut self,
        view: &str,
    ) -> Result<Stream<Change<T>>, Error> {
        let name = view.to_lowercase();
        let output = self
            .script
            .outputs
            .iter()
            .find(|output| output.name == name && matches!(output.target, Target::View));
        let output = output.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("there is no materialized view '{view}'"))
        })?;
        let builder = &mut self.built.builder;
        builder.begin(&name);
        let rows =
            builder.net(&output.query.plan).map_err(|mistake| Error::new(ErrorKind::Topology, mistake))?;
        builder.finish();
        Ok(to_tuples(rows, view, &output.query.schema, &self.script.spellings))
    }
}

impl fmt::Debug for Views {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.built.views.keys()).finish()
    }
}
