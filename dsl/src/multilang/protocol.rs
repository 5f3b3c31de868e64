//! The messages. Each is JSON, and then a line that says `end`.

use std::io::{BufRead, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::bolt::ShellBolt;
use crate::encoding::to_json_row;
use crate::exec::shortened;

const MOST_MESSAGE_BYTES: usize = 16 << 20;
/// The component that tuples are said to come from.
const SOURCE: &str = "input";

/// The id of ticks and heartbeats. Those of tuples count from 1.
pub(super) const SYSTEM_ID: u64 = 0;
pub(super) const HEARTBEAT: &str =
    "{\"id\":\"0\",\"comp\":\"__system\",\"stream\":\"__heartbeat\",\"task\":-1,\"tuple\":[]}\nend\n";
pub(super) const TICK: &str =
    "{\"id\":\"0\",\"comp\":\"__system\",\"stream\":\"__tick\",\"task\":-1,\"tuple\":[0]}\nend\n";
/// Where an emitted tuple goes is not known when the child asks.
pub(super) const TASK_IDS: &str = "[]\nend\n";

/// A child's place in the topology.
pub(crate) struct Task<'a> {
    pub topology: &'a str,
    pub component: &'a str,
    pub worker: usize,
    pub workers: usize,
}

/// What a child says.
pub(super) enum Message {
    Pid,
    Emit { anchors: Vec<u64>, row: String, needs_task_ids: bool },
    Ack(u64),
    Fail(u64),
    Error(String),
    Log { level: i64, text: String },
    Metric { name: String, params: Value },
    Sync,
}

pub(super) fn handshake(bolt: &ShellBolt, task: &Task<'_>, pid_dir: &Path) -> String {
    let mut conf = bolt.conf.clone();
    conf.entry("topology.name").or_insert(task.topology.into());
    conf.entry("topology.message.timeout.secs").or_insert(bolt.timeout.as_secs().max(1).into());
    let tasks = (1..=task.workers).map(|id| (id.to_string(), task.component));
    let context = json!({
        "taskid": task.worker + 1,
        "componentid": task.component,
        "task->component": tasks.chain([("0".to_owned(), SOURCE)]).collect::<Value>(),
        "streams": ["default"],
        "source->stream->fields": bolt.fields.iter().map(|names| (SOURCE, json!({ "default": names }))).collect::<Value>(),
    });
    format!("{}\nend\n", json!({ "conf": conf, "pidDir": pid_dir.to_string_lossy(), "context": context }))
}

/// A tuple's values, or why no child can be sent them.
pub(crate) fn to_row<T: Serialize>(tuple: &T) -> Result<String, String> {
    match to_json_row(tuple) {
        Ok(row) if row.len() <= MOST_MESSAGE_BYTES => Ok(row),
        Ok(_) => Err(format!("as JSON, the tuple is over the limit of {} MiB", MOST_MESSAGE_BYTES >> 20)),
        Err(cause) => Err(format!("the tuple is not JSON: {cause}")),
    }
}

pub(super) fn add_tuple(messages: &mut String, id: u64, row: &str) {
    let (id, rest) = (id.to_string(), "\",\"stream\":\"default\",\"task\":0,\"tuple\":");
    messages.extend(["{\"id\":\"", &id, "\",\"comp\":\"", SOURCE, rest, row, "}\nend\n"]);
}

/// The next message, or `None` at the end of the output. An error says what the child did, as in "printed ...".
pub(super) fn read(output: &mut impl BufRead) -> Result<Option<Message>, String> {
    let mut text = Vec::new();
    let mut has_begun = false;
    loop {
        let start = text.len();
        let room = MOST_MESSAGE_BYTES + "\r\nend\r\n".len() - start;
        let read = output.take(room as u64).read_until(b'\n', &mut text);
        let read = read.map_err(|cause| format!("cannot be read from: {cause}"))?;
        let line = text[start..].trim_ascii();
        // A stray line is refused at once, since no `end` may ever follow it.
        if !has_begun && line.first().is_some_and(|&first| first != b'{') {
            return Err(rubbish(line, "it is not a JSON object"));
        }
        has_begun |= !line.is_empty();
        if line == b"end" {
            return parse(&text[..start]).map(Some);
        } else if read == room {
            return Err(format!("printed a message of over {} MiB", MOST_MESSAGE_BYTES >> 20));
        } else if read == 0 {
            return Ok(None);
        }
    }
}

#[derive(Deserialize)]
struct Fields<'a> {
    command: Option<&'a str>,
    pid: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    anchors: Option<Vec<Option<&'a RawValue>>>,
    stream: Option<String>,
    task: Option<i64>,
    tuple: Option<&'a RawValue>,
    need_task_ids: Option<bool>,
    #[serde(default)]
    msg: Value,
    level: Option<i64>,
    name: Option<String>,
    #[serde(default)]
    params: Value,
}

fn parse(text: &[u8]) -> Result<Message, String> {
    let fields: Fields<'_> =
        serde_json::from_slice(text).map_err(|cause| rubbish(text, &cause.to_string()))?;
    fields.into_message().map_err(|cause| rubbish(text, cause))
}

impl Fields<'_> {
    fn into_message(self) -> Result<Message, &'static str> {
        let id = |id: Option<&RawValue>| {
            id.and_then(|id| id.get().trim_matches('"').parse().ok()).ok_or("it has no id that a tuple had")
        };
        let text = |msg| if let Value::String(text) = msg { text } else { msg.to_string() };
        Ok(match self.command {
            None if self.pid.is_some() => Message::Pid,
            Some("emit") if !matches!(self.stream.as_deref(), None | Some("" | "default")) => {
                return Err("there is only the default stream; emit the stream's name as a value");
            }
            Some("emit") if self.task.is_some_and(|task| task != 0) => {
                return Err("there is no direct emit; emit the task as a value, and `partition` by it");
            }
            Some("emit") => {
                let row = self.tuple.map(RawValue::get).filter(|row| row.starts_with('['));
                let anchors = self.anchors.into_iter().flatten().filter(Option::is_some);
                Message::Emit {
                    row: row.ok_or("its `tuple` is not an array")?.to_owned(),
                    anchors: anchors.map(id).collect::<Result<_, _>>()?,
                    needs_task_ids: self.need_task_ids.unwrap_or(true),
                }
            }
            Some("ack") => Message::Ack(id(self.id)?),
            Some("fail") => Message::Fail(id(self.id)?),
            Some("error") => Message::Error(text(self.msg)),
            Some("log") => Message::Log { level: self.level.unwrap_or(2), text: text(self.msg) },
            Some("metrics") => Message::Metric { name: self.name.unwrap_or_default(), params: self.params },
            Some("sync") => Message::Sync,
            _ => return Err("it is no command of a bolt"),
        })
    }
}

fn rubbish(text: &[u8], cause: &str) -> String {
    format!("printed `{}`: {}", excerpt(&String::from_utf8_lossy(text)), excerpt(cause))
}

/// As much of a child's text as an error shows, on one line.
pub(crate) fn excerpt(text: &str) -> String {
    shortened(text.trim(), 200).replace(char::is_control, " ")
}
