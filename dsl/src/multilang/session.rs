//! A worker's dialogue with its child.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::bolt::ShellBolt;
use super::flight::{Flight, Outcome};
use super::process::{Process, tail};
use super::protocol::{self, HEARTBEAT, Message, SYSTEM_ID, TICK, Task};
use crate::{Error, ErrorKind};

/// How soon a waiting worker notices that its child or its attempt has ended.
const POLL: Duration = Duration::from_millis(20);

/// Gets each tuple's outcome, in order. An error says what the child did wrong.
type Settle<'a> = &'a mut dyn FnMut(Outcome) -> Result<(), String>;

/// A child that has answered all that it was sent. A failure consumes it, and so ends the child.
pub(crate) struct Session {
    bolt: Arc<ShellBolt>,
    process: Process,
    ended: Arc<AtomicBool>,
    flight: Flight,
    /// When the child was last sent tuples, or answered one.
    progress: Instant,
    unanswered_heartbeats: usize,
    /// The child's last `error`, until it acks. It is the cause of the fails that follow.
    error: Option<Arc<str>>,
    /// No tuple has been rejected with that error yet.
    is_error_new: bool,
}

/// What the child did, as in "has ended".
struct Fault(ErrorKind, String);

impl From<String> for Fault {
    fn from(deed: String) -> Self {
        Self(ErrorKind::Failed, deed)
    }
}

impl Session {
    /// `ended` is set when nothing waits for the child's answers any more.
    pub(crate) fn start(
        bolt: &Arc<ShellBolt>,
        task: &Task<'_>,
        ended: &Arc<AtomicBool>,
    ) -> Result<Self, Error> {
        let process = Process::spawn(bolt, task.component)?;
        process.send(protocol::handshake(bolt, task, process.pid_dir()));
        let mut session = Self {
            bolt: bolt.clone(),
            process,
            ended: ended.clone(),
            flight: Flight::default(),
            progress: Instant::now(),
            unanswered_heartbeats: 0,
            error: None,
            is_error_new: false,
        };
        let greeted = session.await_pid();
        session.unless(greeted)
    }

    /// Sends all the rows at once, and waits until each is settled. A row that is an error is rejected with it.
    pub(crate) fn exchange(
        mut self,
        rows: Vec<Result<String, String>>,
        settle: Settle<'_>,
    ) -> Result<Self, Error> {
        let mut messages = String::new();
        for row in rows {
            match row {
                Ok(row) => protocol::add_tuple(&mut messages, self.flight.add(), &row),
                Err(cause) => self.flight.add_rejected(&cause),
            }
        }
        self.process.send(messages);
        self.progress = Instant::now();
        let settled = self.await_answers(settle).and_then(|()| self.await_sync());
        self.unless(settled)
    }

    fn await_pid(&mut self) -> Result<(), Fault> {
        loop {
            match self.receive(&|_| "answered the handshake".to_owned())? {
                Some(Message::Pid) => return Ok(()),
                Some(Message::Error(text)) => self.note_error(Some(&text)),
                Some(_) => return Err("sent a command before its pid".to_owned().into()),
                None => {}
            }
        }
    }

    fn await_answers(&mut self, settle: Settle<'_>) -> Result<(), Fault> {
        let mut ticked = Instant::now();
        loop {
            while let Some(outcome) = self.flight.take() {
                settle(outcome)?;
                // The time that later steps take is not the child's.
                self.progress = Instant::now();
            }
            if self.flight.is_empty() {
                return Ok(());
            }
            // A heartbeat follows each tick, so that ticks cannot pile up before a busy child.
            if self.unanswered_heartbeats == 0
                && self.bolt.tick.is_some_and(|period| ticked.elapsed() >= period)
            {
                self.process.send(TICK);
                self.send_heartbeat();
                ticked = Instant::now();
            }
            let message =
                self.receive(&|flight| format!("acked or failed any of {} tuples", flight.unanswered()))?;
            self.handle(message)?;
        }
    }

    /// Shows that the child has outlived its last answer, and has emitted nothing after it.
    fn await_sync(&mut self) -> Result<(), Fault> {
        self.send_heartbeat();
        while self.unanswered_heartbeats > 0 {
            let message = self.receive(&|_| "answered a heartbeat with `sync`".to_owned())?;
            self.handle(message)?;
        }
        self.note_error(None);
        Ok(self.flight.finish()?)
    }

    fn send_heartbeat(&mut self) {
        self.process.send(HEARTBEAT);
        self.unanswered_heartbeats += 1;
    }

    /// `awaited` completes "has not ...".
    fn receive(&mut self, awaited: &dyn Fn(&Flight) -> String) -> Result<Option<Message>, Fault> {
        let timeout = self.bolt.timeout;
        if self.ended.load(Ordering::Relaxed) {
            return Err(Fault(ErrorKind::Stopped, "was stopped".to_owned()));
        } else if self.progress.elapsed() >= timeout {
            let deed = format!("has not {} within its `timeout` of {timeout:?}", awaited(&self.flight));
            return Err(Fault(ErrorKind::Timeout, deed));
        }
        Ok(self.process.receive(self.bolt.tick.map_or(POLL, |period| period.min(POLL)))?)
    }

    fn handle(&mut self, message: Option<Message>) -> Result<(), String> {
        match message {
            Some(Message::Emit { anchors, row, .. }) => self.flight.emit(&anchors, row)?,
            Some(Message::Ack(id)) if id != SYSTEM_ID => {
                self.flight.answer(id, Ok(()))?;
                self.note_error(None);
                self.progress = Instant::now();
            }
            Some(Message::Fail(id)) if id != SYSTEM_ID => {
                let cause = self.error.clone().unwrap_or_else(|| "the child failed the tuple".into());
                self.flight.answer(id, Err(cause))?;
                self.is_error_new = false;
                self.progress = Instant::now();
            }
            Some(Message::Error(text)) => self.note_error(Some(&text)),
            // pystorm also sends one after each error.
            Some(Message::Sync) => self.unanswered_heartbeats = self.unanswered_heartbeats.saturating_sub(1),
            Some(Message::Pid) => return Err("sent its pid again".to_owned()),
            _ => {}
        }
        Ok(())
    }

    /// Replaces the last error, which is logged unless a rejected tuple carries it.
    fn note_error(&mut self, text: Option<&str>) {
        if let Some(error) = self.error.take().filter(|_| self.is_error_new) {
            tracing::warn!("`{}` reports: {error}", self.bolt.program.display());
        }
        self.error = text.map(|text| tail(text.as_bytes()).into());
        self.is_error_new = true;
    }

    fn unless(self, result: Result<(), Fault>) -> Result<Self, Error> {
        let Err(Fault(kind, deed)) = result else { return Ok(self) };
        let mut message = format!("the child `{}` {deed}", self.bolt.program.display());
        let stderr = self.process.last_words();
        for (title, text) in
            [("last error", self.error.as_deref().unwrap_or_default()), ("standard error", &stderr)]
        {
            if !text.is_empty() {
                message.extend(["\nIts ", title, ":\n", text]);
            }
        }
        Err(Error::new(kind, message))
    }
}
