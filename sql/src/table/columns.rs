use datafusion::arrow::datatypes::DataType;

use crate::syntax::Name;
use crate::syntax::types::renamed;

#[derive(Clone, Debug)]
pub(crate) struct TableColumn {
    pub name: Name,
    /// The fields of a `ROW` are as they were spelled.
    pub data_type: DataType,
    pub not_null: bool,
}

impl TableColumn {
    /// As queries see it.
    pub(crate) fn query_type(&self) -> DataType {
        renamed(&self.data_type, &mut str::to_lowercase)
    }
}

/// What a connector needs to know of its table.
#[derive(Clone, Copy)]
pub(crate) struct Columns<'a> {
    /// Those that are not computed.
    pub all: &'a [TableColumn],
    pub primary_key: &'a [usize],
    pub partitioned_by: &'a [usize],
}

impl<'a> Columns<'a> {
    /// Those that records hold, with their places. The others are in the names of folders.
    pub(crate) fn in_records(self) -> impl Iterator<Item = (usize, &'a TableColumn)> {
        self.all.iter().enumerate().filter(move |(at, _)| !self.partitioned_by.contains(at))
    }
}

/// The types of a `MAP`'s keys and values.
pub(super) fn entry_types(data_type: &DataType) -> Option<(&DataType, &DataType)> {
    let DataType::Map(entry, _) = data_type else { return None };
    let DataType::Struct(both) = entry.data_type() else { return None };
    Some((both.first()?.data_type(), both.last()?.data_type()))
}
