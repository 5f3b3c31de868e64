//! What a program can do with the views of a job that has been built.

use std::fmt;

use leister::{Change, Error, ErrorKind, Stream};
use serde::de::DeserializeOwned;

use crate::build::Built;
use crate::script::{Script, Target};
use crate::table::to_tuples;

/// The materialized views of a [`Job`](crate::Job).
pub struct Views {
    pub(crate) script: Script,
    pub(crate) built: Built,
}

impl Views {
    /// Each batch's net changes to a view, in no order. Its columns go to the fields of `T` by name, a `DECIMAL` as text. A
    /// row that does not fit stops the job.
    pub fn changes<T: DeserializeOwned + Send + 'static>(&mut self, view: &str) -> Result<Stream<Change<T>>, Error> {
        let name = view.to_lowercase();
        let output = self.script.outputs.iter().find(|output| output.name == name && matches!(output.target, Target::View));
        let output = output.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no materialized view '{view}'")))?;
        let builder = &mut self.built.builder;
        builder.begin(&name);
        let rows = builder.net(&output.query.plan).map_err(|mistake| Error::new(ErrorKind::Topology, mistake))?;
        builder.finish();
        Ok(to_tuples(rows, view, &output.query.schema, &self.script.spellings))
    }
}

impl fmt::Debug for Views {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.built.views.keys()).finish()
    }
}
