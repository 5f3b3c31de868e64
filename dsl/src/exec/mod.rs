//! What operators run on.
//!
//! The engine cuts a plan into *stages* at its exchanges. Within a stage, operators hand each other short lists of
//! tuples. A stage works on one batch or query at a time, in order, once all of its input has arrived. So an operator
//! never sees two batches at once, and holds no state by txid.

mod context;
mod env;
mod fan_out;
mod message;
mod observed;
mod operator;
mod output;
mod report;
mod resources;
mod sender;
mod site;
mod stage;
mod times;

pub use context::Context;
pub(crate) use env::Reading;
pub use env::{Env, Header, PartitionUpdate};
pub use fan_out::FAN_OUT_BYTES;
pub(crate) use fan_out::FanOut;
pub use message::{Chunk, Payload};
pub(crate) use observed::shortened;
pub use observed::{Earliest, Observed, Origin, SetAsideReport, WatermarkReport};
pub(crate) use operator::{Collect, Forward, Idle};
pub use operator::{Local, Operator, Step};
pub(crate) use output::Output;
pub use report::Report;
pub use resources::Resources;
pub(crate) use sender::Sender;
pub use site::Site;
pub use stage::Stage;
pub use times::PartitionTime;
