//! Where late tuples go.

use std::rc::Rc;

use super::Timestamp;
use super::watermark::Marks;
use crate::exec::{Outlet, Probe, Wiring};
use crate::{Error, ErrorKind};

/// A node's output for late tuples.
pub(super) struct Late<T> {
    probe: Rc<Probe>,
    marks: Marks,
    reader: Option<Outlet<T>>,
}

impl<T: 'static> Late<T> {
    pub fn new(wiring: &mut Wiring<'_>, port: usize, marks: Marks) -> Self {
        Self { probe: wiring.probe(), marks, reader: wiring.output_if_read(port) }
    }

    pub fn emit(&mut self, time: i64, tuple: T) {
        self.probe.env.report.borrow_mut().late += 1;
        match &mut self.reader {
            Some(reader) => reader(tuple),
            // The user agreed to lose what is later than the lateness, and nothing else.
            None if self.marks.is_punctual(self.probe.env.txid(), time) => {
                let message = format!(
                    "a tuple of {} is late only because an earlier run came to the end of its input, which closed \
                     all that was open; to carry on past it, read the late stream; for a job that is run again on \
                     more input, make the timed stream `resumable`",
                    Timestamp::from_millis(time)
                );
                self.probe.fail(Error::new(ErrorKind::Input, message));
            }
            None => {}
        }
    }
}
