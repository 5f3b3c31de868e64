use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use leister_core::{Error, ErrorKind};
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};

use super::Settings;
use super::login::{self, Login};

pub(crate) type Consumer = BaseConsumer<Context>;

/// Takes a client's logs and reports, and turns its errors into ours.
pub(crate) struct Context {
    settings: Settings,
    /// Why a connection last failed, since a request itself only says that it timed out.
    connection_error: Mutex<Option<String>>,
    /// Why the last token could not be fetched shows only in the log.
    is_endpoint_down: AtomicBool,
    undelivered: Mutex<Option<KafkaError>>,
    refusal: Mutex<Option<Refusal>>,
    end_reached: Mutex<Option<i64>>,
}

/// Messages that were turned down for what they hold, so that sending them again as they were cannot help.
#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub code: Code,
    /// By the numbers that they were sent with. A record batch is refused whole, so some may not be to blame.
    pub messages: Range<usize>,
}

/// A client with the properties `own`, unless the user has set them otherwise.
pub(crate) fn create<C: FromClientConfigAndContext<Context>>(
    settings: &Settings,
    own: &[(&str, &str)],
) -> Result<C, Error> {
    let login = Login::of(settings).prepare(settings)?;
    let own: Vec<_> =
        own.iter().copied().chain(login.iter().map(|(name, value)| (*name, &**value))).collect();
    settings.config(&own)?.create_with_context(Context::new(settings.clone())).map_err(|error| {
        let message = match error {
            // The error's own text ends with the value, which a misspelt name would not mark as secret.
            KafkaError::ClientConfig(_, cause, name, _) => format!("Kafka property `{name}`: {cause}"),
            other => format!("the Kafka client cannot be set up; check its properties: {other}"),
        };
        Error::new(ErrorKind::Config, settings.hide_secrets(&message))
    })
}

impl Context {
    fn new(settings: Settings) -> Self {
        Self {
            settings,
            connection_error: Mutex::default(),
            is_endpoint_down: AtomicBool::default(),
            undelivered: Mutex::default(),
            refusal: Mutex::default(),
            end_reached: Mutex::default(),
        }
    }

    /// The cluster has answered a request.
    pub(super) fn answered(&self) {
        self.settings.has_worked.store(true, Ordering::Relaxed);
        *self.connection_error.lock() = None;
        self.is_endpoint_down.store(false, Ordering::Relaxed);
    }

    /// Why the first message that could not be delivered was not.
    pub fn undelivered(&self) -> Option<KafkaError> {
        self.undelivered.lock().clone()
    }

    pub fn refusal(&self) -> Option<Refusal> {
        self.refusal.lock().clone()
    }

    /// Notes why the message with this number was not delivered.
    pub fn not_delivered(&self, number: usize, error: &KafkaError) {
        self.undelivered.lock().get_or_insert_with(|| error.clone());
        if let Some(
            code @ (Code::MessageSizeTooLarge
            | Code::MessageBatchTooLarge
            | Code::InvalidRecord
            | Code::InvalidTimestamp
            | Code::PolicyViolation),
        ) = error.rdkafka_error_code()
        {
            let mut refusal = self.refusal.lock();
            let Refusal { messages, .. } = refusal.get_or_insert(Refusal { code, messages: number..number });
            *messages = messages.start.min(number)..messages.end.max(number + 1);
        }
    }

    /// The offset at which the consumer has just reported the end of a partition.
    pub fn end_reached(&self) -> KafkaResult<i64> {
        self.end_reached.lock().take().ok_or(KafkaError::MessageConsumption(Code::BadMessage))
    }

