use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use leister_core::{Error, ErrorKind};
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;

/// Properties that the guarantees rest on, or that a builder sets, with what to do instead.
const RESERVED: [(&str, &str); 10] = [
    ("bootstrap.servers", "give the brokers to the constructor"),
    ("metadata.broker.list", "give the brokers to the constructor"),
    ("group.id", "use `KafkaSpout::group`"),
    ("transactional.id", "use `KafkaSink::transactional_id`"),
    ("auto.offset.reset", "use `KafkaSpout::start_at` or `skip_lost_offsets`"),
    ("enable.auto.commit", "remove it: offsets are kept in the batch log"),
    ("auto.commit.enable", "remove it: offsets are kept in the batch log"),
    ("enable.partition.eof", "remove it"),
    ("enable.idempotence", "remove it: the sink always writes in transactions"),
    ("isolation.level", "remove it: only committed records are read"),
];

/// Properties for the members of a group. No client here joins one, and with these it would act as if it had.
const MEMBERSHIP: [&str; 3] = ["group.protocol", "group.remote.assignor", "group.instance.id"];

/// A property whose name holds one of these has a secret value.
const SECRET_MARKS: [&str; 6] = ["password", "passphrase", "secret", "key.pem", "jaas", "oauthbearer.config"];

/// Where the cluster is and how to talk to it.
#[derive(Clone)]
pub(crate) struct Settings {
    brokers: String,
    properties: BTreeMap<String, String>,
    /// Whether the cluster has ever answered. Until then, a refusal is blamed on the settings.
    pub(super) has_worked: Arc<AtomicBool>,
}

impl Settings {
    pub fn new(brokers: String) -> Self {
        Self { brokers, properties: BTreeMap::new(), has_worked: Arc::default() }
    }

    pub fn set(&mut self, name: String, value: String) {
        self.properties.insert(name, value);
    }

    /// These settings, with one property changed whatever the user has set.
    pub fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut settings = self.clone();
        settings.set(name.to_owned(), value.to_string());
        settings
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.find(name).map(|(_, value)| value.as_str())
    }

    /// librdkafka takes a topic's property with or without a prefix.
    fn find(&self, name: &str) -> Option<(&String, &String)> {
        let found = self.properties.get_key_value(name);
        found.or_else(|| self.properties.get_key_value(&format!("topic.{name}")))
    }

    /// The brokers, fit to be shown.
    pub fn brokers(&self) -> &str {
        self.brokers.rsplit('@').next().unwrap_or_default()
    }

    /// The properties of a client: `own`, overridden by the user's.
    pub(super) fn config(&self, own: &[(&str, &str)]) -> Result<ClientConfig, Error> {
        self.check()?;
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.brokers).set("client.id", "leister");
        config.set("allow.auto.create.topics", "false").set("reconnect.backoff.max.ms", "1000");
        let users = self.properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in own.iter().copied().chain(users.filter(|(name, _)| !MEMBERSHIP.contains(name))) {
            config.set(name, value);
        }
        let debugging = self.properties.contains_key("debug");
        config.set_log_level(if debugging { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Warning });

        Ok(config)
    }

    fn check(&self) -> Result<(), Error> {
        let refuse = |message: &str| Err(Error::new(ErrorKind::Config, message));
        if self.brokers.trim().is_empty() {
            return refuse("no Kafka brokers are given; list them as `host:port,host:port`");
        }
        if self.brokers.contains('@') {
            return refuse(
                "Kafka brokers take no login; set the properties `sasl.username` and `sasl.password`",
            );
        }
        match RESERVED.iter().find_map(|(name, remedy)| Some((self.find(name)?.0, remedy))) {
            Some((name, remedy)) => refuse(&format!("Kafka property `{name}` is set by Leister; {remedy}")),
            None => Ok(()),
        }
    }

    pub(super) fn hide_secrets(&self, text: &str) -> String {
        let is_secret = |name: &str| SECRET_MARKS.iter().any(|mark| name.contains(mark));
        let secrets = self.properties.iter().filter(|(name, value)| is_secret(name) && !value.is_empty());
        secrets.fold(text.to_owned(), |text, (_, secret)| text.replace(secret, "***"))
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut settings = f.debug_struct("Settings");
        settings.field("brokers", &self.brokers()).field("properties", &self.properties.keys()).finish()
    }
}
