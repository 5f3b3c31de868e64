use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value};

const MOST_IN_FLIGHT: usize = 65_536;

/// A program that speaks Storm's multi-language protocol, for [`Stream::shell_bolt`](crate::Stream::shell_bolt).
///
/// ```
/// # use std::time::Duration;
/// let bolt = leister::ShellBolt::new("python3")
///     .args(["score.py", "--quiet"])
///     .conf("threshold", 0.8)
///     .timeout(Duration::from_secs(10));
/// ```
#[derive(Clone)]
#[must_use = "give it to `shell_bolt`"]
pub struct ShellBolt {
    pub(super) program: PathBuf,
    pub(super) args: Vec<OsString>,
    pub(super) env: Vec<(OsString, OsString)>,
    pub(super) current_dir: Option<PathBuf>,
    pub(super) conf: Map<String, Value>,
    pub(super) fields: Option<Vec<String>>,
    pub(super) timeout: Duration,
    pub(super) tick: Option<Duration>,
    pub(crate) max_in_flight: usize,
    bad_conf: Option<String>,
}

impl ShellBolt {
    /// `program` is a path, or a name to look for in `PATH`. No shell reads it, or the arguments.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            env: Vec::new(),
            current_dir: None,
            conf: Map::new(),
            fields: None,
            timeout: Duration::from_secs(30),
            tick: None,
            max_in_flight: 256,
            bad_conf: None,
        }
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Adds a variable to the environment that the child inherits.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// The child's working folder. By default it is this process's.
    pub fn current_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { current_dir: Some(dir.into()), ..self }
    }

    /// Adds an entry to the `conf` of the handshake.
    pub fn conf(mut self, key: &str, value: impl Serialize) -> Self {
        match serde_json::to_value(value) {
            Ok(value) => _ = self.conf.insert(key.to_owned(), value),
            Err(cause) => self.bad_conf = Some(format!("the `conf` of `{key}` is not JSON: {cause}")),
        }
        self
    }

    /// Names the values of an input tuple, for adapters that read them by name.
    pub fn fields(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { fields: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// How long the child may take to start, and from one ack or fail to the next. The default is 30 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sends a tick tuple once a period while the child holds tuples, for a bolt that gathers them until a tick.
    pub fn tick(self, period: Duration) -> Self {
        Self { tick: Some(period), ..self }
    }

    /// The most tuples that a child is sent before it has answered them: 1 to 65,536. The default is 256.
    pub fn max_in_flight(self, tuples: usize) -> Self {
        Self { max_in_flight: tuples, ..self }
    }

    /// What is wrong with the settings.
    pub(crate) fn misuse(&self) -> Option<String> {
        if !(1..=MOST_IN_FLIGHT).contains(&self.max_in_flight) {
            Some(format!("`max_in_flight` must be from 1 to {MOST_IN_FLIGHT}"))
        } else if self.timeout.is_zero() {
            Some("`timeout` must be above zero".to_owned())
        } else if self.tick.is_some_and(|period| period < Duration::from_millis(1)) {
            Some("`tick` must be at least a millisecond".to_owned())
        } else {
            self.bad_conf.clone()
        }
    }
}

impl fmt::Debug for ShellBolt {
    /// Leaves out the arguments, the environment and the `conf`, which can hold secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShellBolt").field("program", &self.program).finish_non_exhaustive()
    }
}
