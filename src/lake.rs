//! Places in S3, HDFS or a folder, for an [`ObjectSpout`](crate::spout::ObjectSpout) or an
//! [`ObjectSink`](crate::sink::ObjectSink).

use leister_core::remote::config_error;
#[doc(hidden)]
pub use leister_core::remote::local_path;
#[cfg(feature = "hdfs")]
pub use leister_hdfs::Hdfs;
#[doc(hidden)]
pub use leister_lake::{Object, Page, Storage, Upload};
pub use leister_lake::{Place, folder};
#[cfg(feature = "s3")]
pub use leister_s3::S3;

use crate::Error;

/// Whether a path is a URL for S3 or HDFS.
#[doc(hidden)]
pub fn is_url(path: &str) -> bool {
    matches!(path.split_once("://"), Some(("s3" | "s3a" | "hdfs", _)))
}

/// What `s3://BUCKET/PATH`, `hdfs://HOST:PORT/PATH`, `file:///PATH` or a folder's path names.
///
/// Settings and credentials come from each system's usual places. Nothing is contacted yet.
pub fn place(url: &str) -> Result<Place, Error> {
    if let Some(path) = local_path(url)? {
        return Ok(folder(path));
    }
    let lacks = |name| config_error(format_args!("`{name}://` needs a build with the feature `{name}`"));
    match url.split_once("://") {
        #[cfg(feature = "s3")]
        Some(("s3" | "s3a", _)) => leister_s3::place(url),
        #[cfg(feature = "hdfs")]
        Some(("hdfs", _)) => leister_hdfs::place(url),
        Some((scheme, _)) if is_url(url) => Err(lacks(scheme.trim_end_matches('a'))),
        // It is not repeated, since it may hold a password.
        _ => Err(config_error("a place is a folder, or starts with `s3://`, `hdfs://` or `file:///`")),
    }
}
