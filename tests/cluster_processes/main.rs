//! Clusters of real processes on a throw-away Redis, killed and frozen while they count.
#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../cluster/support/job.rs"]
mod job;
mod members;
#[allow(dead_code)]
#[path = "../databases/support/servers.rs"]
mod servers;
mod signals;

use servers::eventually;
