//! Columns that are kept in the names of folders, such as `day=2026-03-01/`, as Hive has it.

use std::borrow::Cow;

use leister_lake::NULL;
use percent_encoding::percent_decode_str;

/// The column and the value that each folder of a file's path names, the innermost first.
fn in_path(path: &str) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    let pairs = path.rsplit('/').skip(1).filter_map(|folder| folder.split_once('='));
    pairs.map(|(name, value)| (percent_decode_str(name).decode_utf8_lossy(), value))
}

/// `None` for NULL.
pub(super) fn value_in_path<'a>(path: &'a str, column: &str) -> Result<Option<Cow<'a, str>>, String> {
    let Some((_, value)) = in_path(path).find(|(name, _)| name.eq_ignore_ascii_case(column)) else {
        return Err(format!(
            "the table is PARTITIONED BY `{column}`, and the file is in no folder `{column}=…`"
        ));
    };
    let value = (value != NULL).then(|| percent_decode_str(value).decode_utf8());
    value.transpose().map_err(|_| format!("the folder of `{column}` is not named in UTF-8"))
}
