//! A [`Pipeline`] as a timely dataflow: a chain of operators, one for each stage, with an exchange between each two.
//!
//! The timestamp is the txid, or the number of a request. A stage holds a capability for the time that it works on
//! next, and starts on it once its input frontier has passed it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use timely::dataflow::Scope;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::scheduling::Activator;

use crate::compile::{BATCHES, FlowId};
use crate::pipeline::{Outcome, Pipeline, WorkerMessage};

/// How long a stage works before it yields to other stages and to queries.
const SLICE: Duration = Duration::from_micros(200);
/// How long batches stand back for the queries that are open. A query passes from worker to worker several times, and
/// would otherwise wait for a slice each time.
const LONGEST_HOLD: Duration = Duration::from_millis(1);
const LONGEST_SLICE: Duration = Duration::from_millis(500);

/// What the dataflows of one worker share.
pub(super) struct Scheduler {
    pub report: Box<dyn Fn(FlowId, Outcome)>,
    /// Time that queries have taken since batches last ran. Batches get as much, so queries cannot starve them.
    pub owed_to_batches: Cell<Duration>,
    /// Since when batches have stood back.
    pub held_since: Cell<Option<Instant>>,
}

pub(super) struct Dataflow {
    pub pipeline: Rc<RefCell<Pipeline>>,
    activators: Rc<RefCell<Vec<Activator>>>,
}

impl Dataflow {
    pub(super) fn build(
        scope: Scope<'_, u64>,
        flow: FlowId,
        pipeline: Pipeline,
        scheduler: &Rc<Scheduler>,
    ) -> Self {
        let count = pipeline.stages();
        let dataflow = Self { pipeline: Rc::new(RefCell::new(pipeline)), activators: Rc::default() };
        let mut upstream = None;
        for stage in 0..count {
            let mut builder = OperatorBuilder::new(format!("stage {stage}"), scope);
            dataflow.activators.borrow_mut().push(scope.activator_for(builder.operator_info().address));
            let by_worker = || Exchange::new(|message: &WorkerMessage| message.worker as u64);
            let mut input = upstream.take().map(|stream| builder.new_input(stream, by_worker()));
            let (mut output, stream) =
                (stage + 1 < count).then(|| builder.new_output::<Vec<WorkerMessage>>()).unzip();
            upstream = stream;

            let pipeline = dataflow.pipeline.clone();
            let activators = dataflow.activators.clone();
            let scheduler = scheduler.clone();
            builder.build_reschedule(move |mut capabilities| {
                let mut capability = capabilities.pop().filter(|_| pipeline.borrow().runs(stage));
                move |frontiers| {
                    let pipeline = &mut *pipeline.borrow_mut();
                    if let Some(input) = &mut input {
                        input.for_each(|_, messages: &mut Vec<WorkerMessage>| {
                            messages
                                .drain(..)
                                .for_each(|message| pipeline.deliver(message.time, message.body));
                        });
                    }
                    let has_all_input = |time| frontiers.iter().all(|frontier| !frontier.less_equal(&time));
                    let before = pipeline.next_time(stage);
                    let unfinished = scheduler.work(pipeline, flow, stage, has_all_input);

                    if let (Some(output), Some(capability)) = (&mut output, &mut capability) {
                        if !pipeline.outbox.is_empty() {
                            output.activate().give(capability, &mut pipeline.outbox);
                            pipeline.outbox.clear();
                        }
                        capability.downgrade(&pipeline.next_time(stage));
                    }
                    pipeline.outcomes.drain(..).for_each(|outcome| (scheduler.report)(flow, outcome));
                    // Some stages wait for the last one to finish the batch before.
                    if flow == BATCHES && stage + 1 == count && pipeline.next_time(stage) != before {
                        activators.borrow().iter().for_each(Activator::activate);
                    } else if unfinished {
                        activators.borrow()[stage].activate();
                    }
                    // Never complete: timely would drop a lone stage, which has no input or capability.
                    true
                }
            });
        }
        dataflow
    }

    fn is_idle(&self) -> bool {
        self.pipeline.borrow().is_idle()
    }

    /// The pipeline has been given something from outside the dataflow.
    pub(super) fn wake(&self, every_stage: bool) {
        let activators = self.activators.borrow();
        activators.iter().take(if every_stage { usize::MAX } else { 1 }).for_each(Activator::activate);
    }
}

impl Scheduler {
    /// Decides whether batches stand back in the worker's next step. If so, it gives how long that step may wait.
    pub(super) fn hold(&self, batches: &Dataflow, functions: &[Dataflow]) -> Option<Duration> {
        if batches.is_idle() {
            self.owed_to_batches.take();
            self.held_since.take();
            return None;
        }
        let has_queries = !functions.iter().all(Dataflow::is_idle);
        let Some(since) = self.held_since.get() else {
            let begins = has_queries && self.owed_to_batches.get() < SLICE;
            self.held_since.set(begins.then(Instant::now));
            return begins.then_some(LONGEST_HOLD);
        };
        let held = since.elapsed();
        let left = LONGEST_HOLD.checked_sub(held).filter(|_| has_queries);
        if left.is_none() {
            self.held_since.take();
            self.owed_to_batches.update(|owed| owed.max(held).max(SLICE));
            batches.wake(true);
        }
        left
    }

    /// Steps a stage for one slice of time. Returns whether it could go on.
    fn work(
        &self,
        pipeline: &mut Pipeline,
        flow: FlowId,
        stage: usize,
        has_all_input: impl Fn(u64) -> bool,
    ) -> bool {
        let can_work = |pipeline: &Pipeline| {
            pipeline.runs(stage) && pipeline.is_ready(stage) && has_all_input(pipeline.next_time(stage))
        };
        if !can_work(pipeline) || flow == BATCHES && self.held_since.get().is_some() {
            return false;
        }
        if pipeline.is_blocked(stage) {
            // Nobody else would wake it.
            return true;
        }
        let began = Instant::now();
        let slice =
            if flow == BATCHES { self.owed_to_batches.take().clamp(SLICE, LONGEST_SLICE) } else { SLICE };
        let unfinished = loop {
            pipeline.step(stage);
            let unfinished = can_work(pipeline);
            if !unfinished || pipeline.is_blocked(stage) || began.elapsed() >= slice {
                break unfinished;
            }
        };
        if flow != BATCHES {
            self.owed_to_batches.update(|owed| owed + began.elapsed());
        }
        unfinished
    }
}
