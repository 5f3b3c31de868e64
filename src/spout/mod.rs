//! Sources of tuples, and the trait for adding your own.

mod push;

pub use leister_core::spout::*;
#[cfg(any(feature = "mysql", feature = "postgres"))]
pub use leister_database::{Database, TableSpout};
#[cfg(feature = "files")]
pub use leister_files::{FileSpout, Line, StdinSpout, TypedStdinSpout};
#[cfg(feature = "kafka")]
pub use leister_kafka::{KafkaHeader, KafkaRecord, KafkaSpout, TypedKafkaSpout};
#[cfg(feature = "files")]
pub use leister_lake::ObjectSpout;
#[cfg(feature = "mysql")]
pub use leister_mysql::MySql;
#[cfg(feature = "postgres")]
pub use leister_postgres::PostgresCdcSpout;
#[cfg(feature = "rabbitmq")]
pub use leister_rabbitmq::{RabbitHeader, RabbitMq, RabbitQueueSpout, RabbitRecord, RabbitStreamSpout};
#[cfg(feature = "syslog")]
pub use leister_syslog::{Received, SocketMonitor, SocketSpout, SyslogElement, SyslogMessage};
pub use push::{PushSpout, Pusher, TrySendError};
