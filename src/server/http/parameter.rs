//! The parameters in a URL.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

/// The first value of this name in a query, with its escapes undone.
pub(super) fn parameter<'a>(query: &'a str, name: &str) -> Option<Cow<'a, str>> {
    let value = query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
    Some(percent_decode_str(value).decode_utf8_lossy())
}
