//! A queue or a stream, through AMQP 0-9-1.

use futures_util::StreamExt;
use harness::PATIENCE;
use lapin::message::Delivery;
use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection};
use leister_core::bridge::Bridge;

static BRIDGE: Bridge = Bridge::new("test");

pub struct Queue {
    pub name: String,
    url: String,
}

impl Queue {
    pub(crate) fn declare(url: String, name: &str, kind: &str, arguments: &[(&str, i64)]) -> Self {
        let mut table = FieldTable::default();
        table.insert("x-queue-type".into(), AMQPValue::LongString(kind.into()));
        for (name, value) in arguments {
            table.insert((*name).into(), AMQPValue::LongLongInt(*value));
        }
        let queue = Self { name: name.to_owned(), url };
        let durable = QueueDeclareOptions { durable: true, ..<_>::default() };
        queue.with_channel(async |channel| channel.queue_declare(name.into(), durable, table).await);
        queue
    }

    #[track_caller]
    fn with_channel<T>(&self, work: impl AsyncFnOnce(&Channel) -> lapin::Result<T>) -> T {
        let connected = async {
            let connection = Connection::connect(&self.url, <_>::default()).await?;
            let channel = connection.create_channel().await?;
            let result = work(&channel).await?;
            connection.close(200, "OK".into()).await.map(|()| result)
        };
        BRIDGE.block_on_timeout(PATIENCE, connected).unwrap().unwrap()
    }

    pub fn delete(&self) {
        self.with_channel(async |channel| {
            channel.queue_delete(self.name.as_str().into(), <_>::default()).await
        });
    }

    pub fn write(&self, bodies: impl IntoIterator<Item = impl ToString>) {
        self.write_with(&BasicProperties::default().with_delivery_mode(2), bodies);
    }

    /// Returns once all are confirmed.
    pub fn write_with(&self, properties: &BasicProperties, bodies: impl IntoIterator<Item = impl ToString>) {
        self.with_channel(async |channel| {
            channel.confirm_select(<_>::default()).await?;
            let mut confirms = Vec::new();
            for body in bodies {
                let (key, body) = (self.name.as_str().into(), body.to_string());
                let publish = channel.basic_publish(
                    "".into(),
                    key,
                    <_>::default(),
                    body.as_bytes(),
                    properties.clone(),
                );
                confirms.push(publish.await?);
            }
            for confirm in confirms {
                assert!(confirm.await?.is_ack());
            }
            Ok(())
        });
    }

    /// How many messages wait in a queue, and how many consumers it has.
    pub fn counts(&self) -> (u32, u32) {
        let (name, passive) =
            (self.name.as_str().into(), QueueDeclareOptions { passive: true, ..<_>::default() });
        let queue =
            self.with_channel(async |channel| channel.queue_declare(name, passive, <_>::default()).await);
        (queue.message_count(), queue.consumer_count())
    }

    /// All that a stream holds. To know where that ends, it adds a message, which later calls leave out.
    pub fn messages(&self) -> Vec<Delivery> {
        let end = format!("the end at {:?}", std::time::Instant::now());
        self.write([&end]);
        self.with_channel(async |channel| {
            let mut from = FieldTable::default();
            from.insert("x-stream-offset".into(), AMQPValue::LongString("first".into()));
            channel.basic_qos(u16::MAX, <_>::default()).await?;
            let mut deliveries =
                channel.basic_consume(self.name.as_str().into(), "".into(), <_>::default(), from).await?;
            let mut messages = Vec::new();
            loop {
                match deliveries.next().await.unwrap()? {
                    message if message.data == end.as_bytes() => return Ok(messages),
                    message if message.data.starts_with(b"the end at ") => {}
                    message => messages.push(message),
                }
            }
        })
    }

    pub fn bodies(&self) -> Vec<String> {
        self.messages().into_iter().map(|message| String::from_utf8(message.data).unwrap()).collect()
    }
}
