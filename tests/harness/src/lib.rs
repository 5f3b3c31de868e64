//! What the tests and benchmarks share. Nothing here depends on the engine.

#[cfg(unix)]
pub mod alerts;
pub mod corpus;
pub mod events;
pub mod fixtures;
pub mod hooked;
pub mod http;
#[cfg(unix)]
pub mod kdc;
pub mod measure;
pub mod plain_loop;
pub mod programs;
pub mod proxy;
pub mod s3;
pub mod seaweedfs;
#[cfg(unix)]
pub mod server;
pub mod sinks;

use std::net::TcpListener;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

/// Long enough for a loaded machine. No test that passes waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// A number of random cases, multiplied by `LEISTER_TEST_SCALE`.
pub fn scaled(cases: u32) -> u32 {
    let scale = std::env::var("LEISTER_TEST_SCALE").map_or(1.0, |scale| scale.parse().unwrap());
    (f64::from(cases) * scale).ceil() as u32
}

/// Below the range of outgoing connections, so that none takes the port while its server restarts. The ports are
/// taken in turn, since one that has been given out looks free until its server is up.
pub fn free_port() -> u16 {
    const COUNT: u32 = 22_000;
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(fastrand::u32(..COUNT)));
    let mut ports = std::iter::repeat_with(|| 10_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % COUNT) as u16);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

pub fn free_address() -> String {
    format!("127.0.0.1:{}", free_port())
}
