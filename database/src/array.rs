//! Splits the text of a PostgreSQL array, such as `{1,NULL,"a b",{2}}`.

use std::borrow::Cow;

pub(crate) enum Element<'a> {
    Null,
    Text(Cow<'a, str>),
    Array(&'a str),
}

/// `None` if it is no array.
pub(crate) fn elements(text: &str) -> Option<Vec<Element<'_>>> {
    // Bounds are written first unless they start at 1.
    let text = if text.starts_with('[') { text.split_once('=')?.1 } else { text };
    let inside = text.strip_prefix('{')?.strip_suffix('}')?;
    let mut elements = Vec::new();
    let (mut start, mut depth, mut quoted, mut escaped) = (0, 0, false, false);
    for (index, byte) in inside.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            _ if quoted => {}
            b'{' => depth += 1,
            b'}' => depth -= 1,
            b',' if depth == 0 => {
                elements.push(element(&inside[start..index]));
                start = index + 1;
            }
            _ => {}
        }
    }
    if !inside.is_empty() {
        elements.push(element(&inside[start..]));
    }
    Some(elements)
}

fn element(text: &str) -> Element<'_> {
    match text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) => {
            let mut chars = quoted.chars();
            let unescaped =
                || chars.next().and_then(|next| if next == '\\' { chars.next() } else { Some(next) });
            Element::Text(std::iter::from_fn(unescaped).collect())
        }
        None if text == "NULL" => Element::Null,
        None if text.starts_with('{') => Element::Array(text),
        None => Element::Text(text.into()),
    }
}
