//! What a topology remembers from batch to batch, and how it is queried.

pub(crate) mod browse;
mod changes;
mod corrections;
mod custom;
#[cfg(feature = "views")]
mod derived;
mod handle;
mod logic;
mod machine;
mod persist;
mod persister;
mod query;
mod reads;
mod row_fold;
mod row_range;
mod row_reads;
mod row_state;
mod rows;
mod scan_page;
mod shown;
mod slot;
mod static_state;
mod stored;
mod table;

pub use custom::{CustomState, State, StateCommit};
#[cfg(feature = "views")]
pub(crate) use derived::{Delta, derive};
pub use handle::MapState;
pub(crate) use handle::StateHandle;
pub(crate) use logic::{AnyLogic, KeyRejects, Logic, Places, Update};
pub(crate) use machine::{persist, persist_each};
pub use query::{MapGet, MapScan, Query, SnapshotGet};
pub(crate) use reads::{Found, PageRequest, Reads, gather_found, get_directly};
pub use row_range::RowRange;
pub(crate) use row_reads::{KeyRows, RangeRequest, decode_rows};
pub use row_state::RowState;
pub use rows::{RowIter, Rows};
pub(crate) use scan_page::pages_of;
pub use scan_page::{ScanCursor, ScanPage};
pub(crate) use shown::show_packed;
pub use slot::Slot;
pub use static_state::{BulkSource, StaticState};

pub use crate::plan::StateRecover;
pub use crate::rows::SortKey;
pub use crate::state_spec::{NonTransactional, Opaque, StateSpec, Transactional};
