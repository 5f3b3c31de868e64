//! What other clients do to the topic that a test reads or writes.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use harness::eventually;
use leister::spout::KafkaSpout;
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::broker::BROKER;

pub const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Topic {
    pub name: String,
    brokers: String,
    _access: Option<Arc<()>>,
}

/// The settings of a client of the shared broker.
pub fn config() -> ClientConfig {
    config_for(&BROKER.address)
}

fn config_for(brokers: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("allow.auto.create.topics", "false");
    config
}

fn new_name() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("topic-{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    let mut context = Context::from_waker(Waker::noop());
    loop {
        match future.as_mut().poll(&mut context) {
            Poll::Ready(output) => return output,
            Poll::Pending => std::thread::sleep(Duration::from_millis(5)),
        }
    }
}

impl Topic {
    pub fn new(partitions: i32) -> Self {
        Self::with(partitions, &[])
    }

    pub fn with(partitions: i32, settings: &[(&str, &str)]) -> Self {
        Self::named(&new_name(), partitions, settings)
    }

    pub fn named(name: &str, partitions: i32, settings: &[(&str, &str)]) -> Self {
        let topic =
            Self { name: name.to_owned(), brokers: BROKER.address.clone(), _access: Some(BROKER.share()) };
        topic.create(partitions, settings);
        topic
    }

    /// A name for a topic, for a test that has the broker to itself.
    pub fn unmade() -> Self {
        Self { name: new_name(), brokers: BROKER.address.clone(), _access: None }
    }

    /// A topic of one partition in another cluster. The first replica leads.
    pub fn replicated(brokers: &str, replicas: &[i32], settings: &[(&str, &str)]) -> Self {
        let topic = Self { name: new_name(), brokers: brokers.to_owned(), _access: None };
        topic.create_with(1, TopicReplication::Variable(&[replicas]), settings);
        topic
    }

    fn config(&self) -> ClientConfig {
        config_for(&self.brokers)
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.config().create().unwrap()
    }

    pub fn create(&self, partitions: i32, settings: &[(&str, &str)]) {
        self.create_with(partitions, TopicReplication::Fixed(1), settings);
    }

