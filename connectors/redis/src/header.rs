//! What Redis records about a map, and the checks that come before it is opened or written.

use leister_core::remote::{check_format, config_error};
use leister_core::store::Fence;
use leister_core::{Error, ErrorKind};
use redis::{Cmd, cmd};

use crate::layout::Shape;
use crate::names::Names;
use crate::pool::{Replies, Request};

const FORMAT: i64 = 1;

/// Written with a map's first fence or change.
pub(crate) struct Header {
    pub shape: Shape,
    /// What comes before each key, if the entries are strings and not a hash.
    pub key_prefix: Option<String>,
    pub fence: Fence,
}

impl Header {
    pub fn ask(names: &Names) -> Cmd {
        cmd("HMGET").arg(&names.header).arg(&["format", "kind", "key_prefix", "epoch", "run"]).take()
    }

    pub fn read(replies: &mut Replies) -> Result<Option<Self>, Error> {
        type Fields = (Option<i64>, Option<String>, Option<String>, Option<u64>, Option<u64>);
        let (format, kind, key_prefix, epoch, run): Fields = replies.take()?;
        let Some(format) = format else { return Ok(None) };
        check_format(format, FORMAT)?;
        match (kind.as_deref().and_then(Shape::from_name), epoch, run) {
            (Some(shape), Some(epoch), Some(run)) => {
                Ok(Some(Self { shape, key_prefix, fence: Fence::new(epoch, run) }))
            }
            _ => Err(Error::new(ErrorKind::Corrupt, "its header is damaged; restore a backup")),
        }
    }

    pub fn save(&self, names: &Names) -> Cmd {
        let mut command = cmd("HSET");
        command.arg(&names.header).arg(("format", FORMAT)).arg(("kind", self.shape.name()));
        command.arg(("epoch", self.fence.epoch)).arg(("run", self.fence.run));
        command.arg(self.key_prefix.as_ref().map(|prefix| ("key_prefix", prefix))).take()
    }
}

/// Adds the commands whose replies [`read_health`] takes.
pub(crate) fn ask_health(names: &Names, request: &mut Request) {
    request.push(cmd("INFO").arg("memory"));
    for key in [&names.entries, &names.due, &names.lanes] {
        request.push(cmd("TYPE").arg(key));
    }
    // One atomic look at two keys: naming `filled` twice makes the count tell which exists.
    request.push(cmd("EXISTS").arg(&names.filled).arg(&names.filled).arg(&names.entries));
    request.push(&Header::ask(names));
}

pub(crate) struct Health {
    pub header: Option<Header>,
    pub has_due_times: bool,
}

/// Redis does not roll a transaction back, so whatever would fail inside one has to be found before it.
pub(crate) fn read_health(names: &Names, replies: &mut Replies) -> Result<Health, Error> {
    check_eviction(&replies.take::<String>()?)?;
    let [entries, due, lanes]: [String; 3] = [replies.take()?, replies.take()?, replies.take()?];
    let lost = replies.take::<u8>()? == 2;
    let header = Header::read(replies)?;

    let keys =
        [(&names.entries, &entries, "hash"), (&names.due, &due, "hash"), (&names.lanes, &lanes, "set")];
    for (key, found, wanted) in keys {
        if found != "none" && (found != wanted || header.is_none()) {
            let message = format!(
                "the {found} {key:?} is not Leister's, or {:?} is lost; choose another prefix or name, or \
                 delete the key",
                names.header
            );
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
    }
    if lost {
        let message = format!(
            "the hash {:?} has been deleted or evicted; restore a backup, or delete the job's other keys and \
             start again",
            names.entries
        );
        return Err(Error::new(ErrorKind::Mismatch, message));
    }
    Ok(Health { header, has_due_times: due != "none" })
}

/// Reads `INFO`, since managed servers forbid `CONFIG`. The `volatile-*` policies spare keys with no expiry.
fn check_eviction(info: &str) -> Result<(), Error> {
    match info.lines().find_map(|line| line.strip_prefix("maxmemory_policy:")) {
        Some(policy) if policy.starts_with("allkeys") => Err(config_error(format_args!(
            "`maxmemory-policy` is {policy}, so the server may drop keys; set it to noeviction"
        ))),
        _ => Ok(()),
    }
}
