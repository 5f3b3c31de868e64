//! A storage in memory. It lists in small pages and out of order, and fails as often as it is told to.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use leister::lake::{Object, Page, Place, Storage, Upload};
use leister::spout::ObjectSpout;
use leister::time::Timestamp;
use leister::{Error, ErrorKind};
use parking_lot::{Mutex, MutexGuard};

#[derive(Clone, Default)]
pub struct Memory(Arc<Mutex<State>>);

#[derive(Default)]
pub struct State {
    objects: BTreeMap<String, (Object, Arc<[u8]>)>,
    writes: i64,
    /// The share of calls that fail, by this generator.
    pub flaky: Option<(f64, fastrand::Rng)>,
    /// Every read that ends past this offset fails, with this kind.
    pub fails_past: Option<(u64, ErrorKind)>,
    /// How many listings have ended.
    pub listings: usize,
    pub reads: usize,
    pub bytes_read: u64,
}

impl Memory {
    pub fn with(objects: &[(&str, &str)]) -> Self {
        let memory = Self::default();
        objects.iter().for_each(|(key, text)| memory.put(key, text));
        memory
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    pub fn put(&self, key: &str, bytes: impl AsRef<[u8]>) {
        let (mut state, bytes) = (self.state(), bytes.as_ref());
        state.writes += 1;
        let version = format!("{:x}", xxhash_rust::xxh3::xxh3_64(bytes));
        let modified = Timestamp::from_millis(state.writes);
        let object = Object { key: key.to_owned(), size: bytes.len() as u64, version, modified };
        state.objects.insert(key.to_owned(), (object, bytes.into()));
    }

    pub fn remove(&self, key: &str) {
        self.state().objects.remove(key).unwrap();
    }

    pub fn place(&self, path: &str) -> Place {
        Place::new(Arc::new(self.clone()), path)
    }

    pub fn lines(&self, path: &str) -> ObjectSpout {
        ObjectSpout::lines(self.place(path)).poll_interval(std::time::Duration::from_millis(1))
    }

    fn call(&self) -> Result<MutexGuard<'_, State>, Error> {
        let mut state = self.state();
        if state.flaky.as_mut().is_some_and(|(share, rng)| rng.f64() < *share) {
            return Err(Error::new(ErrorKind::Unavailable, "slow down"));
        }
        Ok(state)
    }
}

impl Storage for Memory {
    fn root(&self) -> String {
        "mem://b/".to_owned()
    }

    fn list(&self, prefix: &str, page: Option<&str>) -> Result<Page, Error> {
        let mut state = self.call()?;
        let size = 3.max(state.objects.len() / 8);
        let below = page.map_or_else(|| format!("{prefix}\u{10ffff}"), str::to_owned);
        let found = state.objects.range(prefix.to_owned()..below).rev().take(size);
        let objects: Vec<Object> = found.map(|(_, (object, _))| object.clone()).collect();
        let next = objects.get(size - 1).map(|last| last.key.clone());
        state.listings += usize::from(next.is_none());
        Ok(Page { objects, next })
    }

    fn head(&self, key: &str) -> Result<Option<Object>, Error> {
        Ok(self.call()?.objects.get(key).map(|(object, _)| object.clone()))
    }

    fn read(&self, object: &Object, range: Range<u64>) -> Result<Option<Vec<u8>>, Error> {
        assert!(!range.is_empty() && range.end <= object.size, "{range:?} of {object:?}");
        let mut state = self.call()?;
        if let Some((_, kind)) = state.fails_past.filter(|(offset, _)| range.end > *offset) {
            return Err(Error::new(kind, "the service is down"));
        }
        state.reads += 1;
        state.bytes_read += range.end - range.start;
        let found = state.objects.get(&object.key).filter(|(now, _)| now.version == object.version);
        Ok(found.map(|(_, bytes)| bytes[range.start as usize..range.end as usize].to_vec()))
    }

    fn create(&self, _: &str, _: Vec<u8>) -> Result<bool, Error> {
        panic!("a spout writes nothing")
    }

    fn upload(&self, _: &str, _: &str) -> Result<Box<dyn Upload>, Error> {
        panic!("a spout writes nothing")
    }

    fn show(&self, _: &str, _: &str) -> Result<(), Error> {
        panic!("a spout writes nothing")
    }

    fn delete(&self, _: &[String]) -> Result<(), Error> {
        panic!("a spout deletes nothing")
    }

    fn abort_uploads(&self, _: &str, _: &dyn Fn(&str) -> bool) -> Result<(), Error> {
        panic!("a spout deletes nothing")
    }
}

/// Without compression, which keeps a large one large and quick to make.
pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// Lines such as `a7`, each padded to `width` bytes.
pub fn numbered(name: &str, numbers: Range<usize>, width: usize) -> String {
    let words = numbers.map(|number| format!("{name}{number}"));
    words.map(|word| format!("{word}{}\n", " ".repeat(width.saturating_sub(word.len())))).collect()
}
