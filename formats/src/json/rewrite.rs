//! Respells the times and numbers in a JSON text, so that any type reads them.

use std::borrow::Cow;

use leister_core::time::TimeFormat;
use memchr::memchr2;

use crate::number::whole;

/// The text with the values of the named fields as RFC 3339. A field inside another is named as `outer.inner`.
pub(crate) fn with_times<'a>(json: &'a str, times: &[(String, TimeFormat)]) -> Result<Cow<'a, str>, String> {
    rewrite(json, |path, value| {
        let Some((_, format)) = times.iter().find(|(field, _)| field == path) else { return Ok(None) };
        let text = unquoted(value);
        if text.trim().is_empty() {
            return Ok(Some("null".to_owned()));
        }
        let time = format.parse(&text).map_err(|cause| format!("field `{path}`: {cause}"))?;
        Ok(Some(format!("\"{time}\"")))
    })
}

/// The text with `4.0` as `4`, padded so that errors keep their columns.
pub(crate) fn with_integers(json: &str) -> Result<Cow<'_, str>, String> {
    rewrite(json, |_, value| {
        let is_float = !value.starts_with('"') && value.contains(['.', 'e', 'E']);
        let digits = (is_float && serde_json::from_str::<f64>(value).is_ok()).then(|| whole(value)).flatten();
        Ok(digits.map(|digits| format!("{digits:>len$}", len = value.len().min(u16::MAX.into()))))
    })
}

/// Offers each string and number, with the path of its field, for replacement. The text need not be valid.
fn rewrite<'a>(
    json: &'a str,
    replace: impl Fn(&str, &str) -> Result<Option<String>, String>,
) -> Result<Cow<'a, str>, String> {
    let mut out = String::new();
    let mut copied = 0;
    // Where the path of each open object ends.
    let mut path = String::new();
    let mut objects = Vec::new();
    let mut at = 0;
    while let Some(&byte) = json.as_bytes().get(at) {
        let rest = &json.as_bytes()[at..];
        let len = match byte {
            b'"' => string_len(rest),
            b'-' | b'0'..=b'9' => {
                rest.iter().take_while(|b| b"+-.eE".contains(b) || b.is_ascii_digit()).count()
            }
            _ => {
                match byte {
                    b'{' => objects.push(path.len()),
                    b'}' => path.truncate(objects.pop().unwrap_or(0)),
                    _ => {}
                }
                at += 1;
                continue;
            }
        };
        let token = &json[at..at + len];
        if rest[len..].trim_ascii_start().starts_with(b":") {
            path.truncate(objects.last().copied().unwrap_or(0));
            path.extend([if objects.len() > 1 { "." } else { "" }, &unquoted(token)]);
        } else if let Some(new) = replace(&path, token)? {
            out.extend([&json[copied..at], &new]);
            copied = at + len;
        }
        at += len;
    }
    Ok(if copied == 0 { json.into() } else { (out + &json[copied..]).into() })
}

/// The length of the string that starts `bytes`, with its quotes.
fn string_len(bytes: &[u8]) -> usize {
    let mut at = 1;
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr2(b'"', b'\\', rest)) {
        if bytes[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    bytes.len()
}

fn unquoted(token: &str) -> Cow<'_, str> {
    match token.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if !text.contains('\\') => text.into(),
        Some(_) => serde_json::from_str::<String>(token).map_or(token.into(), Cow::Owned),
        None => token.into(),
    }
}
