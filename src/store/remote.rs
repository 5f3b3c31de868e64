//! What the stores that live on a server have in common.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::store::{MapSpec, Role};
use crate::{Error, ErrorKind};

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// How many connections a store keeps open while nothing uses them.
pub(crate) const MAX_IDLE: usize = 8;

const MAX_NAME: usize = 48;

/// Sockets and servers read zero as "wait for ever", and PostgreSQL counts milliseconds in 31 bits.
pub(crate) fn clamp_timeout(timeout: Duration) -> Duration {
    timeout.clamp(Duration::from_millis(1), Duration::from_secs(24 * 60 * 60))
}

pub(crate) fn config(message: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Config, message)
}

/// Refuses a URL in which part of the password would be taken for the host, which messages show.
pub(crate) fn check_credentials(url: &str) -> Result<(), Error> {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    match rest.rsplit_once('@') {
        Some((credentials, _)) if credentials.contains(['@', '/', '?', '#']) => Err(config(
            "the store's URL is ambiguous; in a user name or password, write @ as %40, / as %2F, ? as %3F \
             and # as %23",
        )),
        _ => Ok(()),
    }
}

pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
    if (1..=MAX_NAME).contains(&name.len()) && name.bytes().all(allowed) {
        return Ok(());
    }
    Err(config(format_args!("the name {name:?} must be 1 to {MAX_NAME} ASCII letters, digits, `_` and `-`")))
}

pub(crate) fn check_writable(map: &MapSpec) -> Result<(), Error> {
    if map.read_only {
        return Err(config(format_args!("{} was opened read-only", describe(map))));
    }
    Ok(())
}

pub(crate) fn check_format(found: i64, supported: i64) -> Result<(), Error> {
    if found <= supported {
        return Ok(());
    }
    let message = format!(
        "the data is in format {found}, and this version of Leister reads up to {supported}; upgrade Leister"
    );
    Err(Error::new(ErrorKind::Mismatch, message))
}

pub(crate) fn check_size(what: &str, size: usize, limit: usize) -> Result<(), Error> {
    if size <= limit {
        return Ok(());
    }
    let message =
        format!("a {what} of {size} bytes is over this store's limit of {limit}; shorten or split it");
    Err(Error::new(ErrorKind::Input, message))
}

pub(crate) fn describe(map: &MapSpec) -> String {
    match map.role {
        Role::Log => format!("the batch log of `{}`", map.name),
        _ => format!("state `{}`", map.name),
    }
}

/// Cuts `items` into chunks of at most `max_items`. A chunk also ends once it has `max_bytes`.
pub(crate) fn chunks<T>(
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

/// The program's provider, or else `ring`, which builds with a C compiler alone. Installing one is left to the
/// program, so rustls must never be asked for its default.
#[allow(deprecated)]
pub(crate) fn tls_provider() -> Arc<CryptoProvider> {
    CryptoProvider::get_default().cloned().unwrap_or_else(|| rustls::crypto::ring::default_provider().into())
}

pub(crate) fn system_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}

/// The authorities in a PEM file, and their certificates.
pub(crate) fn read_roots(path: &Path) -> Result<(RootCertStore, Vec<CertificateDer<'static>>), Error> {
    let read = || {
        let mut roots = RootCertStore::empty();
        let certificates = read_certificates(path)?;
        certificates.iter().try_for_each(|certificate| roots.add(certificate.clone())).map_err(config)?;
        Ok((roots, certificates))
    };
    read().map_err(|error: Error| error.at(format_args!("the CA file {}", path.display())))
}

pub(crate) fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let certificates: Vec<_> =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(config)?;
    if certificates.is_empty() {
        return Err(config("it holds no certificate in PEM form"));
    }
    Ok(certificates)
}

/// Whether an I/O error is TLS turning the peer down, which no retry mends.
pub(crate) fn is_tls_refusal(error: &std::io::Error) -> bool {
    error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>())
}
