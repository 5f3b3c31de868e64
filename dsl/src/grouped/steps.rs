//! The operators of a grouped stream: the one that numbers the keys, and those that change tuples under their keys.

use std::marker::PhantomData;
use std::rc::Rc;

use super::emitter::{KeyedEmitter, ROWS};
use super::numbered::{Numbered, Target, Then};
use crate::draft::Draft;
use crate::exec::{Context, Local, Operator, Step};
use crate::tuples::{Tuples, cast};
use crate::{Error, Key};

pub(crate) type NewTarget<K, T> = Box<dyn Fn(&Rc<Context>) -> Box<dyn Target<K, T>> + Send + Sync>;

/// A step that lacks only its target, which the next verb chooses.
pub(super) trait OpenStep<K, T>: Send + Sync {
    fn with_target(self: Box<Self>, new_target: NewTarget<K, T>) -> Box<dyn Operator>;
}

/// Calls a function that emits keys and tuples.
pub(super) struct Group<T, F>(pub F, pub PhantomData<fn(T)>);

/// Calls a function on each row, which adds any number of rows under the same key.
pub(super) struct Each<T, F> {
    pub function: F,
    /// Whether that number is always one.
    pub one_each: bool,
    pub input: PhantomData<fn(T)>,
}

struct WithTarget<S, K, U> {
    step: S,
    new_target: NewTarget<K, U>,
}

impl<T: 'static, K: Key, U: Send + 'static, F> OpenStep<K, U> for Group<T, F>
where
    F: Fn(T, &mut KeyedEmitter<K, U>) + Send + Sync + 'static,
{
    fn with_target(self: Box<Self>, new_target: NewTarget<K, U>) -> Box<dyn Operator> {
        Box::new(WithTarget { step: *self, new_target })
    }
}

impl<T: 'static, K: Key, U: Send + 'static, F> Operator for WithTarget<Group<T, F>, K, U>
where
    F: Fn(T, &mut KeyedEmitter<K, U>) + Send + Sync + 'static,
{
    fn push(&self, cx: &Rc<Context>, local: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let emitter = emitter_in(cx, local, &self.new_target);
        for tuple in tuples.typed().drain(..) {
            self.step.0(tuple, emitter);
        }
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        emitter_in(cx, local, &self.new_target).finish().map(|()| Step::Done)
    }
}

fn emitter_in<'a, K: Key, T: 'static>(
    cx: &Rc<Context>,
    local: &'a mut Local,
    new_target: &NewTarget<K, T>,
) -> &'a mut KeyedEmitter<K, T> {
    local.get_or(&|| KeyedEmitter::new(new_target(cx)))
}

/// Where an [`Each`] puts the rows that it makes.
pub(super) struct Rows<K, U> {
    list: Numbered<K, U>,
    target: Box<dyn Target<K, U>>,
}

impl<K, U> Rows<K, U> {
    #[inline]
    pub fn push(&mut self, number: u32, tuple: U) {
        if self.list.rows.len() == ROWS {
            self.target.take(&mut self.list);
        }
        self.list.rows.push((number, tuple));
    }

    pub fn key(&self, number: u32) -> &K {
        &self.list.keys[number as usize]
    }
}

impl<T: Send + 'static, K: Key, U: Send + 'static, F> OpenStep<K, U> for Each<T, F>
where
    F: Fn(u32, T, &mut Rows<K, U>) + Send + Sync + 'static,
{
    fn with_target(self: Box<Self>, new_target: NewTarget<K, U>) -> Box<dyn Operator> {
        Box::new(WithTarget { step: *self, new_target })
    }
}

impl<T: Send + 'static, K: Key, U: Send + 'static, F> Operator for WithTarget<Each<T, F>, K, U>
where
    F: Fn(u32, T, &mut Rows<K, U>) + Send + Sync + 'static,
{
    fn push(&self, cx: &Rc<Context>, local: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let input: &mut Numbered<K, T> = cast(tuples);
        let out = local.get_or(&|| Rows { list: Numbered::default(), target: (self.new_target)(cx) });
        std::mem::swap(&mut out.list.keys, &mut input.keys);
        out.list.then = Then::More;
        out.list.unshared = false;
        for (number, tuple) in input.rows.drain(..) {
            (self.step.function)(number, tuple, out);
        }
        out.list.then = input.then;
        out.list.unshared = input.unshared && self.step.one_each;
        out.target.take(&mut out.list);
        std::mem::swap(&mut out.list.keys, &mut input.keys);
        input.combined = out.list.combined;
        Ok(())
    }
}

/// Lends each list to the next node.
struct Lend(Rc<Context>, usize);

impl<K: Key, T: Send + 'static> Target<K, T> for Lend {
    fn take(&mut self, list: &mut Numbered<K, T>) {
        self.0.lend(self.1, list);
    }
}

/// Completes a step so that the node which reads `port` is its target.
pub(super) fn lend<K: Key, T: Send + 'static>(node: &Draft, step: Box<dyn OpenStep<K, T>>, port: usize) {
    node.run(step.with_target(Box::new(move |cx| Box::new(Lend(cx.clone(), port)))));
}
