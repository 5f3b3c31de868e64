//! Where a node puts what it sets aside.

use std::any::Any;
use std::fmt::Display;

use crate::draft::Draft;
use crate::encoding::Encode;
use crate::exec::{Context, Observed, Origin, SetAsideReport, shortened};
use crate::plan::Port;
use crate::stream::Stream;
use crate::{Error, ErrorKind, Rejected, Text};

/// The most characters that the metrics keep of a tuple's text, and of a cause.
const LONGEST_TEXT: usize = 300;

/// A node's rejected stream. If nothing reads it, a rejection stops the job.
pub(crate) struct Rejects<T> {
    pub port: Port<Rejected<T>>,
    remedy: &'static str,
}

impl<T: Send + 'static> Rejects<T> {
    /// `remedy` completes "to carry on past it, ...".
    pub(crate) fn new(node: &Draft, remedy: &'static str) -> (Stream<Rejected<T>>, Self) {
        let (stream, port) = node.side_output("rejected");
        (stream, Self { port, remedy })
    }

    pub(crate) fn emit(&self, cx: &Context, rejected: Rejected<T>) {
        let Rejected { tuple, cause, source, line, .. } = &rejected;
        note_tuple(cx, tuple, cause, source.as_deref().zip(*line));
        self.pass_on(cx, rejected);
    }

    /// For a rejection that has been noted.
    pub(crate) fn pass_on(&self, cx: &Context, rejected: Rejected<T>) {
        if is_wanted(cx, self.port.index, &rejected, self.remedy) {
            cx.output(self.port).emit(rejected);
        }
    }
}

fn is_described(cx: &Context) -> bool {
    Observed::describes(cx.report.borrow().rejected + 1)
}

fn note_tuple(cx: &Context, tuple: &dyn Any, cause: &str, place: Option<(&str, u64)>) {
    if !is_described(cx) {
        return;
    }
    let known = cx.plan.observing.describe.and_then(|describe| describe(tuple));
    let place = place.or_else(|| known.as_ref().and_then(|known| known.source.as_deref().zip(known.line)));
    let origin = place.map(|(source, first)| Origin { source: source.to_owned(), first, records: 1 });
    let text = known.as_ref().map(|known| &known.tuple).or(tuple.downcast_ref()).map(String::as_str);
    note(cx, cause, origin.or_else(|| cx.origin()), text.or(tuple.downcast_ref().map(Text::as_str)));
}

/// Describes for the metrics a key that a state rejects.
pub(crate) fn note_rejected_key(cx: &Context, key: &dyn Encode, cause: &anyhow::Error) {
    if is_described(cx) {
        note(cx, &format!("{cause:#}"), None, Some(&key.shown()));
    }
}

fn note(cx: &Context, cause: &str, origin: Option<Origin>, text: Option<&str>) {
    let cause = shortened(cause, LONGEST_TEXT);
    let text = text.filter(|_| cx.plan.observing.tuple_text).map(|text| shortened(text, LONGEST_TEXT));
    let report = SetAsideReport { node: cx.node, late: None, cause, origin, text };
    cx.report.borrow_mut().observed().set_aside.push(report);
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
