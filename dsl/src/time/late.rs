//! Where late tuples go.

use leister_core::time::Timestamp;

use super::watermark::WatermarkId;
use crate::draft::Draft;
use crate::encoding::Encode;
use crate::exec::{Context, Observed, SetAsideReport};
use crate::plan::Port;
use crate::{Error, ErrorKind, Stream};

/// A node's output for late tuples.
pub(super) struct Late<T> {
    port: Port<T>,
    watermark: WatermarkId,
}

impl<T> Clone for Late<T> {
    fn clone(&self) -> Self {
        Self { port: self.port, watermark: self.watermark.clone() }
    }
}

impl<T: serde::Serialize + Send + 'static> Late<T> {
    pub fn new(node: &Draft, watermark: &WatermarkId) -> (Stream<T>, Self) {
        let (stream, port) = node.side_output("late");
        (stream, Self { port, watermark: watermark.clone() })
    }

    #[cold]
    pub fn emit(&self, cx: &Context, time: i64, tuple: T) {
        if is_wanted(cx, self.port.index, &self.watermark, time, &tuple) {
            cx.output(self.port).emit(tuple);
        }
    }
}

fn is_wanted(cx: &Context, port: usize, watermark: &WatermarkId, time: i64, tuple: &dyn Encode) -> bool {
    cx.report.borrow_mut().late += 1;
    if Observed::describes(cx.report.borrow().late) {
        let [own, reached] = [time, watermark.on(cx).before(cx.txid())].map(Timestamp::from_millis);
        let state = watermark.state_name();
        let cause =
            format!("its time is {own}, and the watermark of state \"{state}\" had reached {reached}");
        let text = cx.plan.observing.tuple_text.then(|| tuple.shown());
        let report = SetAsideReport { node: cx.node, late: Some(time), cause, origin: None, text };
        cx.report.borrow_mut().observed().set_aside.push(report);
    }
    // The user agreed to lose what is later than the lateness, and nothing else.
    if !cx.is_read(port) && watermark.on(cx).is_punctual(cx.txid(), time) {
        let message = format!(
            "a tuple of {} is late only because an earlier run came to the end of its input, which closed \
             all that was open; to carry on past it, read the late stream; for a job that is run again on \
             more input, make the timed stream `resumable`",
            Timestamp::from_millis(time)
        );
        cx.fail(Error::new(ErrorKind::Input, message));
    }
    cx.is_read(port)
}
