//! Real processes on a throw-away Redis, killed and frozen while they count.

mod members;
mod signals;
