//! A bucket as a storage.

use std::ops::Range;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use leister_core::Error;
use leister_core::time::Timestamp;
use leister_lake::{Object, Page, Storage, Upload};
use object_store::Error::{AlreadyExists, NotFound, Precondition};
use object_store::aws::AmazonS3;
use object_store::client::HttpClient;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};

use crate::client::Client;
use crate::upload::{self, Multipart};

pub(crate) struct Bucket(Arc<Client>);

impl Bucket {
    pub fn new(name: &str, store: AmazonS3, http: HttpClient) -> Self {
        Self(Arc::new(Client::new(name, store, http)))
    }
}

fn object(meta: ObjectMeta) -> Object {
    let modified = meta.last_modified.timestamp_millis();
    // Some servers quote an ETag in one kind of reply and not in another.
    let version = meta.e_tag.unwrap_or_default().trim_matches('"').to_owned();
    Object { key: meta.location.into(), size: meta.size, version, modified: Timestamp::from_millis(modified) }
}

impl Storage for Bucket {
    fn root(&self) -> String {
        self.0.root.clone()
    }

    fn list(&self, prefix: &str, page: Option<&str>) -> Result<Page, Error> {
        let options = PaginatedListOptions { page_token: page.map(str::to_owned), ..Default::default() };
        let found = self.0.wait("listing", prefix, self.0.store.list_paginated(Some(prefix), options))?;
        // The marker of the folder itself has lost its last `/`.
        let objects = found.result.objects.into_iter().map(object).filter(|it| it.key.starts_with(prefix));
        Ok(Page { objects: objects.collect(), next: found.page_token.filter(|token| !token.is_empty()) })
    }

    fn head(&self, key: &str) -> Result<Option<Object>, Error> {
        self.0.wait("looking for", key, async {
            match self.0.store.head(&Path::parse(key)?).await {
                Err(NotFound { .. }) => Ok(None),
                found => found.map(|meta| Some(object(meta))),
            }
        })
    }

    fn read(&self, object: &Object, range: Range<u64>) -> Result<Option<Vec<u8>>, Error> {
        let if_match = Some(format!("\"{}\"", object.version)).filter(|_| !object.version.is_empty());
        let options = GetOptions::new().with_range(Some(range)).with_if_match(if_match);
        self.0.wait("reading", &object.key, async {
            let path = Path::parse(&object.key)?;
            // The server may ignore the condition, or look at the range first.
            let is_other = |meta: &ObjectMeta| {
                let found = self::object(meta.clone());
                (found.size, &found.version) != (object.size, &object.version)
            };
            match self.0.store.get_opts(&path, options).await {
                Ok(found) if is_other(&found.meta) => Ok(None),
                Ok(found) => Ok(Some(found.bytes().await?.into())),
                Err(NotFound { .. } | Precondition { .. }) => Ok(None),
                Err(error) if error.to_string().contains("416 Range Not Satisfiable") => Ok(None),
                Err(error) => Err(error),
            }
        })
    }

    fn create(&self, key: &str, bytes: Vec<u8>) -> Result<bool, Error> {
        self.0.wait("creating", key, async {
            match self.0.store.put_opts(&Path::parse(key)?, bytes.into(), PutMode::Create.into()).await {
                Err(AlreadyExists { .. }) => Ok(false),
                created => created.map(|_| true),
            }
        })
    }

    fn upload(&self, key: &str, _hidden: &str) -> Result<Box<dyn Upload>, Error> {
        Ok(Box::new(Multipart::start(self.0.clone(), key)?))
    }

    fn show(&self, key: &str, sealed: &str) -> Result<(), Error> {
        upload::complete(&self.0, key, sealed)
    }

    fn delete(&self, keys: &[String]) -> Result<(), Error> {
        let Some(first) = keys.first() else { return Ok(()) };
        let paths: Vec<_> = keys.iter().map(|key| Ok(Path::parse(key)?)).collect();
        self.0.wait("deleting", first, async {
            let deleted = self.0.store.delete_stream(stream::iter(paths).boxed());
            deleted.map(crate::client::unless_missing).try_collect().await
        })
    }

    fn abort_uploads(&self, prefix: &str, abandoned: &dyn Fn(&str) -> bool) -> Result<(), Error> {
        upload::abort_all(&self.0, prefix, abandoned)
    }
}
