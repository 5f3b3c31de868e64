//! What the user has set on a store.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::layout::RedisLayout;
use crate::route::Router;

#[derive(Clone)]
pub(crate) struct Options {
    pub router: Arc<Router>,
    pub prefix: String,
    pub layout: RedisLayout,
    /// The key prefix of each state that is kept as strings.
    pub string_keys: BTreeMap<String, String>,
}

impl Options {
    pub fn location(&self) -> String {
        format!("{} (prefix {:?})", self.router.settings.location(), self.prefix)
    }
}
