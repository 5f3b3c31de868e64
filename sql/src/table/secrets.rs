//! What options take from the environment.

use std::cmp::Reverse;

use crate::mistake::{Mistake, Result};

/// The variables that a table's options use, with their values.
#[derive(Clone, Default)]
pub(super) struct Secrets(Vec<(String, String)>);

impl Secrets {
    /// Replaces each `${NAME}`. `$${` stands for `${`.
    pub(super) fn expand(&mut self, mut text: &str) -> Result<String> {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once("${") {
            expanded += before;
            if before.ends_with('$') {
                expanded.push('{');
                text = rest;
                continue;
            }
            let is_name =
                |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
            let (name, rest) = rest.split_once('}').filter(|(name, _)| is_name(name)).ok_or_else(|| {
                Mistake::new("a variable is written as ${NAME}")
                    .help("for the characters themselves, write $${")
            })?;
            let value = std::env::var(name).map_err(|_| {
                Mistake::new(format_args!("the environment has no variable {name} that holds text"))
            })?;
            expanded += &value;
            self.0.extend((!value.is_empty()).then(|| (name.to_owned(), value)));
            text = rest;
        }
        // One may be a part of another.
        self.0.sort_by_key(|(_, value)| Reverse(value.len()));
        Ok(expanded + text)
    }

    /// Puts the names of the variables back in the place of their values.
    pub(super) fn hide(&self, message: &str) -> String {
        self.0
            .iter()
            .fold(message.to_owned(), |text, (name, value)| text.replace(value, &format!("${{{name}}}")))
    }
}
