use serde::Serialize;

/// The shape of a topology.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Graph {
    /// The operators. Streams run from a lower index to a higher one.
    pub nodes: Vec<GraphNode>,
    /// The streams between them, and the reads of states.
    pub edges: Vec<GraphEdge>,
}

/// One operator of a [`Graph`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct GraphNode {
    /// What it is.
    pub kind: NodeKind,
    /// The verb that made it, such as `each`.
    pub verb: String,
    /// The name that the user gave it.
    pub name: Option<String>,
    /// The file and line of the call.
    pub location: String,
    /// The DRPC function that it is part of, if any.
    pub function: Option<String>,
}

/// What an operator is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NodeKind {
    /// A source of batches.
    Spout,
    /// The start of a DRPC function.
    Function,
    /// Any step in between.
    Operator,
    /// A state or a view.
    State,
    /// A sink or a reply.
    Output,
}

/// One edge of a [`Graph`], between indexes of its nodes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct GraphEdge {
    /// Where tuples come from, or the state that is read.
    pub from: usize,
    /// Where they go.
    pub to: usize,
    /// Tuples move between workers here.
    pub exchange: bool,
    /// This is a `state_query` reading a state, and not a stream.
    pub read: bool,
    /// Which output of its source this is, such as `rejected` or `late`, unless it is the main one.
    pub label: Option<String>,
}
