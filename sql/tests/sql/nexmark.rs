//! Nexmark's queries run. The benchmark compares their results with Flink's.

#[path = "../../../benches/sql/events.rs"]
mod events;
#[allow(dead_code)]
#[path = "../../../benches/sql/queries.rs"]
mod queries;

use std::path::Path;

use harness::programs::{Folder, Run};

use crate::job_folder::run;
use queries::{COUNT, Query, for_leister};

#[test]
fn every_query_gives_rows() {
    let (folder, root) = (Folder::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    events::write(&folder.path(""), 3000).unwrap();
    let queries = Vec::from_iter((0..COUNT).map(|number| Query::read(&root, number).unwrap()));
    let selects = Vec::from_iter(queries.iter().map(|query| &*query.select)).join(";\n");
    let job = for_leister(&folder.path(""), &format!("{selects};\n{}", queries[10].insert(&folder.path(""))));
    let printed = run(&folder, &job, "").ok();
    let rows = Vec::from_iter(printed.split("\n\n").map(|result| result.lines().count() - 1));
    assert!(rows.len() == COUNT && !rows.contains(&0), "{rows:?}");
    // Of every 50 events, 46 are bids.
    assert_eq!([0, 1, 10, 13, 22].map(|number| rows[number]), [2760; 5]);
    assert!(folder.path("q10/dt=2026-01-01/hm=00%3A00/_SUCCESS").exists());
}
