//! A row as bytes: each cell's length in four big-endian bytes, or -1 for NULL, and then its text.
//!
//! That is how PostgreSQL sends a row, so its rows need no conversion.

/// Adds a cell to a row.
pub fn push(row: &mut Vec<u8>, cell: Option<&[u8]>) {
    row.extend(cell.map_or(-1, |text| text.len() as i32).to_be_bytes());
    row.extend_from_slice(cell.unwrap_or_default());
}

/// The cells of a row. They end early if it is cut short.
pub fn split(mut row: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
    std::iter::from_fn(move || {
        let length;
        (length, row) = row.split_first_chunk()?;
        match usize::try_from(i32::from_be_bytes(*length)) {
            Ok(length) => row.split_off(..length).map(Some),
            Err(_) => Some(None),
        }
    })
}

/// The cells of a row as strings.
pub fn texts(row: &[u8]) -> Vec<Option<String>> {
    split(row).map(|cell| cell.map(|text| String::from_utf8_lossy(text).into_owned())).collect()
}

/// The cells at these places, which are not NULL, as strings.
pub fn pick(row: &[u8], places: &[usize]) -> Vec<String> {
    let cell = |&place: &usize| split(row).nth(place).flatten().unwrap_or_default();
    places.iter().map(|place| String::from_utf8_lossy(cell(place)).into_owned()).collect()
}
