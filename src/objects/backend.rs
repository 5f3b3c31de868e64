//! Objects as the crate `object_store` reaches them.

use std::fmt::Display;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use leister_core::fs::create_durably;
use leister_core::remote::{config_error, local_path};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt, PutMode};

use super::Objects;
use crate::{Error, ErrorKind};

/// Opens `file:///PATH` or a plain path, whose folder is created if need be, or `s3://BUCKET/PREFIX`.
pub(crate) fn open(url: &str) -> Result<Arc<dyn Objects>, Error> {
    let backend = match matches!(url.split_once("://"), Some(("s3" | "s3a", _))) {
        true => Backend::s3(url),
        false => folder_at(url).and_then(Backend::folder),
    };
    Ok(Arc::new(backend.map_err(|error| error.at("checkpoints"))?))
}

/// The folder that a URL or a plain path names.
pub(crate) fn folder_at(url: &str) -> Result<PathBuf, Error> {
    match local_path(url)? {
        Some("") => Err(config_error("the place is empty")),
        Some(path) => Ok(path.into()),
        None => {
            let scheme = url.split_once("://").unwrap_or_default().0;
            Err(config_error(format_args!("`{scheme}://` is not known; use `file://` or `s3://`")))
        }
    }
}

struct Backend {
    store: Box<dyn ObjectStore>,
    prefix: Path,
    location: String,
    /// A folder needs no runtime: its calls block the thread that polls them.
    #[cfg(feature = "s3")]
    bridge: Option<leister_core::bridge::Bridge>,
}

impl Backend {
    fn folder(path: PathBuf) -> Result<Self, Error> {
        let refuse =
            |cause: &dyn Display| config_error(format_args!("the folder {}: {cause}", path.display()));
        let absolute =
            create_durably(&path).and_then(|()| path.canonicalize()).map_err(|cause| refuse(&cause))?;
        let store = LocalFileSystem::new_with_prefix(&absolute).map_err(|cause| refuse(&cause))?;
        Ok(Self {
            store: Box::new(store.with_fsync(true)),
            prefix: Path::default(),
            location: absolute.display().to_string(),
            #[cfg(feature = "s3")]
            bridge: None,
        })
    }

    #[cfg(feature = "s3")]
    fn s3(url: &str) -> Result<Self, Error> {
        let (bucket, prefix) = leister_s3::split_url(url)?;
        let prefix = Path::parse(prefix).map_err(config_error)?;
        let store = leister_s3::S3::from_env().client(bucket)?;
        Ok(Self {
            store: Box::new(store),
            location: format!("s3://{bucket}/{prefix}"),
            prefix,
            bridge: Some(leister_core::bridge::Bridge::new("s3")),
        })
    }

    #[cfg(not(feature = "s3"))]
    fn s3(_: &str) -> Result<Self, Error> {
        Err(config_error("`s3://` needs a build with the feature `s3`"))
    }

    fn path(&self, name: &str) -> Path {
        self.prefix.parts().chain(name.split('/').map(Into::into)).collect()
    }

    fn wait<T>(
        &self,
        verb: &str,
        name: &str,
        call: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T, Error> {
        let blame =
            |kind, cause| Error::new(kind, format_args!("{verb} {name} in {}: {cause}", self.location));
        #[cfg(feature = "s3")]
        if let Some(bridge) = &self.bridge {
            return bridge.block_on(call)?.map_err(|cause| blame(leister_s3::kind_of(&cause), cause));
        }
        pollster::block_on(call).map_err(|cause| blame(kind_in_folder(&cause), cause))
    }
}

fn kind_in_folder(error: &object_store::Error) -> ErrorKind {
    use object_store::Error::*;
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    let mut io_errors = causes.filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    match error {
        // A missing object is no error, so what was not found is the folder.
        NotFound { .. } | PermissionDenied { .. } | InvalidPath { .. } => ErrorKind::Config,
        _ if io_errors.any(|cause| cause.kind() == std::io::ErrorKind::PermissionDenied) => ErrorKind::Config,
        _ => ErrorKind::Unavailable,
    }
}

impl Objects for Backend {
    fn location(&self) -> String {
        self.location.clone()
    }

    fn get(&self, name: &str, part: Option<Range<u64>>) -> Result<Option<Vec<u8>>, Error> {
        let path = self.path(name);
        let start = part.as_ref().map(|part| part.start);
        self.wait("reading", name, async {
            let error = match self.store.get_opts(&path, GetOptions::new().with_range(part)).await {
                Ok(found) => return Ok(Some(found.bytes().await?.into())),
                Err(object_store::Error::NotFound { .. }) => return Ok(None),
                Err(error) => error,
            };
            // A part that starts past the end gives an error which looks like an outage.
            match start {
                Some(start) if self.store.head(&path).await.is_ok_and(|meta| meta.size <= start) => {
                    Ok(Some(Vec::new()))
                }
                _ => Err(error),
            }
        })
    }

    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<(), Error> {
        self.wait("writing", name, self.store.put(&self.path(name), bytes.into())).map(drop)
    }

    fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool, Error> {
        self.wait("creating", name, async {
            match self.store.put_opts(&self.path(name), bytes.into(), PutMode::Create.into()).await {
                Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                created => created.map(|_| true),
            }
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, Error> {
        let found = self.wait("listing", folder, self.store.list_with_delimiter(Some(&self.path(folder))))?;
        Ok(found
            .objects
            .iter()
            .filter_map(|meta| Some(format!("{folder}/{}", meta.location.filename()?)))
            .collect())
    }

    fn delete(&self, names: &[String]) -> Result<(), Error> {
        let Some(first) = names.first() else { return Ok(()) };
        let paths: Vec<_> = names.iter().map(|name| Ok(self.path(name))).collect();
        self.wait("deleting", first, async {
            let deleted =
                self.store.delete_stream(stream::iter(paths).boxed()).map(|deleted| match deleted {
                    Err(object_store::Error::NotFound { .. }) => Ok(()),
                    deleted => deleted.map(drop),
                });
            deleted.try_collect().await
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_keeps_the_contract() {
        let dir = tempfile::tempdir().unwrap();
        let objects = open(&format!("file://{}/a%20b", dir.path().display())).unwrap();
        assert!(objects.list("f").unwrap().is_empty());
        assert!(objects.create("f/x", b"first".to_vec()).unwrap());
        assert!(!objects.create("f/x", b"second".to_vec()).unwrap());
        assert!(dir.path().join("a%20b/f/x").is_file());
        for (part, expected) in [(None, "first"), (Some(1..3), "ir"), (Some(3..9), "st"), (Some(7..9), "")] {
            assert_eq!(objects.get("f/x", part).unwrap().unwrap(), expected.as_bytes());
        }
        assert_eq!(objects.list("f").unwrap(), ["f/x"]);
        objects.delete(&["f/y".into(), "f/x".into()]).unwrap();
        assert_eq!(objects.get("f/x", None).unwrap(), None);
    }

    #[test]
    fn hadoops_scheme_is_s3() {
        let error = open("s3a://key:secret@bucket/x").err().unwrap().to_string();
        assert_eq!(error, open("s3://key:secret@bucket/x").err().unwrap().to_string());
    }

    #[test]
    fn a_wrong_place_is_refused() {
        for url in ["", "ftp://host/path", "file://host/path", "s3://key:secret@bucket/x"] {
            let error = open(url).err().unwrap();
            assert_eq!(error.kind(), ErrorKind::Config, "{url}");
            assert!(!error.to_string().contains("secret"), "{error}");
        }
    }
}
