//! HDFS as a storage. A file is written under a hidden name, and renamed without overwriting.

use std::ops::Range;
use std::sync::Arc;

use hdfs_native::WriteOptions;
use leister_core::{Error, ErrorKind};
use leister_lake::{Object, Page, Storage, Upload};

use crate::connection::{Connection, if_found, if_free};
use crate::listing::{Walks, object};
use crate::settings::Settings;
use crate::upload::NewFile;

/// So much is read in one call, which must end in time.
const READ: usize = 8 << 20;

/// Before the umask.
const FOLDER_MODE: u32 = 0o777;

pub(crate) struct FileSystem {
    connection: Arc<Connection>,
    walks: Walks,
}

impl FileSystem {
    pub fn new(settings: Settings, authority: &str) -> Self {
        Self { connection: Arc::new(Connection::new(settings, authority)), walks: Walks::default() }
    }

    /// `None` if the file is gone, or too short.
    fn read_any_version(&self, key: &str, range: Range<usize>) -> Result<Option<Vec<u8>>, Error> {
        let reader = self.connection.call(key, async |client, path| if_found(client.read(path).await))?;
        let Some(reader) = reader.filter(|reader| range.end <= reader.file_length()) else { return Ok(None) };
        let mut bytes = vec![0; range.len()];
        for (part, offset) in bytes.chunks_mut(READ).zip(range.step_by(READ)) {
            self.connection.call(key, async |_, _| reader.read_range_buf(part, offset).await)?;
        }
        Ok(Some(bytes))
    }
}

impl Storage for FileSystem {
    fn root(&self) -> String {
        self.connection.url("")
    }

    fn list(&self, prefix: &str, page: Option<&str>) -> Result<Page, Error> {
        self.walks.page(&self.connection, prefix, page)
    }

    fn head(&self, key: &str) -> Result<Option<Object>, Error> {
        let status =
            self.connection.call(key, async |client, path| if_found(client.get_file_info(path).await))?;
        Ok(status.as_ref().and_then(object))
    }

    /// HDFS has no conditional read, so the version is checked afterwards.
    fn read(&self, object: &Object, range: Range<u64>) -> Result<Option<Vec<u8>>, Error> {
        let read = self.read_any_version(&object.key, range.start as usize..range.end as usize);
        if self.head(&object.key)?.is_none_or(|now| now.version != object.version) {
            return Ok(None);
        }
        let unready = || Error::new(ErrorKind::Unavailable, "its blocks are not all there");
        read?.map(Some).ok_or_else(|| unready().at(self.connection.url(&object.key)))
    }

    fn create(&self, key: &str, bytes: Vec<u8>) -> Result<bool, Error> {
        if bytes.is_empty() {
            return self.connection.call(key, async |client, path| {
                let Some(mut writer) = if_free(client.create(path, WriteOptions::default()).await)? else {
                    return Ok(false);
                };
                writer.close().await.map(|()| true)
            });
        }
        let (folder, name) = key.split_at(key.rfind('/').map_or(0, |slash| slash + 1));
        let draft = format!("{folder}.{name}.{:016x}.tmp", fastrand::u64(..));
        let mut file = self.upload(key, &draft)?;
        file.write(&bytes)?;
        let draft = file.seal()?;
        let renamed = self.connection.call(key, async |client, path| {
            if_free(client.rename(&format!("/{draft}"), path, false).await)
        })?;
        if renamed.is_none() {
            self.delete(&[draft])?;
        }
        Ok(renamed.is_some())
    }

    fn upload(&self, _: &str, hidden: &str) -> Result<Box<dyn Upload>, Error> {
        Ok(Box::new(NewFile::create(&self.connection, hidden)?))
    }

    fn show(&self, key: &str, sealed: &str) -> Result<(), Error> {
        let hidden = format!("/{sealed}");
        self.connection.call(key, async |client, path| {
            // What is not found is the hidden file, or else the folder.
            if if_found(client.rename(&hidden, path, false).await)?.is_some()
                || if_found(client.get_file_info(&hidden).await)?.is_none()
            {
                return Ok(());
            }
            client.mkdirs(path.rsplit_once('/').map_or("/", |(folder, _)| folder), FOLDER_MODE, true).await?;
            client.rename(&hidden, path, false).await
        })
    }

    fn delete(&self, keys: &[String]) -> Result<(), Error> {
        let delete =
            |key: &String| self.connection.call(key, async |client, path| client.delete(path, false).await);
        keys.iter().try_for_each(|key| delete(key).map(drop))
    }

    fn abort_uploads(&self, _: &str, _: &dyn Fn(&str) -> bool) -> Result<(), Error> {
        Ok(())
    }
}
