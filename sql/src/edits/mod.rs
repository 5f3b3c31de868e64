//! How a job survives an edit: what is stored about its states, and which differences need a declaration.

mod compare;
mod description;
mod placement;
mod shape;

pub(crate) use compare::declare;
pub(crate) use description::Description;
pub(crate) use placement::Placements;
