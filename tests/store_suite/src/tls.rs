//! How a store must treat the process-wide provider of rustls.

use rustls::crypto::{CryptoProvider, GetRandomFailed, SecureRandom};

/// `connect` makes a new store and opens a map over TLS. A test binary may call this once.
pub fn assert_installs_no_provider_and_uses_an_installed_one(connect: impl Fn()) {
    thread_local!(static USED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    #[derive(Debug)]
    struct Noting;
    impl SecureRandom for Noting {
        fn fill(&self, bytes: &mut [u8]) -> Result<(), GetRandomFailed> {
            USED.set(true);
            getrandom::fill(bytes).map_err(|_| GetRandomFailed)
        }
    }

    connect();
    // Asking rustls for its default installs one, or panics if two are linked. So nothing has asked.
    assert!(CryptoProvider::get_default().is_none());

    #[allow(deprecated)]
    let provider = CryptoProvider { secure_random: &Noting, ..rustls::crypto::ring::default_provider() };
    provider.install_default().unwrap();
    connect();
    assert!(USED.get());
}
