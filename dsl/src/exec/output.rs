//! The way from a node to those that read it.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;

use crate::Rejected;
use crate::spout::Piece;
use crate::tuples::{Fork, Tuples};

/// Takes the tuples of a stream, and leaves the list empty.
pub(super) trait Inlet {
    fn push(&self, tuples: &mut dyn Tuples);
}

/// One output of a node on one worker.
pub(super) struct Link {
    buffer: RefCell<Box<dyn Tuples>>,
    readers: Vec<Rc<dyn Inlet>>,
    /// With a list to copy into.
    fork: Option<(Fork, RefCell<Box<dyn Tuples>>)>,
    /// Tuples go on once there are this many.
    limit: usize,
}

impl Link {
    /// With a `limit` of one, each tuple reaches all readers before the next reaches any.
    pub(super) fn new(
        buffer: Box<dyn Tuples>,
        readers: Vec<Rc<dyn Inlet>>,
        fork: Option<Fork>,
        limit: usize,
    ) -> Self {
        let fork = fork.filter(|_| readers.len() > 1).map(|fork| (fork, RefCell::new(buffer.empty())));
        assert!(readers.len() < 2 || fork.is_some(), "only a stream that was cloned has two readers");
        Self { buffer: RefCell::new(buffer), readers, fork, limit }
    }

    pub(super) fn is_read(&self) -> bool {
        !self.readers.is_empty()
    }

    pub(super) fn flush(&self) {
        self.send(&mut **self.buffer.borrow_mut());
    }

    /// Has `fill` add to the tuples that wait.
    pub(super) fn fill(&self, fill: &mut dyn FnMut(&mut dyn Tuples)) {
        let buffer = &mut **self.buffer.borrow_mut();
        fill(buffer);
        if buffer.count() >= self.limit {
            self.send(buffer);
        }
    }

    /// Passes a whole list on, without a copy if it is long enough.
    pub(super) fn forward(&self, tuples: &mut dyn Tuples) {
        if tuples.count() < self.limit {
            return self.fill(&mut |buffer| tuples.move_to(buffer));
        }
        self.flush();
        self.send(tuples);
    }

    pub(super) fn lend(&self, list: &mut dyn Tuples) {
        self.readers.iter().for_each(|reader| reader.push(list));
    }

    #[inline(never)]
    fn send(&self, tuples: &mut dyn Tuples) {
        let count = tuples.count();
        match (self.readers.split_last(), &self.fork) {
            _ if count == 0 => {}
            (None, _) => tuples.clear(),
            (Some((only, _)), None) => only.push(tuples),
            (Some((last, others)), Some((fork, copies))) => {
                let copies = &mut **copies.borrow_mut();
                let mut give = |readers: &[Rc<dyn Inlet>], range: std::ops::Range<usize>| {
                    for reader in readers {
                        (fork.copy)(tuples, range.clone(), copies);
                        reader.push(copies);
                    }
                };
                if self.limit == 1 && count > 1 {
                    (0..count).for_each(|index| give(&self.readers, index..index + 1));
                    tuples.clear();
                } else {
                    give(others, 0..count);
                    last.push(tuples);
                }
            }
        }
    }
}

/// Takes an operator's tuples.
pub(crate) struct Output<'a, T> {
    buffer: RefMut<'a, Vec<T>>,
    link: &'a Link,
}

impl<'a, T: Send + 'static> Output<'a, T> {
    pub(super) fn new(link: &'a Link) -> Self {
        Self { buffer: RefMut::map(link.buffer.borrow_mut(), |buffer| buffer.typed()), link }
    }

    #[inline]
    pub(crate) fn emit(&mut self, tuple: T) {
        let buffer = &mut *self.buffer;
        buffer.push(tuple);
        if buffer.len() >= self.link.limit {
            self.link.send(buffer);
        }
    }

    /// Emits what a function makes of each tuple. It is written straight into its place, which `emit` cannot do.
    #[inline]
    pub(crate) fn emit_mapped<S>(&mut self, tuples: &mut Vec<S>, function: impl FnMut(S) -> T) {
        self.buffer.extend(tuples.drain(..).map(function));
        if self.buffer.len() >= self.link.limit {
            self.link.send(&mut *self.buffer);
        }
    }

    /// Emits the tuples of a piece.
    pub(crate) fn read(
        &mut self,
        piece: Piece<T>,
        rejected: &mut dyn FnMut(Rejected<String>),
    ) -> anyhow::Result<()> {
        piece.read_in_lists(&mut self.buffer, self.link.limit, &mut |list| self.link.send(list), rejected)
    }

    /// For an [`Emitter`](crate::Emitter).
    #[inline]
    pub(crate) fn outlet(&mut self) -> impl FnMut(T) + use<'_, 'a, T> {
        |tuple| self.emit(tuple)
    }
}
