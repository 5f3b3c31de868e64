//! S3, on a real SeaweedFS and on a server that gives the errors which only Amazon's would.
#![allow(clippy::unwrap_used)]

mod errors;
mod sink;
mod spout;
mod storage;

use std::net::SocketAddr;

use leister::lake::{Place, S3};

/// A path in the bucket of a server on loopback.
fn place(server: SocketAddr, path: &str) -> Place {
    let s3 = S3::new().endpoint(&format!("http://{server}")).allow_http().keys("dummy", "dummy");
    s3.place(&format!("s3://bucket/{path}")).unwrap()
}
