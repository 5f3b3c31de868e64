//! Reading a topology's description before the topology is built.

use crate::commit::Head;
use crate::store::{MapSpec, Store};
use crate::{Config, Error};

impl Config {
    /// What the last run of a topology gave to [`describe`](crate::Topology::describe). It changes nothing in the store.
    ///
    /// ```
    /// use leister::prelude::*;
    ///
    /// let dir = tempfile::tempdir()?;
    /// let config = Config::new().data_dir(dir.path().join("data"));
    /// let run = |description: &str, replaces: Option<&str>| {
    ///     let topology = Topology::new("sum");
    ///     topology.new_stream("numbers", FixedBatchSpout::new(1, [7])).persistent_aggregate("sum", Opaque::with_log(), Sum);
    ///     topology.describe(description, replaces);
    ///     topology.start(config.clone())?.wait()
    /// };
    /// assert_eq!(config.stored_description("sum")?, None);
    /// run("in cents", None)?;
    /// assert!(run("in euros", None).is_err());
    /// run("in euros", config.stored_description("sum")?.as_deref())?;
    /// assert_eq!(config.stored_description("sum")?.as_deref(), Some("in euros"));
    /// # anyhow::Ok(())
    /// ```
    #[doc(hidden)]
    pub fn stored_description(&self, topology: &str) -> Result<Option<String>, Error> {
        #[cfg(feature = "checkpoints")]
        if let Some(url) = &self.checkpoints {
            use crate::checkpoint::{Checkpoints, Policy};
            let (policy, cache) =
                (Policy::keeping(self.checkpoint_retention), crate::store::MemoryStore::new());
            let checkpoints =
                Checkpoints::new(crate::objects::open(url)?, policy, std::sync::Arc::new(cache), None);
            // Without one, the job may be about to move there.
            if let Some(head) = checkpoints.latest_head()? {
                return Ok(Head::decode(&head)?.description);
            }
        }
        if let Some(store) = &self.store {
            return in_store(&**store, topology);
        }
        #[cfg(feature = "embedded")]
        if let Some(dir) = self.data_dir.as_ref().filter(|dir| crate::store::embedded::holds_data(dir)) {
            return in_store(&crate::store::EmbeddedStore::open_read_only(dir)?, topology);
        }
        Ok(None)
    }
}

fn in_store(store: &dyn Store, topology: &str) -> Result<Option<String>, Error> {
    let (head, _) = Head::read(&*store.open(&MapSpec::log(topology).read_only())?)?;
    Ok(head.and_then(|head| head.description))
}

#[cfg(all(test, feature = "embedded"))]
mod tests {
    use super::*;

    #[test]
    fn a_fresh_volume_has_no_description() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::create_dir(dir.path().join("lost+found")).unwrap();
        assert_eq!(Config::new().data_dir(dir.path()).stored_description("sum").unwrap(), None);
    }
}