    /// Our error for one of the client's. `action` completes "cannot".
    pub fn failure(&self, action: &str, error: &KafkaError) -> Error {
        let code = match error {
            KafkaError::Transaction(error) => Some(error.code()),
            other => other.rdkafka_error_code(),
        };
        // A connection that drops during the handshake is reported as a failed login too.
        let login = match self.settings.has_worked.load(Ordering::Relaxed) {
            true => ErrorKind::Unavailable,
            false => ErrorKind::Config,
        };
        let detail = self.connection_error.lock().as_ref().map(|detail| format!(" ({detail})"));
        let detail = detail.unwrap_or_default();
        let mechanism = Login::of(&self.settings);
        let (kind, remedy) = match code {
            Some(Code::Authentication | Code::SaslAuthenticationFailed) => match mechanism {
                Login::Kerberos if login::is_kdc_down(&detail) => {
                    (ErrorKind::Unavailable, "check that the KDC is up")
                }
                Login::Kerberos if detail.contains("No worthy mechs") => (
                    ErrorKind::Config,
                    "install SASL's GSSAPI module (on Debian: libsasl2-modules-gssapi-mit)",
                ),
                Login::Kerberos => {
                    (login, "check the ticket with `klist`, and the `sasl.kerberos.*` properties")
                }
                Login::OAuth if self.is_endpoint_down.load(Ordering::Relaxed) => {
                    (ErrorKind::Unavailable, "check that the token endpoint is up")
                }
                Login::OAuth => (login, "check the `sasl.oauthbearer.*` properties"),
                Login::Other => (login, "check the `sasl.*` properties"),
            },
            Some(Code::SSL) => (login, "check `security.protocol` and the `ssl.*` properties"),
            Some(
                Code::TopicAuthorizationFailed
                | Code::GroupAuthorizationFailed
                | Code::ClusterAuthorizationFailed
                | Code::TransactionalIdAuthorizationFailed,
            ) => (ErrorKind::Config, "grant this user the right"),
            Some(Code::InvalidTransactionTimeout) => (ErrorKind::Config, "lower `transaction.timeout.ms`"),
            Some(Code::BadCompression | Code::BadMessage | Code::InvalidMessage | Code::NotImplemented) => {
                (ErrorKind::Corrupt, "check the partition's log on the broker")
            }
            // The client says nothing while it retries an endpoint that is slow or overloaded.
            _ if mechanism == Login::OAuth => {
                (ErrorKind::Unavailable, "check that the brokers and the token endpoint are up")
            }
            _ => (ErrorKind::Unavailable, "check that the brokers are up, and `security.protocol`"),
        };
        let cause = match (error, code) {
            (KafkaError::Transaction(error), _) => error.to_string(),
            (_, Some(code)) => code.to_string(),
            (other, None) => other.to_string(),
        };
        let brokers = self.settings.brokers();
        let message = format!("Kafka at {brokers}: cannot {action}: {cause}{detail}; {remedy}");
        Error::new(kind, self.settings.hide_secrets(&message))
    }
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        if facility == "OIDC" {
            self.is_endpoint_down.store(login::is_endpoint_down(message), Ordering::Relaxed);
        }
        let message = self.settings.hide_secrets(message);
        // Every client is told that the properties for the other kind do not apply to it. A failed connection is
        // logged dozens of times a second in an outage, and our own error gives its cause.
        if level as u8 <= RDKafkaLogLevel::Warning as u8
            && !["CONFWARN", "FAIL", "LIBSASL"].contains(&facility)
        {
            tracing::warn!(facility, "{message}");
        } else {
            tracing::debug!(facility, "{message}");
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            Some(Code::BrokerTransportFailure | Code::Resolve | Code::Authentication | Code::SSL) => {
                *self.connection_error.lock() = Some(reason.to_owned());
            }
            // rdkafka leaves the offset out of its error, and passes it on only in this text.
            Some(Code::PartitionEOF) => {
                let offset = reason.split_once(" at offset ").and_then(|(_, rest)| rest.split(' ').next());
                *self.end_reached.lock() = offset.and_then(|offset| offset.parse().ok());
            }
            _ => {}
        }
    }
}

impl ConsumerContext for Context {}

impl ProducerContext for Context {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, number: usize) {
        if let Err((error, _)) = result {
            self.not_delivered(number, error);
        }
    }
}
