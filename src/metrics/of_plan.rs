//! The plan as people see it: without the halves of verbs, and without the functions behind typed reads.

use leister_dsl::__private::{Flow, NodeId, NodeRole, Plan};

use super::{Graph, GraphEdge, GraphNode, NodeKind};

/// The graph, and the plan's node for each of its nodes.
pub(super) fn graph(plan: &Plan) -> (Graph, Vec<NodeId>) {
    let function_of = |node: NodeId| match plan.nodes[node].flow {
        Flow::Function(function) => Some(plan.functions[function].name.clone()),
        _ => None,
    };
    let shown: Vec<NodeId> = (0..plan.nodes.len())
        .filter(|&node| !plan.nodes[node].internal && function_of(node) != Some(None))
        .collect();

    let mut graph = Graph::default();
    for (to, &id) in shown.iter().enumerate() {
        let node = &plan.nodes[id];
        let function = function_of(id).flatten();
        let kind = match node.role {
            NodeRole::Source if function.is_some() => NodeKind::Function,
            NodeRole::Source => NodeKind::Spout,
            NodeRole::State => NodeKind::State,
            NodeRole::Output => NodeKind::Output,
            NodeRole::Operator => NodeKind::Operator,
        };
        let location = format!("{}:{}", node.location.file(), node.location.line());
        graph.nodes.push(GraphNode {
            kind,
            verb: node.verb.name().into(),
            name: node.name.clone(),
            location,
            function,
        });

        let mut open = vec![(id, false, None)];
        while let Some((node, exchange, label)) = open.pop() {
            let exchange = exchange || plan.nodes[node].inbound.is_some();
            for (index, parent) in plan.parents(node).enumerate() {
                let label =
                    plan.nodes[node].inputs.get(index).and_then(|&input| plan.streams[input].label).or(label);
                match shown.binary_search(&parent) {
                    Ok(from) => graph.edges.push(GraphEdge {
                        from,
                        to,
                        exchange,
                        read: false,
                        label: label.map(Into::into),
                    }),
                    Err(_) => open.push((parent, exchange, label)),
                }
            }
        }
        if let Some(Ok(from)) = node.uses.map(|state| shown.binary_search(&plan.states[state].node)) {
            graph.edges.push(GraphEdge { from, to, exchange: false, read: true, label: None });
        }
    }
    graph.edges.dedup();
    (graph, shown)
}
