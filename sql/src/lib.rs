//! Streaming SQL on [Leister](leister): the command `leister-sql`, and the same over a program's own streams.
//!
//! ```
//! use leister::prelude::*;
//! use leister::{Change, sink::CollectSink};
//! use leister_sql::Job;
//!
//! #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
//! struct Sale {
//!     item: String,
//!     cents: i64,
//! }
//!
//! let sale = |item: &str, cents| Sale { item: item.to_owned(), cents };
//! let topology = Topology::new("shop");
//! let sales = topology.new_stream("sales", FixedBatchSpout::new(2, [sale("tea/green", 300), sale("tea/black", 250)]));
//!
//! let mut job = Job::new(&topology)?;
//! job.table("sales", "item VARCHAR, cents BIGINT", sales)?;
//! job.function("kind", |item: String| item.split('/').next().map(String::from));
//! job.execute("CREATE MATERIALIZED VIEW totals AS SELECT kind(item) AS item, SUM(cents) AS cents FROM sales GROUP BY 1")?;
//!
//! let (config, totals) = (Config::new(), CollectSink::new());
//! job.build_for(&config)?.changes::<Sale>("totals")?.sink("totals", totals.clone());
//! topology.start(config)?.wait()?;
//! assert_eq!(totals.rows().last(), Some(&Change::Insert(sale("tea", 550))));
//! # anyhow::Ok(())
//! ```

mod build;
#[doc(hidden)]
pub mod command;
mod edits;
mod functions;
mod job;
mod logical;
mod mistake;
mod operators;
mod plan;
mod postgres;
mod read;
mod row;
mod script;
mod stream;
mod syntax;
mod table;
mod views;

pub use functions::ScalarFunction;
pub use job::Job;
pub use views::Views;
