//! What connectors share to set up TLS with rustls.

use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ConfigBuilder, InconsistentKeys, RootCertStore, WantsVerifier};

use crate::error::Error;
use crate::remote::config_error;

/// The program's provider, or else `ring`, which builds with a C compiler alone. Installing one is left to the
/// program, so rustls must never be asked for its default.
#[allow(deprecated)]
pub fn provider() -> Arc<CryptoProvider> {
    CryptoProvider::get_default().cloned().unwrap_or_else(|| rustls::crypto::ring::default_provider().into())
}

/// The start of a client's settings, on that provider.
pub fn builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, Error> {
    ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(config_error)
}

/// The authorities in a PEM file, or else the system's.
pub fn roots(ca_file: Option<&Path>) -> Result<RootCertStore, Error> {
    ca_file.map_or_else(|| Ok(system_roots()), |path| Ok(read_roots(path)?.0))
}

/// The authorities that the operating system trusts.
pub fn system_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}

/// The authorities in a PEM file, and their certificates.
pub fn read_roots(path: &Path) -> Result<(RootCertStore, Vec<CertificateDer<'static>>), Error> {
    let read = || {
        let mut roots = RootCertStore::empty();
        let certificates = read_certificates(path)?;
        certificates
            .iter()
            .try_for_each(|certificate| roots.add(certificate.clone()))
            .map_err(config_error)?;
        Ok((roots, certificates))
    };
    read().map_err(|error: Error| error.at(format_args!("the CA file {}", path.display())))
}

/// The certificates in a PEM file, of which there must be at least one.
pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let certificates: Vec<_> =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(config_error)?;
    if certificates.is_empty() {
        return Err(config_error("it holds no certificate in PEM form"));
    }
    Ok(certificates)
}

/// A client's certificate and key from PEM files, for `with_client_cert_resolver`. Unlike `with_client_auth_cert`,
/// this takes a version 1 certificate, which servers' own guides make.
pub fn read_identity(certificate: &Path, key: &Path) -> Result<Arc<SingleCertAndKey>, Error> {
    let chain = read_certificates(certificate)
        .map_err(|error| error.at(format_args!("the client certificate {}", certificate.display())))?;
    let refuse = |why: &str| config_error(format_args!("the client key {} {why}", key.display()));
    // A parser's message could quote the key.
    let der = PrivateKeyDer::from_pem_file(key).ok();
    let signer = der.and_then(|der| provider().key_provider.load_private_key(der).ok());
    let signer = signer.ok_or_else(|| refuse("is not a readable, unencrypted private key in PEM form"))?;
    let identity = CertifiedKey::new(chain, signer);
    if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
        return Err(refuse("does not belong to the certificate"));
    }
    Ok(Arc::new(identity.into()))
}

/// Whether an I/O error is TLS turning the peer down, which no retry mends.
pub fn is_refusal(error: &std::io::Error) -> bool {
    error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>())
}
