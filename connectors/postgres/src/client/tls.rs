//! TLS for PostgreSQL, which accepts the certificates that libpq does.

use std::sync::Arc;

use leister_core::Error;
use leister_core::tls;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::certificate::Certificate;
use super::settings::{Settings, Trust};

pub(super) fn connector(settings: &Settings) -> Result<MakeRustlsConnect, Error> {
    let algorithms = tls::provider().signature_verification_algorithms;
    let builder = tls::builder()?;
    let verifier = |ca_file| Arc::new(Verifier { algorithms, ca_file });
    let builder = match &settings.trust {
        Trust::Anyone => builder.dangerous().with_custom_certificate_verifier(verifier(None)),
        Trust::System => builder.with_root_certificates(tls::system_roots()),
        Trust::File(path) => {
            let (roots, certificates) = tls::read_roots(path)?;
            let ca_file = CaFile { roots, certificates };
            builder.dangerous().with_custom_certificate_verifier(verifier(Some(ca_file)))
        }
    };
    let mut client = match &settings.identity {
        None => builder.with_no_client_auth(),
        Some((certificate, key)) => builder.with_client_cert_resolver(tls::read_identity(certificate, key)?),
    };
    client.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(client))
}

#[derive(Debug)]
struct Verifier {
    algorithms: WebPkiSupportedAlgorithms,
    /// Without one, any certificate passes.
    ca_file: Option<CaFile>,
}

#[derive(Debug)]
struct CaFile {
    roots: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(file) = &self.ca_file else { return Ok(ServerCertVerified::assertion()) };
        let by_web_rules = ParsedCertificate::try_from(own).and_then(|own| {
            verify_server_cert_signed_by_trust_anchor(&own, &file.roots, others, now, self.algorithms.all)?;
            verify_server_name(&own, host)
        });
        if by_web_rules.is_err() {
            let own = Certificate::parse(own)?;
            if !own.is_for(host)? {
                return Err(CertificateError::NotValidForName.into());
            }
            own.verify_chain(others, &file.certificates, now, self.algorithms.all)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if ParsedCertificate::try_from(certificate).is_ok() {
            return crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms);
        }
        let scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = scheme.flat_map(|(_, algorithms)| algorithms.iter().copied());
        if !Certificate::parse(certificate)?.has_signed(message, signed.signature(), algorithms) {
            return Err(CertificateError::BadSignature.into());
        }
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = match ParsedCertificate::try_from(certificate) {
            Ok(parsed) => parsed.subject_public_key_info(),
            Err(_) => Certificate::parse(certificate)?.public_key()?,
        };
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
