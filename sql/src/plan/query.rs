use datafusion::arrow::datatypes::SchemaRef;

use super::node::Plan;

/// A query whose rows the job keeps or sends somewhere.
#[derive(Clone)]
pub(crate) struct Query {
    pub plan: Plan,
    /// Its names are in lower case.
    pub schema: SchemaRef,
}
