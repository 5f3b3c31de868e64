//! Connects with AMQP 0-9-1, and translates its messages and errors.

use lapin::message::Delivery;
use lapin::tcp::RustlsConnector;
use lapin::types::{AMQPValue, ShortString};
use lapin::uri::{AMQPAuthority, AMQPUri, AMQPUserInfo};
use lapin::{AsyncTcpStream, Connection, ConnectionProperties};
use leister_core::remote::config_error;
use leister_core::time::Timestamp;
use leister_core::{Error, Text};

use crate::broker::{Endpoint, io_failure, outage};
use crate::record::{RabbitHeader, RabbitRecord};

const ACCESS_REFUSED: u16 = 403;
const NOT_FOUND: u16 = 404;
const NOT_ALLOWED: u16 = 530;

/// The client's own recovery stays off. A new attempt connects again.
pub(super) async fn connect(endpoint: &Endpoint) -> lapin::Result<Connection> {
    let userinfo = AMQPUserInfo { username: endpoint.user.clone(), password: endpoint.password.clone() };
    let authority = AMQPAuthority { userinfo, host: endpoint.host.clone(), port: endpoint.port };
    let uri = AMQPUri { authority, vhost: endpoint.vhost.clone(), ..AMQPUri::default() };
    let tls = endpoint.tls.clone().map(RustlsConnector::from);
    Connection::connector(
        uri,
        lapin::runtime::default_runtime()?,
        async move |uri, runtime| {
            let AMQPAuthority { host, port, .. } = uri.authority;
            let plain =
                AsyncTcpStream::connect(&runtime, runtime.to_socket_addrs((host.clone(), port))).await?;
            Ok(match &tls {
                Some(tls) => plain.into_rustls(tls, &host).await?,
                None => plain,
            })
        },
        ConnectionProperties::default().with_connection_name("Leister".into()),
    )
    .await
}

pub(super) fn failure(error: lapin::Error) -> Error {
    match error.kind() {
        lapin::ErrorKind::IOError(error) => io_failure(error),
        lapin::ErrorKind::ProtocolError(error) => {
            let text = error.get_message().as_str();
            match error.get_id() {
                // The same codes stand for a queue whose node is down, and for a full virtual host.
                NOT_FOUND if text.contains("no queue") => {
                    config_error("there is no such queue; create it, or correct its name")
                }
                ACCESS_REFUSED | NOT_ALLOWED if !text.contains("limit (") => config_error(text),
                _ => outage(text),
            }
        }
        _ => outage(error),
    }
}

pub(super) fn record(queue: &Text, delivery: Delivery) -> RabbitRecord {
    let Delivery { properties, routing_key, redelivered, data, .. } = delivery;
    let text = |text: &Option<ShortString>| text.as_ref().map(|text| Text::from(text.as_str()));
    let header = |(name, value): (&ShortString, _)| {
        Some(RabbitHeader { name: name.as_str().into(), value: spelled(value)? })
    };
    RabbitRecord {
        source: queue.clone(),
        offset: None,
        timestamp: properties.timestamp().map(|seconds| Timestamp::from_millis(millis(seconds))),
        message_id: text(properties.message_id()),
        correlation_id: text(properties.correlation_id()),
        content_type: text(properties.content_type()),
        routing_key: Some(routing_key.as_str().into()),
        redelivered,
        headers: properties.headers().iter().flatten().filter_map(header).collect(),
        body: data,
    }
}

fn millis(seconds: u64) -> i64 {
    seconds.saturating_mul(1000).try_into().unwrap_or(i64::MAX)
}

fn spelled(value: &AMQPValue) -> Option<Vec<u8>> {
    let text = match value {
        AMQPValue::LongString(text) => return Some(text.as_bytes().to_vec()),
        AMQPValue::ByteArray(bytes) => return Some(bytes.as_slice().to_vec()),
        AMQPValue::Boolean(flag) => flag.to_string(),
        AMQPValue::ShortShortInt(number) => number.to_string(),
        AMQPValue::ShortShortUInt(number) => number.to_string(),
        AMQPValue::ShortInt(number) => number.to_string(),
        AMQPValue::ShortUInt(number) => number.to_string(),
        AMQPValue::LongInt(number) => number.to_string(),
        AMQPValue::LongUInt(number) => number.to_string(),
        AMQPValue::LongLongInt(number) => number.to_string(),
        AMQPValue::Float(number) => number.to_string(),
        AMQPValue::Double(number) => number.to_string(),
        AMQPValue::Timestamp(seconds) => millis(*seconds).to_string(),
        _ => return None,
    };
    Some(text.into_bytes())
}
