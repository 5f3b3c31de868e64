//! Windows. The aligned ones, sessions and count windows are each kept in a way of their own.

mod aligned;
mod arrivals;
mod assign;
mod calendar;
mod closed;
mod corrections;
mod count;
mod directory;
mod folding;
mod grid;
mod kinds;
mod open;
mod output;
mod panes;
mod runs;
mod session;
mod session_rows;
mod sliding;
mod two_stacks;
mod verbs;
mod windowed;

pub use closed::{Closed, Early, Window};
pub(crate) use directory::cell_starts;
pub(super) use folding::Folding;
pub use folding::WindowAggregation;
pub(super) use grid::Grid;
pub use kinds::Windows;
pub use open::OpenWindows;
pub use windowed::Windowed;
