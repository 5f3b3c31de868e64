//! Limits, checks and messages for connectors that talk to a server.

use std::fmt;
use std::ops::ControlFlow;
use std::time::Duration;

use crate::error::{Error, ErrorKind};
use crate::store::{BackingMap, Cursor, MapSpec, Record, Role, Scan};

/// How long to wait for a server, unless the user says otherwise.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// How many connections a store keeps open while nothing uses them.
pub const MAX_IDLE: usize = 8;

/// The most entries that a scan asks a server for at once.
pub const SCAN_PAGE: usize = 2048;

/// The longest name of a topology, state, spout or sink, in bytes.
pub const MAX_NAME: usize = 48;

/// Keeps a time-out between 1 ms and a day.
///
/// Sockets and servers read zero as "wait for ever", and PostgreSQL counts milliseconds in 31 bits.
pub fn clamp_timeout(timeout: Duration) -> Duration {
    timeout.clamp(Duration::from_millis(1), Duration::from_secs(24 * 60 * 60))
}

/// An error of the kind [`ErrorKind::Config`].
pub fn config_error(message: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Config, message)
}

/// The outage of a server that did not answer in time.
pub fn timed_out(limit: Duration) -> Error {
    Error::new(ErrorKind::Unavailable, format_args!("the server did not answer within {limit:?}"))
}

/// Refuses a URL in which part of the password would be taken for the host, which messages show.
pub fn check_credentials(url: &str) -> Result<(), Error> {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    match rest.rsplit_once('@') {
        Some((credentials, _)) if credentials.contains(['@', '/', '?', '#']) => Err(config_error(
            "the store's URL is ambiguous; in a user name or password, write @ as %40, / as %2F, ? as %3F \
             and # as %23",
        )),
        _ => Ok(()),
    }
}

/// The path that a plain path or `file:///PATH` names, with no escapes. `None` for any other URL.
pub fn local_path(url: &str) -> Result<Option<&str>, Error> {
    match url.split_once("://") {
        Some(("file", path)) if path.starts_with('/') => Ok(Some(path)),
        Some(("file", _)) => Err(config_error("a local URL is `file:///PATH`, with no host")),
        Some(_) => Ok(None),
        None => Ok(Some(url)),
    }
}

/// Whether a name can stand in a table's name, a key or a metric's label as it is.
pub fn is_plain_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
    (1..=MAX_NAME).contains(&name.len()) && name.bytes().all(allowed)
}

/// Refuses a name that [`MapSpec::name`] does not allow, so that the rest need no escaping.
pub fn check_name(name: &str) -> Result<(), Error> {
    if is_plain_name(name) {
        return Ok(());
    }
    Err(config_error(format_args!(
        "the name {name:?} must be 1 to {MAX_NAME} ASCII letters, digits, `_` and `-`"
    )))
}

/// Refuses a write to a map that was opened read-only.
pub fn check_writable(map: &MapSpec) -> Result<(), Error> {
    if map.read_only {
        return Err(config_error(format_args!("{} was opened read-only", describe(map))));
    }
    Ok(())
}

/// Refuses data that a later version of Leister wrote.
pub fn check_format(found: i64, supported: i64) -> Result<(), Error> {
    if found <= supported {
        return Ok(());
    }
    let message = format!(
        "the data is in format {found}, and this version of Leister reads up to {supported}; upgrade Leister"
    );
    Err(Error::new(ErrorKind::Mismatch, message))
}

/// Refuses a key, value or write that is over a store's limit in bytes.
pub fn check_size(what: &str, size: usize, limit: usize) -> Result<(), Error> {
    if size <= limit {
        return Ok(());
    }
    let message =
        format!("a {what} of {size} bytes is over this store's limit of {limit}; shorten or split it");
    Err(Error::new(ErrorKind::Input, message))
}

/// The error for a [`Cursor::position`] that the map did not give.
pub fn bad_position() -> Error {
    Error::new(
        ErrorKind::Failed,
        "the scan's position is not one that this store gave; scan again from the start",
    )
}

/// Where a scan in the order of hashes goes on.
pub fn hash_at(cursor: &Cursor) -> Result<u64, Error> {
    match &cursor.position[..] {
        [] => Ok(0),
        position => position.try_into().map(u64::from_be_bytes).map_err(|_| bad_position()),
    }
}

/// Has such a scan go on at a hash, or end.
pub fn go_on_at(cursor: &mut Cursor, hash: Option<u64>) {
    match hash {
        Some(hash) => cursor.position = hash.to_be_bytes().into(),
        None => cursor.done = true,
    }
}

/// [`BackingMap::scan`], for a map that has its own [`BackingMap::scan_page`].
///
/// It cannot be the default: that of `scan_page` calls `scan`, so a map with neither would overflow its stack.
#[allow(clippy::type_complexity)]
pub fn scan_in_pages(
    map: &dyn BackingMap,
    scan: &Scan,
    visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<ControlFlow<()>>,
) -> anyhow::Result<()> {
    let mut cursor = Cursor::default();
    let mut flow = ControlFlow::Continue(());
    while !cursor.done && flow.is_continue() {
        map.scan_page(scan, &mut cursor, SCAN_PAGE, &mut |key, record| {
            if flow.is_continue() {
                flow = visit(key, record)?;
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// What messages call a map.
pub fn describe(map: &MapSpec) -> String {
    match map.role {
        Role::Log => format!("the batch log of `{}`", map.name),
        _ => format!("state `{}`", map.name),
    }
}

/// Cuts `items` into chunks of at most `max_items`. A chunk also ends once it has `max_bytes`.
pub fn chunks<T>(
    mut items: &[T],
    max_items: usize,
    max_bytes: usize,
    size: impl Fn(&T) -> usize,
) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fitting = items.iter().take(max_items).take_while(|item| {
            let fits = bytes < max_bytes;
            bytes += size(item);
            fits
        });
        items.split_off(..fitting.count()).filter(|chunk| !chunk.is_empty())
    })
}