    fn create_with(&self, partitions: i32, replication: TopicReplication<'_>, settings: &[(&str, &str)]) {
        let topic =
            NewTopic { config: settings.to_vec(), ..NewTopic::new(&self.name, partitions, replication) };
        block_on(self.admin().create_topics([&topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
        self.wait_for(partitions);
    }

    /// Replaces all of the topic's settings.
    pub fn configure(&self, settings: &[(&str, &str)]) {
        let admin = self.admin();
        let topic = ResourceSpecifier::Topic(&self.name);
        let change = AlterConfig { specifier: topic, entries: settings.iter().copied().collect() };
        block_on(admin.alter_configs([&change], &AdminOptions::new())).unwrap().remove(0).unwrap();
        eventually("the settings show", || {
            let found =
                block_on(admin.describe_configs([&topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
            settings.iter().all(|(name, value)| found.get(name).unwrap().value.as_deref() == Some(value))
        });
        // The broker applies changes in order, and to its logs a moment after they show.
        Self::new(1);
    }

    pub fn in_sync_replicas(&self) -> Vec<i32> {
        std::thread::sleep(Duration::from_millis(100));
        let client: BaseConsumer = self.config().create().unwrap();
        let found = client.fetch_metadata(Some(&self.name), Duration::from_secs(2));
        found.map_or(Vec::new(), |found| found.topics()[0].partitions()[0].isr().to_vec())
    }

    pub fn grow_to(&self, partitions: i32) {
        let more = NewPartitions::new(&self.name, partitions as usize);
        block_on(self.admin().create_partitions([&more], &AdminOptions::new())).unwrap().remove(0).unwrap();
        self.wait_for(partitions);
    }

    fn wait_for(&self, partitions: i32) {
        eventually("the partitions have a leader", || {
            let client: BaseConsumer = self.config().create().unwrap();
            (0..partitions)
                .all(|index| client.fetch_watermarks(&self.name, index, Duration::from_secs(1)).is_ok())
        });
    }

    pub fn delete(&self) {
        block_on(self.admin().delete_topics(&[&self.name], &AdminOptions::new())).unwrap().remove(0).unwrap();
        let client: BaseConsumer = self.config().create().unwrap();
        eventually("the topic is gone", || {
            client
                .fetch_metadata(None, TIMEOUT)
                .unwrap()
                .topics()
                .iter()
                .all(|topic| topic.name() != self.name)
        });
    }

    /// Does what retention does.
    pub fn delete_before(&self, partition: i32, offset: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.name, partition, Offset::Offset(offset)).unwrap();
        let done = block_on(self.admin().delete_records(&list, &AdminOptions::new())).unwrap();
        done.elements()[0].error().unwrap();
    }

    pub fn record(&self, partition: i32) -> BaseRecord<'_, str, str> {
        BaseRecord::to(&self.name).partition(partition)
    }

    pub fn write(&self, partition: i32, values: impl IntoIterator<Item = impl ToString>) {
        let values: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
        send(
            &self.config().create().unwrap(),
            values.iter().map(|value| self.record(partition).payload(value)),
        );
    }

    pub fn transaction(&self, id: &str) -> BaseProducer {
        let producer: BaseProducer =
            self.config().set("transactional.id", format!("{}{id}", self.name)).create().unwrap();
        producer.init_transactions(TIMEOUT).unwrap();
        producer.begin_transaction().unwrap();
        producer
    }

    /// The offset up to which no transaction is open.
    pub fn stable_end(&self, partition: i32) -> i64 {
        self.config()
            .create::<BaseConsumer>()
            .unwrap()
            .fetch_watermarks(&self.name, partition, TIMEOUT)
            .unwrap()
            .1
    }

    /// What a `read_committed` consumer finds in a partition, once it has found at least `count` messages.
    pub fn read(&self, partition: i32, count: usize) -> Vec<OwnedMessage> {
        let mut config = self.config();
        config.set("group.id", "witness").set("enable.auto.commit", "false").set("fetch.wait.max.ms", "50");
        let consumer: BaseConsumer = config.set("enable.partition.eof", "true").create().unwrap();
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.name, partition, Offset::Beginning).unwrap();
        consumer.assign(&list).unwrap();
        let mut messages = Vec::new();
        loop {
            match consumer
                .poll(TIMEOUT)
                .unwrap_or_else(|| panic!("only {} of {count} messages came", messages.len()))
            {
                Ok(message) => messages.push(message.detach()),
                Err(KafkaError::PartitionEOF(_)) if messages.len() >= count => return messages,
                Err(_) => {}
            }
        }
    }

    #[track_caller]
    pub fn assert_holds(&self, expected: &[&str]) {
        let messages = self.read(0, expected.len());
        let values: Vec<_> =
            messages.iter().map(|message| message.payload_view::<str>().unwrap().unwrap()).collect();
        assert_eq!(values, expected);
    }

    pub fn group_offset(&self, group: &str, partition: i32) -> Offset {
        let consumer: BaseConsumer = self.config().set("group.id", group).create().unwrap();
        let mut list = TopicPartitionList::new();
        list.add_partition(&self.name, partition);
        consumer.committed_offsets(list, TIMEOUT).unwrap().elements()[0].offset()
    }

    pub fn spout(&self) -> KafkaSpout {
        KafkaSpout::new(&self.brokers, [&self.name])
    }
}

pub fn send<'a>(producer: &BaseProducer, records: impl IntoIterator<Item = BaseRecord<'a, str, str>>) {
    records.into_iter().for_each(|record| producer.send(record).unwrap());
    producer.flush(TIMEOUT).unwrap();
}

pub fn delete_group(group: &str) {
    let admin: AdminClient<DefaultClientContext> = config().create().unwrap();
    block_on(admin.delete_groups(&[group], &AdminOptions::new())).unwrap().remove(0).unwrap();
}
