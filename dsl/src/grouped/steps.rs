//! The operators of a grouped stream: the one that numbers the keys, and those that change tuples under their keys.

use std::marker::PhantomData;
use std::rc::Rc;

use super::emitter::KeyedEmitter;
use super::numbered::{Numbered, Target, Then};
use crate::draft::Draft;
use crate::exec::{Context, Local, Operator, Step};
use crate::tuples::{Tuples, cast, list_length};
use crate::{Error, Key};

pub(crate) type NewTarget<K, T> = Box<dyn Fn(&Rc<Context>) -> Box<dyn Target<K, T>> + Send + Sync>;

/// Emits the keys and tuples that a list of the node's input makes.
pub(super) type Feed<K, T> = Box<dyn Fn(&mut dyn Tuples, &mut KeyedEmitter<K, T>) + Send + Sync>;

/// A step that lacks only its target, which the next verb chooses.
pub(super) trait OpenStep<K, T>: Send + Sync {
    fn with_target(self: Box<Self>, new_target: NewTarget<K, T>) -> Box<dyn Operator>;
}

impl<K: Key, T: Send + 'static> OpenStep<K, T> for Feed<K, T> {
    fn with_target(self: Box<Self>, new_target: NewTarget<K, T>) -> Box<dyn Operator> {
        Box::new(Group { feed: *self, new_target })
    }
}

struct Group<K, T> {
    feed: Feed<K, T>,
    new_target: NewTarget<K, T>,
}

impl<K: Key, T: Send + 'static> Group<K, T> {
    fn emitter<'a>(&self, cx: &Rc<Context>, local: &'a mut Local) -> &'a mut KeyedEmitter<K, T> {
        local.get_or(&|| KeyedEmitter::new((self.new_target)(cx)))
    }
}

impl<K: Key, T: Send + 'static> Operator for Group<K, T> {
    fn push(&self, cx: &Rc<Context>, local: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        (self.feed)(tuples, self.emitter(cx, local));
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        self.emitter(cx, local).finish()?;
        Ok(Step::Done)
    }
}

/// Calls a function on each list, which takes its tuples and makes others under the same keys.
pub(super) struct Replace<T, F>(pub F, pub PhantomData<fn(T)>);

/// Where a [`Replace`] puts the tuples that it makes.
pub(super) struct Replacements<K, U> {
    pub list: Numbered<K, U>,
    target: Box<dyn Target<K, U>>,
}

impl<K, U> Replacements<K, U> {
    #[inline]
    pub fn push(&mut self, number: u32, tuple: U) {
        if self.list.tuples.len() >= list_length::<U>() {
            self.target.take(&mut self.list);
        }
        self.list.numbers.push(number);
        self.list.tuples.push(tuple);
    }
}

impl<T: Send + 'static, K: Key, U: Send + 'static, F> OpenStep<K, U> for Replace<T, F>
where
    F: Fn(&mut Numbered<K, T>, &mut Replacements<K, U>) + Send + Sync + 'static,
{
    fn with_target(self: Box<Self>, new_target: NewTarget<K, U>) -> Box<dyn Operator> {
        Box::new((*self, new_target))
    }
}

impl<T: Send + 'static, K: Key, U: Send + 'static, F> Operator for (Replace<T, F>, NewTarget<K, U>)
where
    F: Fn(&mut Numbered<K, T>, &mut Replacements<K, U>) + Send + Sync + 'static,
{
    fn push(&self, cx: &Rc<Context>, local: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let (Replace(function, _), new_target) = self;
        let input: &mut Numbered<K, T> = cast(tuples);
        let out = local.get_or(&|| Replacements { list: Numbered::default(), target: new_target(cx) });
        std::mem::swap(&mut out.list.keys, &mut input.keys);
        out.list.then = Then::More;
        function(input, out);
        out.list.then = input.then;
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
