//! Where a node puts what it sets aside.

use std::fmt::Display;

use crate::draft::Draft;
use crate::exec::Context;
use crate::plan::Port;
use crate::stream::Stream;
use crate::{Error, ErrorKind, Rejected};

/// A node's rejected stream. If nothing reads it, a rejection stops the job.
pub(crate) struct Rejects<T> {
    pub port: Port<Rejected<T>>,
    remedy: &'static str,
}

impl<T: Send + 'static> Rejects<T> {
    /// `remedy` completes "to carry on past it, ...".
    pub(crate) fn new(node: &Draft, remedy: &'static str) -> (Stream<Rejected<T>>, Self) {
        let (stream, port) = node.side_output();
        (stream, Self { port, remedy })
    }

    pub(crate) fn emit(&self, cx: &Context, rejected: Rejected<T>) {
        if is_wanted(cx, self.port.index, &rejected, self.remedy) {
            cx.output(self.port).emit(rejected);
        }
    }
}

fn is_wanted(cx: &Context, port: usize, rejected: &dyn Display, remedy: &str) -> bool {
    if cx.is_read(port) {
        cx.report.borrow_mut().rejected += 1;
    } else if cx.header.borrow().is_query {
        cx.fail(Error::new(ErrorKind::Failed, rejected));
    } else {
        cx.fail(Error::new(ErrorKind::Input, format_args!("{rejected}; to carry on past it, {remedy}")));
    }
    cx.is_read(port)
}

impl<T> Clone for Rejects<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Rejects<T> {}
