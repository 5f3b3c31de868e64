//! A storage in memory that behaves as S3 does, and fails on demand.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use leister_core::{Error, ErrorKind};
use leister_lake::{Object, Page, Place, Storage, Upload};
use parking_lot::{Condvar, Mutex};

type Effect = Box<dyn FnOnce(&mut Bucket) + Send>;

#[derive(Default)]
pub struct Bucket {
    pub objects: BTreeMap<String, Vec<u8>>,
    /// By id, each with its key.
    pub uploads: BTreeMap<u64, (String, Vec<u8>)>,
    /// All that has come into view, in order, each with `committed` as it was then.
    pub shown: Vec<(String, Vec<u8>, u64)>,
    pub committed: u64,
    /// A reader moves each file away at once.
    pub is_emptied: bool,
    pub is_down: bool,
    pub reads: usize,
    pub largest_read: u64,
    next_upload: u64,
    /// Requests that timed out, and have yet to arrive.
    delayed: Vec<Effect>,
}

/// One process's way to a bucket.
#[derive(Clone, Default)]
pub struct Client {
    pub bucket: Arc<Mutex<Bucket>>,
    fate: Arc<(Mutex<Fate>, Condvar)>,
}

#[derive(Default)]
struct Fate {
    random: Option<fastrand::Rng>,
    /// It stalls after so many more calls.
    calls_left: Option<u32>,
    is_stalled: bool,
    is_killed: bool,
}

impl Bucket {
    fn put(&mut self, key: String, bytes: Vec<u8>) -> bool {
        if self.objects.contains_key(&key) {
            return false;
        }
        let is_hidden = key.contains("/.");
        if !is_hidden {
            self.shown.push((key.clone(), bytes.clone(), self.committed));
        }
        if is_hidden || !self.is_emptied {
            self.objects.insert(key, bytes);
        }
        true
    }

    fn object(&self, key: &str) -> Option<Object> {
        let size = self.objects.get(key)?.len() as u64;
        Some(Object { key: key.to_owned(), size, version: size.to_string(), modified: Default::default() })
    }

    pub fn deliver_delayed(&mut self) {
        std::mem::take(&mut self.delayed).into_iter().for_each(|effect| effect(self));
    }
}

impl Client {
    /// Another client of the same bucket, some of whose calls fail, and which stalls after `calls` of them.
    pub fn faulty(&self, seed: u64, calls: Option<u32>) -> Self {
        let fate =
            Fate { random: Some(fastrand::Rng::with_seed(seed)), calls_left: calls, ..Fate::default() };
        Self { bucket: self.bucket.clone(), fate: Arc::new((Mutex::new(fate), Condvar::new())) }
    }

    pub fn place(&self) -> Place {
        Place::new(Arc::new(self.clone()), "out/")
    }

    pub fn is_stalled(&self) -> bool {
        self.fate.0.lock().is_stalled
    }

    /// Ends a stall: all its calls go on, or else fail for good.
    pub fn release(&self, is_killed: bool) {
        let mut fate = self.fate.0.lock();
        (fate.calls_left, fate.is_killed) = (None, is_killed);
        self.fate.1.notify_all();
    }

    fn call<R>(&self, effect: impl FnOnce(&mut Bucket) -> R + Send + 'static) -> Result<R, Error> {
        let mut fate = self.fate.0.lock();
        while fate.calls_left == Some(0) {
            fate.is_stalled = true;
            self.fate.1.wait(&mut fate);
        }
        if fate.is_killed {
            return Err(Error::new(ErrorKind::Stopped, "killed"));
        }
        fate.calls_left = fate.calls_left.map(|calls| calls - 1);
        let luck = fate.random.as_mut().map(|random| random.u8(..100));
        let mut bucket = self.bucket.lock();
        match luck {
            _ if bucket.is_down => {}
            Some(0) => {}
            Some(1) => drop(effect(&mut bucket)),
            Some(2) => bucket.delayed.push(Box::new(|bucket| drop(effect(bucket)))),
            Some(3) => {
                bucket.deliver_delayed();
                return Ok(effect(&mut bucket));
            }
            _ => return Ok(effect(&mut bucket)),
        }
        Err(Error::new(ErrorKind::Unavailable, "slow down"))
    }
}

impl Storage for Client {
    fn root(&self) -> String {
        "memory://".to_owned()
    }

    fn list(&self, prefix: &str, _: Option<&str>) -> Result<Page, Error> {
        let prefix = prefix.to_owned();
        self.call(move |bucket| {
            let keys = bucket.objects.keys().rev().filter(|key| key.starts_with(&prefix));
            Page { objects: keys.filter_map(|key| bucket.object(key)).collect(), next: None }
        })
    }

    fn head(&self, key: &str) -> Result<Option<Object>, Error> {
        let key = key.to_owned();
        self.call(move |bucket| bucket.object(&key))
    }

    fn read(&self, object: &Object, range: Range<u64>) -> Result<Option<Vec<u8>>, Error> {
        assert!(range.start < range.end && range.end <= object.size);
        let object = object.clone();
        self.call(move |bucket| {
            bucket.reads += 1;
            bucket.largest_read = bucket.largest_read.max(range.end - range.start);
            bucket.object(&object.key).filter(|now| *now == object)?;
            Some(bucket.objects[&object.key][range.start as usize..range.end as usize].to_vec())
        })
    }

    fn create(&self, key: &str, bytes: Vec<u8>) -> Result<bool, Error> {
        let key = key.to_owned();
        self.call(|bucket| bucket.put(key, bytes))
    }

    fn upload(&self, key: &str, _: &str) -> Result<Box<dyn Upload>, Error> {
        let key = key.to_owned();
        let id = self.call(|bucket| {
            bucket.next_upload += 1;
            bucket.uploads.insert(bucket.next_upload, (key, Vec::new()));
            bucket.next_upload
        })?;
        Ok(Box::new(Multipart { client: self.clone(), id, bytes: Vec::new() }))
    }

    fn show(&self, _: &str, sealed: &str) -> Result<(), Error> {
        let id = sealed.parse().unwrap();
        self.call(move |bucket| {
            if let Some((key, bytes)) = bucket.uploads.remove(&id) {
                assert!(bucket.put(key, bytes));
            }
        })
    }

    fn delete(&self, keys: &[String]) -> Result<(), Error> {
        keys.iter().cloned().try_for_each(|key| self.call(move |bucket| drop(bucket.objects.remove(&key))))
    }

    fn abort_uploads(&self, prefix: &str, abandoned: &dyn Fn(&str) -> bool) -> Result<(), Error> {
        let all = self.call(|bucket| bucket.uploads.clone())?.into_iter();
        let mut doomed = all.filter(|(_, (key, _))| key.starts_with(prefix) && abandoned(key));
        doomed.try_for_each(|(id, _)| self.call(move |bucket| drop(bucket.uploads.remove(&id))))
    }
}

struct Multipart {
    client: Client,
    id: u64,
    bytes: Vec<u8>,
}

impl Upload for Multipart {
    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.bytes.extend(bytes);
        Ok(())
    }

    fn seal(self: Box<Self>) -> Result<String, Error> {
        let Self { client, id, bytes } = *self;
        let sealed = client.call(move |bucket| bucket.uploads.get_mut(&id).map(|upload| upload.1 = bytes))?;
        sealed.map(|()| id.to_string()).ok_or_else(|| Error::new(ErrorKind::Stopped, "the upload is gone"))
    }
}
