//! The names of collections and the ids of the store's own documents. They are part of the stored format.

use leister_core::Error;
use leister_core::remote::check_name;
use leister_core::store::{MapSpec, Role};

/// Each map's fence and lanes. A state's name has no dot, so it is never one of these.
pub(crate) const MAPS: &str = "leister.maps";
/// Journals and long notes.
pub(crate) const PARTS: &str = "leister.parts";
/// Which maps each session last wrote to.
pub(crate) const WRITERS: &str = "leister.writers";

#[derive(Clone, Debug)]
pub(crate) struct Names {
    pub collection: String,
}

impl Names {
    pub fn of(spec: &MapSpec) -> Result<Self, Error> {
        check_name(&spec.name)?;
        let prefix = if spec.role == Role::Log { "leister.log." } else { "" };
        Ok(Self { collection: format!("{prefix}{}", spec.name) })
    }

    pub fn fence(&self) -> String {
        format!("{}/fence", self.collection)
    }

    pub fn lane(&self, lane: u32) -> String {
        format!("{}/{lane}", self.collection)
    }
}

/// The bounds of the ids that start with `path` and a slash.
pub(crate) fn below(path: &str) -> (String, String) {
    (format!("{path}/"), format!("{path}0"))
}
