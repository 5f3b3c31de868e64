//! A child process. Each of its pipes has a thread, so a full pipe never holds up the others, or the worker.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::Duration;

use leister_core::threads;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::bolt::ShellBolt;
use super::protocol::{self, Message};
use super::watchdog::Watchdog;
use crate::{Error, ErrorKind};

/// How much is kept of the end of standard error, and of an `error` message.
const KEPT_BYTES: usize = 8 << 10;
/// The messages that wait for the worker. Beyond that, the child waits.
const UNREAD_MESSAGES: usize = 16;
/// A dead child's pipes end at once, unless a process that has left the group holds them open.
const PIPE_PATIENCE: Duration = Duration::from_secs(5);

/// Dropping it kills the child.
pub(super) struct Process {
    child: Child,
    watchdog: Watchdog,
    pid_dir: TempDir,
    input: Sender<String>,
    messages: Receiver<Result<Message, String>>,
    stderr: Arc<Mutex<Vec<u8>>>,
    /// Disconnects at the end of standard error.
    stderr_open: Receiver<()>,
}

impl Process {
    pub(super) fn spawn(bolt: &ShellBolt, component: &str) -> Result<Self, Error> {
        let refused = |cause| cannot_start(bolt, &cause);
        let pid_dir = tempfile::Builder::new().prefix("leister-pids-").tempdir();
        let pid_dir = pid_dir.map_err(|cause| {
            Error::new(ErrorKind::Config, format!("the child's `pidDir` cannot be made: {cause}; set TMPDIR"))
        })?;
        let mut command = Command::new(&bolt.program);
        command.args(&bolt.args).envs(bolt.env.iter().cloned());
        if let Some(dir) = &bolt.current_dir {
            command.current_dir(dir);
        }
        let watchdog = Watchdog::guard(&mut command, pid_dir.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(refused)?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((mut stdin, stdout), stderr) = pipes.expect("all three are piped");

        let (input, unwritten) = mpsc::channel::<String>();
        let (to_worker, messages) = mpsc::sync_channel(UNREAD_MESSAGES);
        let (open, stderr_open) = mpsc::channel();
        let span = tracing::warn_span!("shell_bolt", name = component, pid = child.id());
        let process = Self { child, watchdog, pid_dir, input, messages, stderr: Arc::default(), stderr_open };

        let (input, kept) = (process.input.clone(), process.stderr.clone());
        let jobs: [Box<dyn FnOnce() + Send>; 3] = [
            // A child that has closed its input either ends or times out.
            Box::new(move || _ = unwritten.iter().try_for_each(|text| stdin.write_all(text.as_bytes()))),
            Box::new(move || read_messages(stdout, &input, &to_worker)),
            Box::new(move || {
                keep_stderr(stderr, &kept);
                drop(open);
            }),
        ];
        for job in jobs {
            let (thread, span) = (threads::thread("child"), span.clone());
            thread.spawn(move || span.in_scope(job)).map_err(refused)?;
        }
        Ok(process)
    }

    pub(super) fn pid_dir(&self) -> &Path {
        self.pid_dir.path()
    }

    pub(super) fn send(&self, messages: impl Into<String>) {
        let _ = self.input.send(messages.into());
    }

    /// The next message other than a log line or a metric, if one comes in time. An error says what the child did.
    pub(super) fn receive(&mut self, wait: Duration) -> Result<Option<Message>, String> {
        match self.messages.recv_timeout(wait) {
            Ok(message) => return message.map(Some),
            // The output closes a moment before the exit.
            Err(RecvTimeoutError::Disconnected) if self.status().is_none() => std::thread::sleep(wait),
            Err(RecvTimeoutError::Disconnected) => return self.check(),
            Err(RecvTimeoutError::Timeout) if self.status().is_some() => {
                // Others in its group may hold the output open. What it has printed is still to be read.
                self.watchdog.kill_group();
                return self
                    .messages
                    .recv_timeout(PIPE_PATIENCE)
                    .map_or_else(|_| self.check(), |it| it.map(Some));
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
        Ok(None)
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    fn check(&mut self) -> Result<Option<Message>, String> {
        self.status().map_or(Ok(None), |status| Err(format!("has ended ({status})")))
    }

    /// Kills the child, and gives the end of its standard error.
    pub(super) fn last_words(mut self) -> String {
        self.kill();
        let _ = self.stderr_open.recv_timeout(PIPE_PATIENCE);
        tail(&self.stderr.lock())
    }

    fn kill(&mut self) {
        let _ = self.child.kill();
        self.watchdog.kill_group();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn cannot_start(bolt: &ShellBolt, cause: &io::Error) -> Error {
    use io::ErrorKind::{InvalidInput, NotADirectory, NotFound, PermissionDenied};

    let is_lasting = matches!(cause.kind(), InvalidInput | NotADirectory | NotFound | PermissionDenied);
    let hint = match &bolt.current_dir {
        Some(dir) if !dir.is_dir() => format!("; its `current_dir`, {}, is not a folder", dir.display()),
        _ if bolt.args.is_empty() && bolt.program.to_string_lossy().contains(' ') => {
            "; no shell splits the name, so give the arguments to `args`".to_owned()
        }
        _ => String::new(),
    };
    let message = format!("the program `{}` cannot be started: {cause}{hint}", bolt.program.display());
    Error::new(if is_lasting { ErrorKind::Config } else { ErrorKind::Failed }, message)
}

/// Deals with what needs no worker, so that a child can log while its worker is elsewhere.
fn read_messages(stdout: impl Read, input: &Sender<String>, to_worker: &SyncSender<Result<Message, String>>) {
    let mut stdout = BufReader::with_capacity(64 << 10, stdout);
    while let Some(message) = protocol::read(&mut stdout).transpose() {
        match message {
            Ok(Message::Log { level, text }) => log(level, &text),
            Ok(Message::Metric { name, params }) => tracing::debug!("metric {name}: {params}"),
            message => {
                if let Ok(Message::Emit { needs_task_ids: true, .. }) = message {
                    let _ = input.send(protocol::TASK_IDS.to_owned());
                }
                if to_worker.send(message).is_err() {
                    return;
                }
            }
        }
    }
}

fn log(level: i64, text: &str) {
    match level {
        0 => tracing::trace!("{text}"),
        1 => tracing::debug!("{text}"),
        3 => tracing::warn!("{text}"),
        4 => tracing::error!("{text}"),
        _ => tracing::info!("{text}"),
    }
}

fn keep_stderr(stderr: impl Read, kept: &Mutex<Vec<u8>>) {
    let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
    while (&mut stderr).take(KEPT_BYTES as u64).read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
        tracing::info!("{}", String::from_utf8_lossy(&line).trim_end());
        let mut kept = kept.lock();
        kept.append(&mut line);
        if kept.len() > 2 * KEPT_BYTES {
            let extra = kept.len() - KEPT_BYTES - 1;
            kept.drain(..extra);
        }
    }
}

/// The end of a text, which is where a traceback has its cause.
pub(super) fn tail(text: &[u8]) -> String {
    let start = text.len().saturating_sub(KEPT_BYTES);
    format!("{}{}", if start > 0 { "…" } else { "" }, String::from_utf8_lossy(&text[start..]).trim())
}
