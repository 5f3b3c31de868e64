//! What `SET` and `SHOW` see. Only `statement_timeout` changes anything.

use std::collections::BTreeMap;
use std::time::Duration;

use super::error::{Error, INVALID_VALUE, LIMIT, NO_SUCH_SETTING, Result, UNSUPPORTED};
use crate::read::SERVER_VERSION;

const MOST_SETTINGS: usize = 100;
const SETTING_BYTES: usize = 1024;

/// A client is told these at the start. Setting one has no effect.
pub(super) const REPORTED: [(&str, &str); 9] = [
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO, MDY"),
    ("default_transaction_read_only", "on"),
    ("integer_datetimes", "on"),
    ("IntervalStyle", "postgres"),
    ("server_encoding", "UTF8"),
    ("server_version", SERVER_VERSION),
    ("standard_conforming_strings", "on"),
    ("TimeZone", "UTC"),
];
const OTHERS: [(&str, &str); 8] = [
    ("application_name", ""),
    ("default_transaction_isolation", "read committed"),
    ("max_identifier_length", "63"),
    ("search_path", "public"),
    ("server_version_num", "150000"),
    ("statement_timeout", "0"),
    ("transaction_isolation", "read committed"),
    ("transaction_read_only", "on"),
];

#[derive(Clone, Default)]
pub(super) struct Settings {
    /// By name, in lower case.
    values: BTreeMap<String, String>,
    pub timeout: Option<Duration>,
}

impl Settings {
    /// `None` resets it.
    pub(super) fn set(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        let name = name.to_lowercase();
        let Some(value) = value else {
            self.timeout = self.timeout.filter(|_| name != "statement_timeout");
            self.values.remove(&name);
            return Ok(());
        };
        let is_full = self.values.len() >= MOST_SETTINGS && !self.values.contains_key(&name);
        if is_full || name.len() + value.len() > SETTING_BYTES {
            let message =
                format!("a session has at most {MOST_SETTINGS} settings, of {SETTING_BYTES} bytes each");
            return Err(Error::new(LIMIT, message));
        }
        let plain = value.to_lowercase().replace(['-', '_', ' '], "");
        match &*name {
            "client_encoding" if !matches!(&*plain, "utf8" | "unicode") => {
                return Err(Error::new(UNSUPPORTED, "the only encoding is UTF8"));
            }
            "transaction_isolation" | "default_transaction_isolation" => check_isolation(&plain)?,
            "statement_timeout" => {
                let time = duration(&value.to_lowercase().replace(' ', ""))?;
                self.timeout = Some(time).filter(|time| !time.is_zero());
            }
            _ => {}
        }
        self.values.insert(name, value.to_owned());
        Ok(())
    }

    pub(super) fn get(&self, name: &str) -> Result<&str> {
        let among = |known: &[(&str, &'static str)]| {
            known.iter().find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1)
        };
        let value = among(&REPORTED).or(self.values.get(name).map(String::as_str)).or(among(&OTHERS));
        value.ok_or_else(|| Error::new(NO_SUCH_SETTING, format_args!("there is no setting '{name}'")))
    }
}

/// Refuses words that ask for more than `READ COMMITTED`.
pub(super) fn check_isolation(words: &str) -> Result<()> {
    if !words.contains("serializable") && !words.contains("repeatable") {
        return Ok(());
    }
    Err(Error::new(
        UNSUPPORTED,
        "each query reads a batch of its own, so the isolation level is READ COMMITTED",
    ))
}

fn duration(text: &str) -> Result<Duration> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let units = [("", 1), ("ms", 1), ("s", 1000), ("min", 60_000), ("h", 3_600_000)];
    let unit = units.into_iter().find(|it| it.0 == unit);
    let millis = unit.and_then(|(_, millis)| digits.parse::<u64>().ok()?.checked_mul(millis));
    millis
        .map(Duration::from_millis)
        .ok_or_else(|| Error::new(INVALID_VALUE, "write a time such as 500 or '5s'"))
}
