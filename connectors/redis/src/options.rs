//! What the user has set on a store.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::layout::RedisLayout;
use crate::pool::Pool;

#[derive(Clone)]
pub(crate) struct Options {
    pub pool: Arc<Pool>,
    pub prefix: String,
    pub layout: RedisLayout,
    /// The key prefix of each state that is kept as strings.
    pub string_keys: BTreeMap<String, String>,
}

impl Options {
    pub fn location(&self) -> String {
        let server = &self.pool.settings.server;
        format!("redis://{}/{} (prefix {:?})", server.addr(), server.redis_settings().db(), self.prefix)
    }
}
