//! One stage on one worker: its nodes fused into closures, and the operators to drain.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use leister_dsl::__private::{AnyOutlet, Chunk, Env, Header, Operator, Probe, Resources, Step, Wiring};
use leister_dsl::__private::{NodeId, Plan, StreamId};

use super::Job;
use crate::Error;
use crate::panics::contain;

pub(super) struct Stage {
    pub env: Rc<Env>,
    /// Upstream first.
    operators: Vec<(NodeId, Rc<RefCell<dyn Operator>>)>,
    probes: Vec<Rc<Probe>>,
    /// The operator that is being drained.
    cursor: usize,
}

impl Stage {
    pub(super) fn build(job: &Job, nodes: &[NodeId], resources: &Resources) -> Self {
        let plan = &*job.plan;
        let stage_of = &job.schedule.stage_of;
        let env = Rc::new(Env::new(resources.site.clone(), plan.nodes.len()));
        let mut operators = Vec::new();
        let mut probes = Vec::new();
        let mut inlets = hashbrown::HashMap::<NodeId, AnyOutlet>::new();

        for &id in nodes.iter().rev() {
            let node = &plan.nodes[id];
            let probe = Rc::new(Probe { env: env.clone(), node: id, tuples: Cell::new(0) });
            let mut wiring = Wiring::new(plan, resources, probe.clone());
            for &stream in &node.outputs {
                let outlet = outlet(plan, stream, |reader| match inlets.get_mut(&reader) {
                    None => (plan.streams[stream].tuples.hold)(&mut wiring, reader),
                    Some(inlet) if plan.nodes[reader].inputs.len() > 1 => {
                        (plan.streams[stream].tuples.share)(inlet)
                    }
                    Some(inlet) => std::mem::replace(inlet, Box::new(())),
                });
                wiring.outputs.push(outlet);
            }
            let holders = std::mem::take(&mut wiring.operators);
            (node.build)(&mut wiring);
            let own = std::mem::take(&mut wiring.operators);

            if let Some(&input) = node.inputs.first() {
                let tuples = plan.streams[input].tuples;
                let mut inlet = wiring.inlet.take().unwrap_or_else(tuples.discard);
                if node.inputs.iter().any(|&stream| stage_of[plan.streams[stream].source] < stage_of[id]) {
                    (tuples.release)(&mut wiring, (tuples.share)(&mut inlet));
                }
                inlets.insert(id, inlet);
            }
            let in_order = wiring.operators.into_iter().chain(own).chain(holders);
            operators.extend(in_order.rev().map(|operator| (id, operator)));
            probes.push(probe);
        }
        operators.reverse();
        Self { env, operators, probes, cursor: 0 }
    }

    pub(super) fn begin(&mut self, header: Arc<Header>, mut mail: Vec<Chunk>) {
        self.env.header.replace(header);
        self.cursor = 0;
        mail.sort_by_key(|chunk| chunk.rank);
        let mut inbox = self.env.inbox.borrow_mut();
        mail.into_iter().for_each(|chunk| inbox[chunk.node].push_back(chunk.payload));
    }

    /// Does one slice of work. After an error the stage is of no further use.
    pub(super) fn step(&mut self, plan: &Plan) -> Result<Step, Error> {
        while let Some((node, operator)) = self.operators.get(self.cursor) {
            let step = contain(|| operator.borrow_mut().drain());
            match (self.env.take_failure(), step) {
                (Some((node, error)), _) => return Err(self.locate(plan, node, error)),
                (None, Err(error)) => {
                    return Err(self.locate(plan, self.env.culprit.take().unwrap_or(*node), error));
                }
                (None, Ok(Step::More)) => return Ok(Step::More),
                (None, Ok(Step::Done)) => self.cursor += 1,
            }
        }
        Ok(Step::Done)
    }

    pub(super) fn add_counts(&self, tuples_by_node: &[AtomicU64]) {
        for probe in self.probes.iter().filter(|probe| probe.tuples.get() > 0) {
            tuples_by_node[probe.node].fetch_add(probe.tuples.take(), Ordering::Relaxed);
        }
    }

    fn locate(&self, plan: &Plan, node: NodeId, error: Error) -> Error {
        let node = &plan.nodes[node];
        match self.env.reading.take().and_then(|piece| Some((piece.origin?, piece.records))) {
            Some(((source, line), 1)) => error.at(format_args!("{node}, at {source}:{line}")),
            Some(((source, first), records)) => {
                error.at(format_args!("{node}, in the {records} records from {source}:{first}"))
            }
            None => error.at(node),
        }
    }
}

/// An outlet that feeds every reader of the stream, in the order that they were added.
fn outlet(plan: &Plan, stream: StreamId, inlet_of: impl FnMut(NodeId) -> AnyOutlet) -> Option<AnyOutlet> {
    let readers =
        plan.nodes.iter().enumerate().flat_map(|(id, node)| {
            node.inputs.iter().filter(move |&&input| input == stream).map(move |_| id)
        });
    readers.map(inlet_of).reduce(|first, second| {
        plan.streams[stream].tuples.tee.expect("only a stream that was cloned has two readers")(first, second)
    })
}
