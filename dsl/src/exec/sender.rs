//! The start of an exchange.

use std::rc::Rc;

use super::context::Context;
use super::site::Site;
use crate::encoding::Encode;
use crate::store::Codec;
use crate::tuples::CHUNK;

/// Gathers tuples into a chunk for each worker.
pub(crate) struct Sender<T> {
    pub cx: Rc<Context>,
    /// By worker.
    buffers: Vec<Vec<T>>,
    scratch: Vec<u8>,
}

impl<T: Send + 'static> Sender<T> {
    pub(crate) fn new(cx: &Rc<Context>) -> Self {
        let mut buffers = Vec::new();
        while buffers.len() < cx.site.workers {
            buffers.push(Vec::new());
        }
        Self { cx: cx.clone(), buffers, scratch: Vec::new() }
    }

    /// The owner of a key among the first `workers`.
    #[inline]
    pub(crate) fn owner(&mut self, key: &dyn Encode, workers: usize) -> usize {
        if workers == 1 { 0 } else { owner(&self.cx, key, workers, &mut self.scratch) }
    }

    #[inline]
    pub(crate) fn send(&mut self, worker: usize, tuple: T) {
        let buffer = &mut self.buffers[worker];
        buffer.push(tuple);
        if buffer.len() == CHUNK {
            self.send_chunk(worker, CHUNK);
        }
    }

    pub(crate) fn flush(&mut self) {
        for worker in 0..self.buffers.len() {
            if !self.buffers[worker].is_empty() {
                self.send_chunk(worker, 0);
            }
        }
    }

    #[inline(never)]
    fn send_chunk(&mut self, worker: usize, next_capacity: usize) {
        let tuples = std::mem::replace(&mut self.buffers[worker], Vec::with_capacity(next_capacity));
        self.cx.send(worker, Box::new(tuples));
    }
}

fn owner(cx: &Context, key: &dyn Encode, workers: usize, scratch: &mut Vec<u8>) -> usize {
    scratch.clear();
    if let Err(cause) = key.encode_as_key(Codec::MessagePack, scratch) {
        cx.fail(cause.context("a key cannot be serialized").into());
    }
    Site::owner(scratch, workers)
}
