use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Expr;
use leister::time::EventTime;

use super::columns::{Columns, TableColumn};
use super::connector::Connector;
use super::selection::Selection;
use crate::syntax::Name;
use crate::syntax::types::TIMESTAMP;

/// Every job has it. Its rows are those that the job sets aside.
pub(crate) const DEAD_LETTERS: &str = "dead_letters";

pub(crate) struct Table {
    pub name: Name,
    /// Those that are not computed.
    pub columns: Vec<TableColumn>,
    pub watermark: Option<Watermark>,
    pub primary_key: Vec<usize>,
    pub partitioned_by: Vec<usize>,
    pub connector: Box<dyn Connector>,
}

pub(crate) struct Watermark {
    /// If it is computed, a scan has it after all others.
    pub column: usize,
    pub name: String,
    pub computed: Option<Expr>,
    /// The columns and fields that it is read from.
    pub paths: Vec<Vec<usize>>,
    pub rule: EventTime,
}

impl Table {
    pub(crate) fn layout(&self) -> Columns<'_> {
        Columns { all: &self.columns, primary_key: &self.primary_key, partitioned_by: &self.partitioned_by }
    }

    fn computed_time(&self) -> Option<&Watermark> {
        self.watermark.as_ref().filter(|watermark| watermark.computed.is_some())
    }

    pub(crate) fn scan_types(&self) -> Vec<DataType> {
        self.columns
            .iter()
            .map(TableColumn::query_type)
            .chain(self.computed_time().map(|_| TIMESTAMP))
            .collect()
    }

    pub(crate) fn scan_names(&self) -> Vec<String> {
        self.columns
            .iter()
            .map(|column| &column.name.name)
            .chain(self.computed_time().map(|it| &it.name))
            .cloned()
            .collect()
    }

    pub(crate) fn always_read(&self) -> Selection {
        let mut selection = Selection::default();
        selection.extend(self.watermark.iter().flat_map(|watermark| watermark.paths.clone()));
        selection.extend(self.primary_key.iter().map(|&column| vec![column]));
        selection
    }
}
