//! What the connectors of databases share: their address, and the import of a table.

use std::time::Duration;

use leister::spout::{Database, TableSpout};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::mistake::Result;
use crate::table::connector::{Reading, Source};
use crate::table::decode::{Clocks, RowSeed, Rules, Syntax};
use crate::table::options::{Options, With};

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// From `'url'`, or from `'hostname'` and what goes with it. It has the `'username'` and `'password'`.
pub(super) fn url(options: &Options, scheme: &str) -> Result<String> {
    let [user, password] = ["username", "password"].map(|key| options.text(key).map(encoded));
    let url = match options.text("hostname") {
        Some(host) => {
            let port = options.number("port")?.map_or(String::new(), |port| format!(":{port}"));
            format!("{scheme}://{host}{port}/{}", encoded(options.required("database-name")?))
        }
        None => options.required("url")?.trim().trim_start_matches("jdbc:").to_owned(),
    };
    if user.is_none() && password.is_none() {
        return Ok(url);
    }
    let (scheme, rest) = url
        .split_once("://")
        .ok_or_else(|| options.mistake("url", format_args!("'url' must start with {scheme}://")))?;
    let at = rest[..rest.find(['/', '?']).unwrap_or(rest.len())].rfind('@');
    let (login, rest) = at.map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]));
    let (own_user, own_password) = login.split_once(':').map_or((login, None), |(a, b)| (a, Some(b)));
    let password =
        password.as_deref().or(own_password).map_or(String::new(), |password| format!(":{password}"));
    Ok(format!("{scheme}://{}{password}@{rest}", user.as_deref().unwrap_or(own_user)))
}

/// A column that the table lacks is refused by the spout. A field of a JSON value may be missing.
pub(super) fn rules(options: &Options) -> Result<Rules> {
    Ok(Rules {
        syntax: Syntax::Typed,
        clocks: Clocks::new(options)?,
        may_lack: Some(true),
        null_literal: None,
    })
}

/// Reads a table's rows once, or those that come to it.
pub(super) struct Import {
    rules: Rules,
    rising: Option<String>,
    poll_interval: Option<Duration>,
    connections: Option<u64>,
    commits_within: Option<Duration>,
}

impl Import {
    pub(super) fn new(options: &Options) -> Result<Self> {
        Ok(Self {
            rules: rules(options)?,
            rising: options.text("rising-column").map(str::to_owned),
            poll_interval: options.duration("scan.poll-interval")?,
            connections: options.number("scan.connections")?,
            commits_within: options.duration("scan.assume-commits-within")?,
        })
    }

    pub(super) fn read(&self, database: impl Database, table: &str, reading: &Reading<'_>) -> Result<Source> {
        let spout = TableSpout::with_seed(database, table, RowSeed::new(reading, &self.rules)?)
            .with(self.rising.as_ref(), TableSpout::rising)
            .when(reading.mode.follow && self.rising.is_some(), TableSpout::follow)
            .with(self.poll_interval, TableSpout::poll_interval)
            .with(self.connections, |spout, count| spout.connections(count as usize))
            .with(self.commits_within, TableSpout::assume_commits_within);
        Ok(Source::Rows(reading.spout(spout)))
    }
}
