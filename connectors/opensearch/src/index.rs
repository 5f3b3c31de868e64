//! What stands behind the name of an index: one index, or those of an alias or a data stream.

use std::collections::{BTreeMap, HashSet};

use leister_core::remote::config_error;
use leister_core::{Error, ErrorKind};
use serde_json::{Value, json};

use crate::cluster::{Cluster, segment};

/// Refuses what the server would, and what it would read as a pattern, a list or an API.
pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    let is_allowed = |c: char| !(c.is_uppercase() || c.is_control() || r#"\/*?"<>| ,#:"#.contains(c));
    let starts_well = !name.starts_with(['_', '-', '+']) && !matches!(name, "" | "." | "..");
    if starts_well && name.len() <= 255 && name.chars().all(is_allowed) {
        return Ok(());
    }
    Err(config_error(format_args!(
        "the index name {name:?} must have 1 to 255 bytes in lower case, without spaces or any of \
         \\ / * ? \" < > | , # :, and must not start with _, - or +"
    )))
}

/// The settings of each index behind a name.
pub(crate) struct Indices(BTreeMap<String, Value>);

impl Indices {
    pub fn inspect(cluster: &Cluster, name: &str) -> Result<Self, Error> {
        // An index that has none of the settings asked for would be left out.
        let settings = "index.uuid,index.mode,index.translog.durability";
        let answer = cluster.call(
            "GET",
            &format!("{}/_settings/{settings}?flat_settings=true", segment(name)),
            None,
        )?;
        let indices = Self(if answer.lacks_index() { BTreeMap::new() } else { answer.json()? });
        match indices.one_with("index.mode", "time_series") {
            Some(name) => Err(config_error(format_args!(
                "{name:?} has index.mode = time_series, and so does not take the sink's ids; use another mode"
            ))),
            None => Ok(indices),
        }
    }

    fn one_with(&self, setting: &str, value: &str) -> Option<&String> {
        let has_it =
            |it: &Value| it["settings"][setting].as_str().is_some_and(|it| it.eq_ignore_ascii_case(value));
        self.0.iter().find(|(_, settings)| has_it(settings)).map(|(name, _)| name)
    }

    pub fn exist(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn are_several(&self) -> bool {
        self.0.len() > 1
    }

    /// An id is unique only within one index.
    pub fn check_takes_upserts(&self) -> Result<(), Error> {
        if self.are_several() || self.0.keys().any(|name| name.starts_with(".ds-")) {
            return Err(config_error(
                "it is a data stream or an alias of several indices, which can only be appended to; upsert into \
                 one index",
            ));
        }
        Ok(())
    }

    pub fn check_durable(&self) -> Result<(), Error> {
        match self.one_with("index.translog.durability", "async") {
            Some(name) => Err(config_error(format_args!(
                "{name:?} has index.translog.durability = async, so a crash of the server loses rows that it has \
                 acknowledged; set it to request, or accept that with `allow_async_translog`"
            ))),
            None => Ok(()),
        }
    }
}

/// Creates a small and durable index for the sink's own documents, unless it is there.
pub(crate) fn create(cluster: &Cluster, name: &str, properties: &Value) -> Result<(), Error> {
    let settings =
        json!({ "number_of_shards": 1, "auto_expand_replicas": "0-1", "translog.durability": "request" });
    let body = json!({ "settings": settings, "mappings": { "dynamic": false, "properties": properties } });
    let answer = cluster.call("PUT", &segment(name).to_string(), Some(&body))?;
    if answer.cause().kind != "resource_already_exists_exception" {
        answer.json::<Value>()?;
    }
    Ok(())
}

/// Those of the ids that any index behind the name has.
pub(crate) fn find(cluster: &Cluster, name: &str, ids: &[String]) -> Result<HashSet<String>, Error> {
    let whole = |path: String, body: Option<Value>| {
        let answer: Value = cluster.call("POST", &path, body.as_ref())?.json()?;
        if answer["_shards"]["failed"] != 0 || answer["timed_out"] == true {
            return Err(Error::new(ErrorKind::Unavailable, format_args!("not every shard answered /{path}")));
        }
        Ok(answer)
    };
    whole(format!("{}/_refresh?ignore_unavailable=true", segment(name)), None)?;
    let mut found = HashSet::new();
    for ids in ids.chunks(1000) {
        let query = json!({ "query": { "ids": { "values": ids } }, "_source": false, "size": 2 * ids.len() });
        let path =
            format!("{}/_search?ignore_unavailable=true&allow_partial_search_results=false", segment(name));
        let answer = whole(path, Some(query))?;
        let hits = answer["hits"]["hits"].as_array().into_iter().flatten();
        found.extend(hits.filter_map(|hit| Some(hit["_id"].as_str()?.to_owned())));
    }
    Ok(found)
}
