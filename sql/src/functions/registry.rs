use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::exec_err;
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::planner::ExprPlanner;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, Signature, Volatility, WindowUDF};

use super::scalar::scalar;
use super::{flink, json};
use crate::syntax::types::TIMESTAMP;

pub(crate) const PROCTIME: &str = "proctime";
/// Carries the time of `FOR SYSTEM_TIME AS OF` in the join's condition. No text can name it, since it has capitals.
pub(crate) const AS_OF: &str = "AS OF";
pub(crate) const WINDOW_KINDS: [&str; 4] = ["tumble", "hop", "cumulate", "session"];
/// `GROUP BY TUMBLE(…)` groups by `TUMBLE_START(…)` and the others.
pub(crate) const WINDOW_BOUNDS: [&str; 3] = ["start", "end", "rowtime"];

/// By name and alias.
#[derive(Clone)]
pub(crate) struct Functions {
    pub scalar: HashMap<String, Arc<ScalarUDF>>,
    pub aggregate: HashMap<String, Arc<AggregateUDF>>,
    pub window: HashMap<String, Arc<WindowUDF>>,
    pub planners: Vec<Arc<dyn ExprPlanner>>,
}

fn by_name<F>(
    functions: impl IntoIterator<Item = Arc<F>>,
    names: fn(&F) -> (&str, &[String]),
) -> HashMap<String, Arc<F>> {
    let mut found = HashMap::new();
    for function in functions {
        let (name, aliases) = names(&function);
        found.extend(aliases.iter().cloned().chain([name.to_owned()]).map(|name| (name, function.clone())));
    }
    found
}

impl Default for Functions {
    fn default() -> Self {
        let scalars = SessionStateDefaults::default_scalar_functions()
            .into_iter()
            .chain(flink::functions())
            .chain(json::functions())
            .chain(markers());
        let mut functions = Self {
            scalar: by_name(scalars, |it| (it.name(), it.aliases())),
            aggregate: by_name(SessionStateDefaults::default_aggregate_functions(), |it| {
                (it.name(), it.aliases())
            }),
            window: by_name(SessionStateDefaults::default_window_functions(), |it| (it.name(), it.aliases())),
            planners: SessionStateDefaults::default_expr_planners(),
        };
        for (alias, name) in [("listagg", "string_agg"), ("stddev_samp", "stddev")] {
            let known = functions.aggregate.get(name).cloned();
            functions.aggregate.extend(known.map(|known| (alias.to_owned(), known)));
        }
        functions
    }
}

/// A function that the planner replaces. It is volatile, so that the optimizer leaves it alone.
fn marker(name: String, signature: fn(Volatility) -> Signature, returns: DataType) -> Arc<ScalarUDF> {
    scalar(&name.clone(), signature(Volatility::Volatile), returns, move |_| {
        exec_err!("{name} cannot stand here")
    })
}

pub(crate) fn proctime() -> Arc<ScalarUDF> {
    marker(PROCTIME.to_owned(), Signature::nullary, TIMESTAMP)
}

fn markers() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let bounds = WINDOW_KINDS.iter().flat_map(|kind| WINDOW_BOUNDS.map(|bound| format!("{kind}_{bound}")));
    let bounds = bounds.map(|name| marker(name, Signature::variadic_any, TIMESTAMP));
    bounds.chain([proctime(), marker(AS_OF.to_owned(), Signature::variadic_any, DataType::Boolean)])
}
