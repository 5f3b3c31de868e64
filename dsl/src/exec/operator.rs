use std::any::Any;
use std::rc::Rc;

use super::context::Context;
use crate::Error;
use crate::tuples::{Tuples, cast};

/// What a node does. All workers share it, and each has a `Local` for it.
///
/// For each batch or query, the stage calls `prepare` until it is done, `push` with every list of tuples, and then
/// `finish` until it is done. Queries run between two calls, so each call is short.
pub trait Operator: Send + Sync + 'static {
    /// Whether it must wait for a batch or query that is using the same shard.
    fn is_blocked(&self, _: &Context, _: &mut Local) -> bool {
        false
    }

    /// Only for a node that receives from an exchange.
    fn prepare(&self, _: &Rc<Context>, _: &mut Local) -> Result<Step, Error> {
        Ok(Step::Done)
    }

    fn push(&self, cx: &Rc<Context>, local: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error>;

    /// Once it is done, the operator must be ready for the next batch.
    fn finish(&self, _: &Rc<Context>, _: &mut Local) -> Result<Step, Error> {
        Ok(Step::Done)
    }
}

/// Whether an operator has more to do for this batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    More,
    Done,
}

impl Step {
    pub(crate) fn done_if(done: bool) -> Self {
        if done { Self::Done } else { Self::More }
    }
}

/// What an operator keeps on one worker: one value, made on first use.
#[derive(Default)]
pub struct Local(Option<Box<dyn Any>>);

impl Local {
    pub(crate) fn get<S: Default + 'static>(&mut self) -> &mut S {
        cast(self.erased(&|| Box::new(S::default())))
    }

    pub(crate) fn get_or<S: 'static>(&mut self, make: &dyn Fn() -> S) -> &mut S {
        cast(self.erased(&|| Box::new(make())))
    }

    fn erased(&mut self, make: &dyn Fn() -> Box<dyn Any>) -> &mut dyn Any {
        &mut **self.0.get_or_insert_with(make)
    }
}

/// Passes its input on to its only output.
pub(crate) struct Forward;

impl Operator for Forward {
    fn push(&self, cx: &Rc<Context>, _: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        cx.forward(0, tuples);
        Ok(())
    }
}

/// Drops its input: the operator of a verb that was begun and never ended.
pub(crate) struct Idle;

impl Operator for Idle {
    fn push(&self, _: &Rc<Context>, _: &mut Local, _: &mut dyn Tuples) -> Result<(), Error> {
        Ok(())
    }
}

/// Keeps all of a batch's tuples in one list, and gives it to a function at the end.
pub(crate) struct Collect<F> {
    pub new_list: fn() -> Box<dyn Tuples>,
    pub finish: F,
}

impl<F: Fn(&Context, Box<dyn Tuples>) -> Result<(), Error> + Send + Sync + 'static> Operator for Collect<F> {
    fn push(&self, _: &Rc<Context>, local: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        tuples.move_to(&mut **local.get::<Option<Box<dyn Tuples>>>().get_or_insert_with(self.new_list));
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        (self.finish)(cx, local.get::<Option<Box<dyn Tuples>>>().take().unwrap_or_else(self.new_list))?;
        Ok(Step::Done)
    }
}
