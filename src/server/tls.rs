use std::path::Path;
use std::sync::Arc;

use leister_core::remote::config_error;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

use crate::Error;

pub(super) fn acceptor(chain_path: &Path, key_path: &Path) -> Result<TlsAcceptor, Error> {
    let chain = CertificateDer::pem_file_iter(chain_path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|chain| if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) })
        .map_err(|error| unreadable("certificate", chain_path, error))?;
    let key = PrivateKeyDer::from_pem_file(key_path).map_err(|error| unreadable("key", key_path, error))?;
    // The provider is named here, so that the host program's process-wide choice is neither needed nor made.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter to build")]
    let provider = crypto::ring::default_provider();
    let mut config = ServerConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| {
            config_error(format_args!(
                "cannot use the TLS certificate {} with the key {}: {error}; give the key that it was made for",
                chain_path.display(),
                key_path.display()
            ))
        })?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

fn unreadable(what: &str, path: &Path, error: pem::Error) -> Error {
    let path = path.display();
    config_error(format_args!("cannot read the TLS {what} {path}: {error}; give an unencrypted PEM {what}"))
}
