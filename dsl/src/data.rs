use std::hash::Hash;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A tuple that can move between workers and processes. Every such type implements it.
pub trait Data: Serialize + DeserializeOwned + Send + 'static {}
impl<T: Serialize + DeserializeOwned + Send + 'static> Data for T {}

/// What a state holds under a key. Every such type implements it.
pub trait Value: Data + Clone {}
impl<T: Data + Clone> Value for T {}

/// What tuples are grouped by. Every such type implements it.
///
/// Equal keys must serialize to equal bytes, since the bytes decide where a key lives. Two that do not stop the job
/// where they are noticed: in a sample of each batch, and in scans.
pub trait Key: Value + Eq + Hash {}
impl<T: Value + Eq + Hash> Key for T {}
