//! Checks the certificates that libpq accepts and the web's rules do not.
//!
//! PostgreSQL's manual makes three such kinds: version 1, marked as an authority, and with the host only in the
//! common name. They are checked against the user's CA file alone, never the system's authorities. Whatever
//! restricts a certificate in a way that is not implemented here, such as a name constraint, fails it.

use std::net::IpAddr;

use rustls::CertificateError;
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use x509_cert::Version;
use x509_cert::der::asn1::AnyRef;
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::{rfc4519::COMMON_NAME, rfc5280::ID_KP_SERVER_AUTH};
use x509_cert::der::{Decode, Encode, EncodeValue, Reader, SliceReader};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName};
use x509_cert::spki::AlgorithmIdentifierOwned;

/// How many of the certificates that follow the server's own are looked at.
const MAX_INTERMEDIATES: usize = 8;

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

pub(super) struct Certificate<'a> {
    /// The bytes that the issuer signed.
    signed: &'a [u8],
    parsed: x509_cert::Certificate,
}

impl<'a> Certificate<'a> {
    pub fn parse(der: &'a [u8]) -> Result<Self, CertificateError> {
        let parse = || {
            let signed = SliceReader::new(AnyRef::from_der(der)?.value())?.tlv_bytes()?;
            Ok(Self { signed, parsed: Decode::from_der(der)? })
        };
        parse().map_err(bad_encoding)
    }

    pub fn public_key(&self) -> Result<SubjectPublicKeyInfoDer<'static>, CertificateError> {
        Ok(self.parsed.tbs_certificate.subject_public_key_info.to_der().map_err(bad_encoding)?.into())
    }

    /// Whether this certificate's key made the signature, by one of these algorithms.
    pub fn has_signed(
        &self,
        message: &[u8],
        signature: &[u8],
        mut algorithms: impl Iterator<Item = Algorithm>,
    ) -> bool {
        let key = &self.parsed.tbs_certificate.subject_public_key_info;
        algorithms.any(|algorithm| {
            is_encoded_as(&key.algorithm, &algorithm.public_key_alg_id())
                && algorithm.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok()
        })
    }

    /// As in libpq, the common name counts only if there is no alternative name of the host's kind.
    pub fn is_for(&self, host: &ServerName<'_>) -> Result<bool, CertificateError> {
        let text = host.to_str();
        let address = text.parse().ok().map(|address| match address {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        });
        let mut has_same_kind = false;
        for name in self.extension::<SubjectAltName>()?.into_iter().flat_map(|names| names.0) {
            let (matches, same_kind) = match name {
                GeneralName::DnsName(name) => (name_matches(name.as_bytes(), &text), address.is_none()),
                GeneralName::IpAddress(own) => {
                    (address.as_deref() == Some(own.as_bytes()), address.is_some())
                }
                _ => continue,
            };
            if matches {
                return Ok(true);
            }
            has_same_kind |= same_kind;
        }
        let mut attributes = self.parsed.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
        let common_name = attributes.find(|attribute| attribute.oid == COMMON_NAME);
        Ok(!has_same_kind && common_name.is_some_and(|name| name_matches(name.value.value(), &text)))
    }

    /// Passes if this certificate is among `trusted`, or leads to one of them through `intermediates`.
    pub fn verify_chain(
        self,
        intermediates: &'a [CertificateDer<'a>],
        trusted: &'a [CertificateDer<'a>],
        now: UnixTime,
        algorithms: &[Algorithm],
    ) -> Result<(), CertificateError> {
        self.check_usable(now)?;
        let trusted: Vec<_> = trusted.iter().flat_map(|der| Self::parse(der)).collect();
        if trusted.iter().any(|root| root.signed == self.signed) {
            return Ok(());
        }
        let mut unused: Vec<_> =
            intermediates.iter().take(MAX_INTERMEDIATES).flat_map(|der| Self::parse(der)).collect();
        let mut subject = self;
        let mut depth = 0;
        loop {
            let vouches = |issuer: &Self, is_root| {
                issuer.check_usable(now).is_ok()
                    && issuer.may_issue(depth, is_root) == Ok(true)
                    && issuer.has_issued(&subject, algorithms)
            };
            if trusted.iter().any(|root| vouches(root, true)) {
                return Ok(());
            }
            let next = unused.iter().position(|issuer| vouches(issuer, false));
            subject = unused.remove(next.ok_or(CertificateError::UnknownIssuer)?);
            depth += 1;
        }
    }

    /// What every certificate of a chain must pass.
    fn check_usable(&self, now: UnixTime) -> Result<(), CertificateError> {
        let body = &self.parsed.tbs_certificate;
        if now.as_secs() < body.validity.not_before.to_unix_duration().as_secs() {
            return Err(CertificateError::NotValidYet);
        }
        if now.as_secs() >= body.validity.not_after.to_unix_duration().as_secs() {
            return Err(CertificateError::Expired);
        }
        let known = [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID, SubjectAltName::OID];
        let mut unknown = body.extensions.iter().flatten().filter(|it| !known.contains(&it.extn_id));
        if unknown.any(|extension| extension.critical || extension.extn_id == NameConstraints::OID) {
            return Err(CertificateError::UnhandledCriticalExtension);
        }
        if self.extension::<ExtendedKeyUsage>()?.is_some_and(|usage| !usage.0.contains(&ID_KP_SERVER_AUTH)) {
            return Err(CertificateError::InvalidPurpose);
        }
        Ok(())
    }

    /// Whether this is an authority that may have `depth` intermediates below it.
    fn may_issue(&self, depth: u8, is_root: bool) -> Result<bool, CertificateError> {
        let body = &self.parsed.tbs_certificate;
        let is_authority = match self.extension::<BasicConstraints>()? {
            Some(limits) => limits.ca && limits.path_len_constraint.is_none_or(|most| depth <= most),
            // Version 1 has no way to say so.
            None => is_root && body.version == Version::V1 && body.subject == body.issuer,
        };
        Ok(is_authority && self.extension::<KeyUsage>()?.is_none_or(|usage| usage.key_cert_sign()))
    }

    fn has_issued(&self, subject: &Self, algorithms: &[Algorithm]) -> bool {
        let body = &subject.parsed.tbs_certificate;
        let named =
            algorithms.iter().copied().filter(|it| is_encoded_as(&body.signature, &it.signature_alg_id()));
        body.issuer == self.parsed.tbs_certificate.subject
            && self.has_signed(subject.signed, subject.parsed.signature.raw_bytes(), named)
    }

    fn extension<T: for<'b> Decode<'b> + AssociatedOid>(&self) -> Result<Option<T>, CertificateError> {
        Ok(self.parsed.tbs_certificate.get().map_err(bad_encoding)?.map(|(_critical, value)| value))
    }
}

fn bad_encoding(_: x509_cert::der::Error) -> CertificateError {
    CertificateError::BadEncoding
}

fn is_encoded_as(algorithm: &AlgorithmIdentifierOwned, expected: &[u8]) -> bool {
    let mut bytes = Vec::new();
    algorithm.encode_value(&mut bytes).is_ok() && bytes == expected
}

/// A leading `*.` stands for one label.
fn name_matches(name: &[u8], host: &str) -> bool {
    match (name.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((_, parent))) => domain.eq_ignore_ascii_case(parent.as_bytes()),
        _ => name.eq_ignore_ascii_case(host.as_bytes()),
    }
}
