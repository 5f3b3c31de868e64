//! A map that forwards every call, for test stores that watch, delay or fail some.

use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::Result;
use leister_core::store::{BackingMap, Codec, Cursor, Fence, Lane, MapSpec, Record, Scan, Store, Write};

/// Makes the change in the inner map.
pub type Apply<'a> = &'a dyn Fn() -> Result<()>;

/// What a test store does differently. By default, nothing.
pub trait Hooks: Send + Sync + 'static {
    /// A scan has no keys.
    fn before_read(&self, _keys: &[&[u8]]) -> Result<()> {
        Ok(())
    }

    fn write(&self, _map: &MapSpec, _write: &Write<'_>, apply: Apply<'_>) -> Result<()> {
        apply()
    }

    fn raise_fence(&self, _map: &MapSpec, _fence: Fence, apply: Apply<'_>) -> Result<()> {
        apply()
    }

    /// Besides the inner map's own check.
    fn check(&self, _key: &[u8], _value: &[u8]) -> Result<()> {
        Ok(())
    }

    fn write_size(&self) -> Option<usize> {
        None
    }
}

pub fn open_hooked(store: &dyn Store, map: &MapSpec, hooks: impl Hooks) -> Result<Arc<dyn BackingMap>> {
    Ok(Arc::new(Hooked { inner: store.open(map)?, spec: map.clone(), hooks }))
}

struct Hooked<H> {
    inner: Arc<dyn BackingMap>,
    spec: MapSpec,
    hooks: H,
}

impl<H: Hooks> BackingMap for Hooked<H> {
    fn codec(&self) -> Codec {
        self.inner.codec()
    }

    fn get(&self, keys: &[&[u8]], found: &mut dyn FnMut(usize, Record<'_>) -> Result<()>) -> Result<()> {
        self.hooks.before_read(keys)?;
        self.inner.get(keys, found)
    }

    fn scan(
        &self,
        scan: &Scan,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        self.hooks.before_read(&[])?;
        self.inner.scan(scan, visit)
    }

    fn scan_page(
        &self,
        scan: &Scan,
        cursor: &mut Cursor,
        limit: usize,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> Result<()>,
    ) -> Result<()> {
        self.hooks.before_read(&[])?;
        self.inner.scan_page(scan, cursor, limit, visit)
    }

    fn fence(&self) -> Result<Fence> {
        self.inner.fence()
    }

    fn raise_fence(&self, fence: Fence) -> Result<()> {
        self.hooks.raise_fence(&self.spec, fence, &|| self.inner.raise_fence(fence))
    }

    fn lanes(&self) -> Result<Vec<Lane>> {
        self.inner.lanes()
    }

    fn write(&self, write: &Write<'_>) -> Result<()> {
        self.hooks.write(&self.spec, write, &|| self.inner.write(write))
    }

    fn check(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.hooks.check(key, value)?;
        self.inner.check(key, value)
    }

    fn disk_bytes(&self) -> Result<Option<u64>> {
        self.inner.disk_bytes()
    }

    fn preferred_write_size(&self) -> usize {
        self.hooks.write_size().unwrap_or_else(|| self.inner.preferred_write_size())
    }
}
