//! What the Kafka spout and sink share: client settings, errors, and questions to the cluster.

mod context;
mod login;
mod native;
mod settings;
mod topics;

use std::time::Duration;

pub(crate) use context::{Consumer, Context, Refusal, create};
pub(crate) use native::{headers, leader_epoch, leader_epochs, set_leader_epochs};
pub(crate) use settings::Settings;
pub(crate) use topics::{check_topic_name, describe, describe_with_rights};

/// How long the cluster may take to answer before it counts as unavailable.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
