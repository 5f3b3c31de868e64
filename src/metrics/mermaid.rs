//! A topology as a Mermaid flowchart.

use std::fmt::Write;

use super::{Graph, GraphNode, NodeKind};

impl Graph {
    /// The graph as a [Mermaid](https://mermaid.js.org) flowchart, to paste into Markdown.
    ///
    /// Each DRPC function is a box. A thick arrow moves tuples between workers, and a dotted one reads a
    /// state. Node `n3` is the operator with index 3.
    ///
    /// ```
    /// assert_eq!(leister::metrics::Graph::default().to_mermaid(), "flowchart LR\n");
    /// ```
    pub fn to_mermaid(&self) -> String {
        let mut chart = String::from("flowchart LR\n");
        self.write_nodes(&mut chart, None, "    ");
        let mut drawn = Vec::new();
        for function in self.nodes.iter().filter_map(|node| node.function.as_deref()) {
            if !drawn.contains(&function) {
                _ = writeln!(chart, "    subgraph f{}[\"DRPC {}\"]", drawn.len(), escape(function));
                self.write_nodes(&mut chart, Some(function), "        ");
                chart.push_str("    end\n");
                drawn.push(function);
            }
        }
        for edge in &self.edges {
            let arrow = match (edge.read, edge.exchange) {
                (true, _) => "-.->",
                (false, true) => "==>",
                (false, false) => "-->",
            };
            _ = writeln!(chart, "    n{} {arrow} n{}", edge.from, edge.to);
        }
        chart
    }

    fn write_nodes(&self, chart: &mut String, function: Option<&str>, indent: &str) {
        for (index, node) in self.nodes.iter().enumerate() {
            if node.function.as_deref() == function {
                _ = writeln!(chart, "{indent}n{index}{}", shape(node));
            }
        }
    }
}

fn shape(node: &GraphNode) -> String {
    let (open, close) = match node.kind {
        NodeKind::Spout | NodeKind::Function => ("([", "])"),
        NodeKind::Operator => ("[", "]"),
        NodeKind::State => ("[(", ")]"),
        NodeKind::Output => ("[[", "]]"),
    };
    let name = node.name.as_deref().map(|name| format!(": {}", escape(name))).unwrap_or_default();
    format!("{open}\"{}{name}\"{close}", node.verb)
}

/// Mermaid reads labels as Markdown and HTML, so all else becomes one of its entity codes.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if character.is_alphanumeric() || " -_.".contains(character) {
            escaped.push(character);
        } else {
            _ = write!(escaped, "#{};", u32::from(character));
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::GraphEdge;

    #[test]
    fn functions_are_boxes_and_names_stay_text() {
        let node = |kind, verb: &str, name: &str, function: Option<&str>| GraphNode {
            kind,
            verb: verb.into(),
            name: Some(name.to_owned()).filter(|name| !name.is_empty()),
            location: String::new(),
            function: function.map(str::to_owned),
        };
        let edge = |from, to, exchange, read| GraphEdge { from, to, exchange, read, label: None };
        let graph = Graph {
            nodes: vec![
                node(NodeKind::Spout, "new_stream", "a\"]\n<b>", None),
                node(NodeKind::Function, "new_drpc_stream", "words", Some("words")),
                node(NodeKind::State, "persistent_aggregate", "counts", None),
                node(NodeKind::Operator, "state_query", "", Some("words")),
            ],
            edges: vec![edge(0, 2, true, false), edge(1, 3, false, false), edge(2, 3, false, true)],
        };
        let expected = r#"flowchart LR
    n0(["new_stream: a#34;#93;#10;#60;b#62;"])
    n2[("persistent_aggregate: counts")]
    subgraph f0["DRPC words"]
        n1(["new_drpc_stream: words"])
        n3["state_query"]
    end
    n0 ==> n2
    n1 --> n3
    n2 -.-> n3
"#;
        assert_eq!(graph.to_mermaid(), expected);
    }
}
