//! Builds a script's outputs into a topology.

use std::collections::BTreeMap;
use std::sync::Arc;

use leister::Topology;

use crate::mistake::Result;
use crate::script::{Output, Script, Target};
use crate::stream::{Builder, Placement, View};
use crate::table::{DEAD_LETTERS, Mode};

pub(crate) struct Built {
    /// The materialized views, and those behind bare `SELECT`s, by name.
    pub views: BTreeMap<String, View>,
    pub builder: Builder,
}

/// `file` names the script in dead letters.
pub(crate) fn build(
    script: &Script,
    file: &str,
    topology: &Topology,
    mode: Mode,
    placement: &dyn Fn(&Output) -> Placement,
) -> Result<Built> {
    let (mut builder, mut views) = (Builder::new(topology.clone(), mode), BTreeMap::new());
    let mut outputs = Vec::from_iter(&script.outputs);
    outputs.sort_by_cached_key(|output| output.query.plan.tables().contains_key(DEAD_LETTERS));
    for output in &outputs {
        builder.declare(
            &output.name,
            &output.query.plan,
            placement(output),
            (Arc::from(file), output.span.start.line),
        );
    }
    for output in outputs {
        builder.begin(&output.name);
        let built = match &output.target {
            Target::View | Target::Select => {
                builder.view(&output.query).map(|view| drop(views.insert(output.name.clone(), view)))
            }
            Target::Table(table) => builder.insert(table, &output.query.plan),
        };
        built.map_err(|mistake| mistake.at(output.span))?;
    }
    builder.finish();
    Ok(Built { views, builder })
}
