//! TLS to the nodes.

use std::sync::Arc;

use leister_core::remote::config_error;
use leister_core::{Error, tls};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};

use crate::settings::Settings;

pub(crate) fn config(settings: &Settings) -> Result<Arc<ClientConfig>, Error> {
    let roots = tls::roots(settings.ca_file.as_deref())?;
    let verifier = Verifier {
        inner: WebPkiServerVerifier::builder_with_provider(roots.into(), tls::provider())
            .build()
            .map_err(config_error)?,
        names: settings.hosts.iter().filter_map(|(name, _)| name.clone().try_into().ok()).collect(),
    };
    let builder = tls::builder()?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let Some((certificate, key)) = &settings.identity else {
        return Ok(builder.with_no_client_auth().into());
    };
    Ok(builder.with_client_cert_resolver(tls::read_identity(certificate, key)?).into())
}

/// The driver knows a node only by its address. This also takes a certificate for a host that the URL names.
#[derive(Debug)]
struct Verifier {
    inner: Arc<WebPkiServerVerifier>,
    names: Vec<ServerName<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        address: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let verify = |name: &ServerName<'_>| {
            self.inner.verify_server_cert(certificate, intermediates, name, ocsp, now)
        };
        verify(address).or_else(|error| self.names.iter().find_map(|name| verify(name).ok()).ok_or(error))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.inner.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.inner.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.inner.supported_verify_schemes()
    }
}
