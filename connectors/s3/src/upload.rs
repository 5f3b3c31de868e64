//! Multipart uploads, which one process fills and any may complete.

use std::sync::Arc;
use std::time::Duration;

use leister_core::{Error, ErrorKind};
use leister_lake::Upload;
use object_store::client::{HttpRequest, HttpRequestBody};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::signer::{SignedUrlOptions, Signer};
use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};

use crate::client::{Client, unless_missing};

/// S3 takes 10,000 parts, of at least 5 MiB. Their size doubles after each thousand, which allows for its 5 TiB.
const FIRST_PART_BYTES: usize = 8 << 20;
const PARTS_OF_A_SIZE: usize = 1000;

/// How long the URL for a page of uploads is valid.
const SIGNED_FOR: Duration = Duration::from_secs(15 * 60);

/// What it takes to complete an upload. It is part of the stored format.
#[derive(Serialize, Deserialize)]
struct Sealed {
    id: String,
    parts: Vec<String>,
}

pub(crate) struct Multipart {
    client: Arc<Client>,
    key: String,
    sent: Sealed,
    buffer: Vec<u8>,
}

impl Multipart {
    pub fn start(client: Arc<Client>, key: &str) -> Result<Self, Error> {
        let start = async { client.store.create_multipart(&Path::parse(key)?).await };
        let id = client.wait("uploading", key, start)?;
        Ok(Self { client, key: key.to_owned(), sent: Sealed { id, parts: Vec::new() }, buffer: Vec::new() })
    }

    fn send(&mut self) -> Result<(), Error> {
        let Self { client, key, sent, buffer } = self;
        let bytes = std::mem::take(buffer).into();
        let part = client.wait("uploading", key, async {
            match client.store.put_part(&Path::parse(&*key)?, &sent.id, sent.parts.len(), bytes).await {
                // It has been aborted, and the next attempt starts another.
                Err(object_store::Error::NotFound { source, .. }) => Err(failure(source)),
                part => part,
            }
        })?;
        sent.parts.push(part.content_id);
        Ok(())
    }
}

impl Upload for Multipart {
    fn write(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        while !bytes.is_empty() {
            let size = FIRST_PART_BYTES << (self.sent.parts.len() / PARTS_OF_A_SIZE).min(8);
            let (now, later) = bytes.split_at(bytes.len().min(size - self.buffer.len()));
            self.buffer.extend_from_slice(now);
            bytes = later;
            if self.buffer.len() == size {
                self.send()?;
            }
        }
        Ok(())
    }

    fn seal(mut self: Box<Self>) -> Result<String, Error> {
        if !self.buffer.is_empty() || self.sent.parts.is_empty() {
            self.send()?;
        }
        serde_json::to_string(&self.sent).map_err(|cause| Error::new(ErrorKind::Failed, cause))
    }
}

pub(crate) fn complete(client: &Client, key: &str, sealed: &str) -> Result<(), Error> {
    let Sealed { id, parts } = serde_json::from_str(sealed).map_err(|cause| {
        let message = format!("the saved upload of {}{key} cannot be read: {cause}", client.root);
        Error::new(ErrorKind::Corrupt, message)
    })?;
    let parts = parts.into_iter().map(|content_id| PartId { content_id }).collect();
    client.wait("completing", key, async {
        unless_missing(client.store.complete_multipart(&Path::parse(key)?, &id, parts).await)
    })
}

/// A reply to `ListMultipartUploads`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Uploads {
    upload: Vec<Unfinished>,
    is_truncated: bool,
    next_key_marker: String,
    next_upload_id_marker: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Unfinished {
    key: String,
    upload_id: String,
}

pub(crate) fn abort_all(
    client: &Client,
    prefix: &str,
    abandoned: &dyn Fn(&str) -> bool,
) -> Result<(), Error> {
    let mut page = Uploads::default();
    loop {
        page = client.wait("listing the uploads in", prefix, list(client, prefix, &page))?;
        for Unfinished { key, upload_id } in &page.upload {
            let key = key.trim_start_matches('/');
            if key.starts_with(prefix) && abandoned(key) {
                client.wait("aborting the upload of", key, async {
                    unless_missing(client.store.abort_multipart(&Path::parse(key)?, upload_id).await)
                })?;
            }
        }
        if !page.is_truncated || (page.next_key_marker.is_empty() && page.next_upload_id_marker.is_empty()) {
            return Ok(());
        }
    }
}

async fn list(client: &Client, prefix: &str, after: &Uploads) -> object_store::Result<Uploads> {
    let query = [
        ("prefix", prefix),
        ("key-marker", &after.next_key_marker),
        ("upload-id-marker", &after.next_upload_id_marker),
    ];
    let query = query.into_iter().filter(|(_, value)| !value.is_empty()).chain([("uploads", "")]);
    let options = SignedUrlOptions::new().with_query(query);
    let url = client.store.signed_url_opts(Method::GET, &Path::default(), SIGNED_FOR, &options).await?;
    let mut request = HttpRequest::new(HttpRequestBody::empty());
    *request.uri_mut() = url.as_str().parse().map_err(failure)?;
    let (head, body) = client.http.execute(request).await.map_err(failure)?.into_parts();
    let body = body.bytes().await.map_err(failure)?;
    let cause = || format!("{}: {}", head.status, String::from_utf8_lossy(&body));
    match head.status {
        StatusCode::OK => quick_xml::de::from_reader(&body[..]).map_err(failure),
        StatusCode::FORBIDDEN | StatusCode::UNAUTHORIZED => {
            Err(object_store::Error::PermissionDenied { path: prefix.to_owned(), source: cause().into() })
        }
        _ => Err(failure(cause())),
    }
}

fn failure(source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> object_store::Error {
    object_store::Error::Generic { store: "S3", source: source.into() }
}
