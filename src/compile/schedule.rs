//! Cuts a plan into stages at its exchanges.

use leister_dsl::__private::{Flow, NodeId, Plan, Storage};

use crate::{Error, ErrorKind};

/// [`BATCHES`], or one more than a DRPC function's number.
pub(crate) type FlowId = usize;

pub(crate) const BATCHES: FlowId = 0;

pub(crate) struct Schedule {
    /// Each node's stage within its flow.
    pub stage_of: Vec<usize>,
    pub flows: Vec<Vec<StagePlan>>,
}

#[derive(Default)]
pub(crate) struct StagePlan {
    pub nodes: Vec<NodeId>,
    /// It uses a state that another stage may write, so its worker must have finished the batch before.
    pub follows_previous: bool,
    /// It writes a user's state, so the batch before must have committed.
    pub needs_permit: bool,
}

impl Schedule {
    pub(crate) fn of(plan: &Plan) -> Result<Self, Error> {
        let mut stage_of = earliest_stages(plan)?;
        let mut flows: Vec<Vec<StagePlan>> =
            (0..=plan.functions.len()).map(|_| vec![StagePlan::default()]).collect();
        for (function, def) in plan.functions.iter().enumerate() {
            let Some(reply) = def.reply else {
                let error =
                    Error::new(ErrorKind::Topology, "the function never answers; end it with `.reply()`");
                return Err(error.at(&plan.nodes[def.node]));
            };
            // The reply comes last, so that it can report a failure anywhere.
            let own = (0..plan.nodes.len()).filter(|&node| plan.nodes[node].flow == Flow::Function(function));
            stage_of[reply.node] = own.map(|node| stage_of[node]).max().unwrap_or(0);
        }

        for (id, node) in plan.nodes.iter().enumerate() {
            let stages = match node.flow {
                Flow::Batches => &mut flows[BATCHES],
                Flow::Function(function) => &mut flows[function + 1],
                Flow::None => continue,
            };
            stages.resize_with(stages.len().max(stage_of[id] + 1), StagePlan::default);
            let stage = &mut stages[stage_of[id]];
            stage.nodes.push(id);
            stage.follows_previous |= node.flow == Flow::Batches
                && node.uses.is_some_and(|state| plan.nodes[plan.states[state].node].flow == Flow::Batches);
            stage.needs_permit |= plan
                .states
                .iter()
                .any(|state| state.node == id && matches!(state.storage, Storage::Custom(_)));
        }
        Ok(Self { stage_of, flows })
    }
}

/// A node is in the stage of its latest input, and after every node that it receives from or waits for.
fn earliest_stages(plan: &Plan) -> Result<Vec<usize>, Error> {
    let mut stage_of = vec![0; plan.nodes.len()];
    // One pass settles everything but the waits on nodes that were added later.
    loop {
        let mut moved = false;
        for (id, node) in plan.nodes.iter().enumerate() {
            let with = node.inputs.iter().map(|&stream| stage_of[plan.streams[stream].source]);
            // A batch that reads a view waits for it, since an attempt's first batch is what fills it.
            let view = node.uses.filter(|&state| node.flow == Flow::Batches && plan.is_derived(state));
            let view = view.map(|state| &plan.states[state].node);
            let sender = node.inbound.map(|inbound| inbound.sender);
            let after = sender.iter().chain(&node.after).chain(view).map(|&earlier| stage_of[earlier] + 1);
            let stage = with.chain(after).max().unwrap_or(0);
            if stage > plan.nodes.len() && !node.after.is_empty() {
                let message = "a batch must read or correct this state before it updates it, but here that step is \
                               fed by the update; feed it from a stream that does not come from the state";
                return Err(Error::new(ErrorKind::Topology, message).at(node));
            }
            moved |= std::mem::replace(&mut stage_of[id], stage) != stage;
        }
        if !moved {
            return Ok(stage_of);
        }
    }
}
