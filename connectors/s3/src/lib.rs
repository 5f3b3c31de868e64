//! S3, and the servers that speak its protocol, as a [storage](leister_lake::Storage) for Leister.

mod bucket;
mod client;
mod http;
mod profile;
mod settings;
mod upload;

#[doc(hidden)]
pub use http::kind_of;
#[doc(hidden)]
pub use settings::split_url;
pub use settings::{S3, place};
