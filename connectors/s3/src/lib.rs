//! S3, and the servers that speak its protocol, as a [storage](leister_lake::Storage) for Leister.

mod bucket;
mod client;
mod http;
mod profile;
mod settings;
mod upload;

#[doc(hidden)]
pub use http::kind_of;
pub use settings::{S3, place};
#[doc(hidden)]
pub use settings::split_url;
