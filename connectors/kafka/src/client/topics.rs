use std::time::{Duration, Instant};

use leister_core::{Error, ErrorKind};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::native::{DescribeTopic, Topic};
use super::{Consumer, REQUEST_TIMEOUT};

/// How long to go on after every broker has refused to connect. A host may have another address to try.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) fn check_topic_name(name: &str) -> Result<(), Error> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=249).contains(&name.len()) && name.bytes().all(allowed) {
        return Ok(());
    }
    let message =
        format!("{name:?} is not a Kafka topic's name, which is 1 to 249 letters, digits, `.`, `_` and `-`");
    Err(Error::new(ErrorKind::Config, message))
}

/// Asks about a topic, through a consumer that reads nothing. `None` means that it does not exist.
pub(crate) fn describe(consumer: &Consumer, name: &str) -> Result<Option<Topic>, Error> {
    look_up(consumer, name, false)
}

pub(crate) fn describe_with_rights(consumer: &Consumer, name: &str) -> Result<Option<Topic>, Error> {
    look_up(consumer, name, true)
}

fn look_up(consumer: &Consumer, name: &str, with_rights: bool) -> Result<Option<Topic>, Error> {
    // A broker hears of a new topic a moment after it is created, so one denial is not proof.
    let give_up = Instant::now() + GRACE;
    loop {
        match ask(consumer, name, with_rights) {
            Ok(topic) => return Ok(Some(topic)),
            Err(Code::UnknownTopicOrPartition) if Instant::now() >= give_up => return Ok(None),
            Err(Code::UnknownTopicOrPartition) => std::thread::sleep(GRACE / 20),
            Err(code) => {
                return Err(consumer
                    .context()
                    .failure(&format!("look up topic `{name}`"), &KafkaError::Global(code)));
            }
        }
    }
}

fn ask(consumer: &Consumer, name: &str, with_rights: bool) -> Result<Topic, Code> {
    let request = DescribeTopic::send(consumer.client(), name, with_rights, REQUEST_TIMEOUT)?;
    let mut refused: Option<(Instant, Code)> = None;
    loop {
        let answer = request.wait(Duration::from_millis(50));
        // A poll with no time at all would stop at the first log line.
        while let Some(Err(error)) = consumer.poll(Duration::from_millis(1)) {
            let since = refused.map_or_else(Instant::now, |(since, _)| since);
            match error.rdkafka_error_code() {
                Some(code @ (Code::Authentication | Code::SSL)) => refused = Some((since, code)),
                Some(code @ Code::AllBrokersDown) => refused = refused.or(Some((since, code))),
                _ => {}
            }
        }
        match (answer, refused) {
            (Some(answer), _) => return answer.inspect(|_| consumer.context().answered()),
            (None, Some((since, code))) if since.elapsed() >= GRACE => return Err(code),
            (None, _) => {}
        }
    }
}
