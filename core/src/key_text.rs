//! How stores spell a JSON key for other programs to read. It is part of the stored format.

use std::borrow::Cow;

/// Comes before a key that is spelled as JSON and not as a plain string.
const JSON_KEY: &[u8] = b"json:";

/// Appends a string without its quotes, and any other key as `json:` and its JSON.
pub fn encode(key: &[u8], out: &mut Vec<u8>) {
    let plain = match key {
        [b'"', text @ .., b'"'] if !text.contains(&b'\\') => Some(Cow::Borrowed(text)),
        [b'"', ..] => serde_json::from_slice::<String>(key).ok().map(|text| Cow::Owned(text.into_bytes())),
        _ => None,
    };
    match plain {
        Some(text) if !text.starts_with(JSON_KEY) => out.extend_from_slice(&text),
        _ => {
            out.extend_from_slice(JSON_KEY);
            out.extend_from_slice(key);
        }
    }
}

/// The JSON of a key that is so spelled.
pub fn decode(text: &[u8]) -> anyhow::Result<Cow<'_, [u8]>> {
    match text.strip_prefix(JSON_KEY) {
        Some(json) => Ok(json.into()),
        None => Ok(serde_json::to_vec(str::from_utf8(text)?)?.into()),
    }
}
