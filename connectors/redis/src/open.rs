//! Opening and deleting a map.

use leister_core::remote::config_error;
use leister_core::store::MapSpec;
use leister_core::{Error, ErrorKind};
use redis::cmd;

use crate::header::{self, Header};
use crate::map::RedisMap;
use crate::names::Names;
use crate::options::Options;
use crate::pool::Request;
use crate::scan::Pages;

impl RedisMap {
    pub fn open(options: &Options, spec: &MapSpec) -> Result<Self, Error> {
        let mut map = Self::new(options, spec)?;
        map.check_key_prefix(options)?;
        let mut request = Request::of(cmd("INFO").arg("persistence"));
        header::ask_health(&map.names, &mut request);
        let mut replies = map.route.call(&request)?;
        if replies.take::<String>()?.contains("aof_enabled:0") && !spec.read_only {
            tracing::warn!("{}: `appendonly` is off, so a restart of the server can lose commits", map.place);
        }
        match header::read_health(&map.names, &mut replies)?.header {
            Some(header) if spec.read_only => {
                map.shape = header.shape;
                map.key_prefix = header.key_prefix;
            }
            Some(header) => map.check_header(&header)?,
            None => map.check_no_strings()?,
        }
        Ok(map)
    }

    /// Without a header, nothing under the map's names is Leister's to delete. So the header goes last.
    pub fn delete(options: &Options, spec: &MapSpec) -> Result<(), Error> {
        let mut map = Self::new(options, spec)?;
        let Some(header) = map.header()? else { return Ok(()) };
        map.key_prefix = header.key_prefix;
        if map.key_prefix.is_some() {
            let mut pages = Pages::new(&map);
            while let Some(page) = pages.next_names()? {
                if !page.is_empty() {
                    map.route.call(&Request::of(cmd("UNLINK").arg(page)))?;
                }
            }
        }
        let Names { entries, header, due, lanes, filled } = &map.names;
        let each_lane: Vec<_> = map.lane_numbers()?.into_iter().map(|index| map.names.lane(index)).collect();
        map.route
            .call(&Request::of(cmd("UNLINK").arg(&[entries, header, due, lanes, filled]).arg(each_lane)))?;
        Ok(())
    }

    fn check_key_prefix(&self, options: &Options) -> Result<(), Error> {
        let Some(own) = &self.key_prefix else { return Ok(()) };
        let others = options.string_keys.iter().filter(|(state, _)| **state != self.spec.name);
        let mut overlaps =
            others.map(|(_, other)| other).filter(|it| it.starts_with(own) || own.starts_with(*it));
        match overlaps.next().or(own.starts_with(&options.prefix).then_some(&options.prefix)) {
            Some(other) => {
                Err(config_error(format_args!("its key prefix {own:?} overlaps {other:?}; change one")))
            }
            None => Ok(()),
        }
    }

    fn check_header(&self, header: &Header) -> Result<(), Error> {
        let message = if header.shape != self.shape {
            format!("it is stored as {}, not {}; keep the kind", header.shape.name(), self.shape.name())
        } else if header.key_prefix != self.key_prefix {
            match &header.key_prefix {
                Some(prefix) => format!("it is stored as strings; open it with `string_keys` and {prefix:?}"),
                None => "it is stored as a hash; open it without `string_keys`".to_owned(),
            }
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Mismatch, message))
    }

    /// A new state must not take over the strings of another program.
    fn check_no_strings(&self) -> Result<(), Error> {
        let Some(prefix) = &self.key_prefix else { return Ok(()) };
        let mut pages = Pages::new(self);
        while let Some(page) = pages.next_names()? {
            if !page.is_empty() && self.header()?.is_none() {
                let message =
                    format!("keys that start with {prefix:?} exist already; choose another key prefix");
                return Err(Error::new(ErrorKind::Mismatch, message));
            }
        }
        Ok(())
    }
}
