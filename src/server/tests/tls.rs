use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::{self, ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::*;

fn make_certificate(folder: &Path, name: &str) -> (PathBuf, PathBuf, CertificateDer<'static>) {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let certificate = folder.join(format!("{name}.crt"));
    let key = folder.join(format!("{name}.key"));
    std::fs::write(&certificate, made.cert.pem().replace('\n', "\r\n")).unwrap();
    std::fs::write(&key, made.signing_key.serialize_pem()).unwrap();
    (certificate, key, made.cert.der().clone())
}

#[test]
fn https_answers_and_plain_http_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let (certificate, key, root) = make_certificate(folder.path(), "own");
    let serving = serve(ServerConfig::new().tls(certificate, key));
    let mut roots = RootCertStore::empty();
    roots.add(root).unwrap();
    for version in rustls::ALL_VERSIONS {
        #[allow(deprecated)]
        let config = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_protocol_versions(&[version])
            .unwrap()
            .with_root_certificates(roots.clone())
            .with_no_client_auth();
        let session = ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
        let mut client = Client(BufReader::new(StreamOwned::new(session, client::connect(serving.http))));
        assert_eq!(client.get("/drpc/echo/a").ok(), "a");
        assert_eq!(client.get("/drpc/pad/500000").ok().len(), 500_000);
    }
    assert!(!Client::new(serving.http).begin_get("/healthz").rest().starts_with(b"HTTP"));
}

#[test]
fn a_handshake_that_never_comes_is_given_up() {
    let folder = tempfile::tempdir().unwrap();
    let (certificate, key, _) = make_certificate(folder.path(), "own");
    let serving =
        serve(ServerConfig::new().tls(certificate, key).transfer_timeout(Duration::from_millis(50)));
    assert_eq!(Client::new(serving.http).rest(), b"");
}

#[test]
fn the_wrong_files_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let (certificate, key, _) = make_certificate(folder.path(), "own");
    let (_, other_key, _) = make_certificate(folder.path(), "other");
    let tls = |certificate: &Path, key: &Path| ServerConfig::new().tls(certificate, key);
    assert_refused(tls(&folder.path().join("missing.crt"), &key), "missing.crt");
    assert_refused(tls(&key, &certificate), "cannot read the TLS certificate");
    assert_refused(tls(&certificate, &certificate), "cannot read the TLS key");
    assert_refused(tls(&certificate, &other_key), "the key that it was made for");
}
