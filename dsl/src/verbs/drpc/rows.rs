//! A reply as Storm writes it: a JSON array with an array for each tuple.

use serde::Serialize;

use crate::encoding::to_json_row;
use crate::tuples::{AnyValue, unbox};
use crate::{Error, ErrorKind};

pub(super) fn to_json<T: Serialize + 'static>(rows: AnyValue, max_bytes: usize) -> Result<String, Error> {
    let mut json = String::from("[");
    for (index, tuple) in unbox::<Vec<T>>(rows).iter().enumerate() {
        let row = to_json_row(tuple)
            .map_err(|cause| Error::new(ErrorKind::Failed, format!("a row is not JSON: {cause}")))?;
        json.extend([if index == 0 { "" } else { "," }, &row]);
        if json.len() >= max_bytes {
            let message =
                format!("the reply is over the limit of {max_bytes} bytes; raise `max_reply_bytes`");
            return Err(Error::new(ErrorKind::Input, message));
        }
    }
    Ok(json + "]")
}
