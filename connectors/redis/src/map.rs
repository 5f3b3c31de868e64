//! Where one map is in Redis, and fetching its entries.

use std::sync::atomic::{AtomicBool, Ordering};

use leister_core::remote::{check_name, describe};
use leister_core::store::MapSpec;
use leister_core::{Error, ErrorKind};
use redis::cmd;

use crate::header::Header;
use crate::layout::{RedisLayout, Shape};
use crate::names::Names;
use crate::options::Options;
use crate::pool::Request;
use crate::route::Route;

/// The server runs one command at a time, and this many keys keep it for a few milliseconds.
pub(crate) const KEYS_PER_COMMAND: usize = 8192;

pub(crate) struct RedisMap {
    pub route: Route,
    pub spec: MapSpec,
    pub names: Names,
    pub shape: Shape,
    pub layout: RedisLayout,
    /// What comes before each key, if the entries are strings and not a hash.
    pub key_prefix: Option<String>,
    pub store_prefix: String,
    pub place: String,
    /// Once set, reads ask for due times straight away.
    saw_due_times: AtomicBool,
}

/// A stored value and its due time.
pub(crate) type Entry = (Vec<u8>, Option<i64>);

impl RedisMap {
    pub fn new(options: &Options, spec: &MapSpec) -> Result<Self, Error> {
        check_name(&spec.name)?;
        let shape = Shape::of(spec.role);
        Ok(Self {
            route: options.router.route(spec.read_only)?,
            spec: spec.clone(),
            names: Names::new(&options.prefix, spec),
            shape,
            layout: options.layout,
            key_prefix: options.string_keys.get(&spec.name).filter(|_| shape != Shape::Log).cloned(),
            store_prefix: options.prefix.clone(),
            place: format!("{} in {}", describe(spec), options.location()),
            saw_due_times: AtomicBool::new(false),
        })
    }

    pub fn header(&self) -> Result<Option<Header>, Error> {
        Header::read(&mut self.route.call(&Request::of(&Header::ask(&self.names)))?)
    }

    pub fn lane_numbers(&self) -> Result<Vec<u32>, Error> {
        self.route.call(&Request::of(cmd("SMEMBERS").arg(&self.names.lanes)))?.take()
    }

    /// Sets `name` to the field or Redis key that holds `key`.
    pub fn name_of(&self, key: &[u8], name: &mut Vec<u8>) {
        name.clear();
        name.extend_from_slice(self.key_prefix.as_deref().unwrap_or_default().as_bytes());
        self.shape.encode_key(key, name);
    }

    /// Whether a string of this name would be among the store's own keys.
    pub fn is_reserved(&self, name: &[u8]) -> bool {
        self.key_prefix.is_some() && name.starts_with(self.store_prefix.as_bytes())
    }

    pub fn check_reserved(&self, name: &[u8]) -> Result<(), Error> {
        if !self.is_reserved(name) {
            return Ok(());
        }
        let message =
            format!("a key starts with the store's own prefix {:?}; use a key prefix", self.store_prefix);
        Err(Error::new(ErrorKind::Input, message))
    }

    /// The entries under these names, of which there is at least one.
    pub fn fetch(&self, names: &[Vec<u8>]) -> Result<Vec<Option<Entry>>, Error> {
        let values = match self.key_prefix {
            Some(_) => cmd("MGET").arg(names).take(),
            None => cmd("HMGET").arg(&self.names.entries).arg(names).take(),
        };
        if !self.saw_due_times.load(Ordering::Relaxed) {
            // No `MULTI` here, since a server that is out of memory refuses it.
            let any_due = cmd("EXISTS").arg(&self.names.due).take();
            let mut replies = self.route.call(Request::of(&any_due).push(&values).push(&any_due))?;
            let before: bool = replies.take()?;
            let values: Vec<Option<Vec<u8>>> = replies.take()?;
            let after: bool = replies.take()?;
            if !before && !after {
                return Ok(values.into_iter().map(|value| Some((value?, None))).collect());
            }
            self.saw_due_times.store(true, Ordering::Relaxed);
        }
        let mut request = Request::of(&cmd("MULTI"));
        request.push(&values).push(cmd("HMGET").arg(&self.names.due).arg(names)).push(&cmd("EXEC"));
        let (values, due): (Vec<Option<Vec<u8>>>, Vec<Option<i64>>) =
            self.route.call(&request)?.take_last()?;
        Ok(values.into_iter().zip(due).map(|(value, due)| Some((value?, due))).collect())
    }
}
