//! Describes one state. No name from before the state ahead of it comes in, so an edit concerns only the next state.

use std::cell::RefCell;
use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_128;

use super::description::Shape;
use super::placement::Placements;
use crate::plan::describe::expression;
use crate::plan::{Op, Plan};
use crate::stream::StateInfo;
use crate::syntax::types::sql_name;

/// The description goes with every commit, so a longer text is cut and ends in a hash.
const LONGEST: usize = 400;

pub(super) struct Shapes<'a> {
    states: &'a [StateInfo],
    placements: &'a Placements,
    /// By the output and the node. A plan can reach one node in very many ways.
    ways: RefCell<HashMap<(String, u128), String>>,
}

fn cut(text: String) -> String {
    if text.len() <= LONGEST {
        return text;
    }
    format!("{}…{:032x}", &text[..text.floor_char_boundary(LONGEST - 40)], xxh3_128(text.as_bytes()))
}

fn typed<'a>(inputs: impl IntoIterator<Item = &'a Plan>) -> Vec<String> {
    let types = inputs.into_iter().flat_map(|input| &input.types);
    types.enumerate().map(|(at, data_type)| format!("${at} {}", sql_name(data_type))).collect()
}

pub(super) fn columns(scan: &Plan) -> Vec<String> {
    scan.names
        .iter()
        .zip(&scan.types)
        .map(|(name, data_type)| format!("{name} {}", sql_name(data_type)))
        .collect()
}

impl<'a> Shapes<'a> {
    pub(super) fn new(states: &'a [StateInfo], placements: &'a Placements) -> Self {
        Self { states, placements, ways: RefCell::default() }
    }

    pub(super) fn of(&self, StateInfo { owner, role, node, .. }: &StateInfo) -> Shape {
        let (inputs, layout) = match *role {
            "rows" => (std::slice::from_ref(node), format!("rows by {:?}", node.key)),
            _ => (&node.inputs[..], node.label_over(&typed(&node.inputs))),
        };
        let describe = |input: &Plan| {
            let types = Vec::from_iter(input.types.iter().map(sql_name)).join(", ");
            format!("({types}){}", if input.appends { "" } else { " that change" })
        };
        Shape {
            layout: cut(format!(
                "{layout}, of {}",
                Vec::from_iter(inputs.iter().map(describe)).join(" and ")
            )),
            inputs: inputs.iter().map(|input| (self.way(input, owner), input.appends)).collect(),
        }
    }

    /// From the tables or the nearest states to this node.
    pub(super) fn way(&self, node: &Plan, owner: &str) -> String {
        let key = (owner.to_owned(), node.id);
        let known = self.ways.borrow().get(&key).cloned();
        let way = known.unwrap_or_else(|| self.find_way(node, owner));
        self.ways.borrow_mut().insert(key, way.clone());
        way
    }

    fn find_way(&self, node: &Plan, owner: &str) -> String {
        let own = self
            .states
            .iter()
            .filter(|state| state.node.id == node.id && state.owner == owner && state.role != "rows");
        cut(match (&node.op, own.map(|state| &*state.name).next_back()) {
            (Op::Scan(_), _) => format!("{} from {}", columns(node).join(", "), table(node)),
            (_, Some(state)) => format!("state {state}"),
            (Op::View(name), _) => {
                let is_shared = self.placements.of(name).since == self.placements.of(owner).since;
                self.way(node.input(), if is_shared { name } else { owner })
            }
            // Columns that it does not read can come and go.
            (Op::Calc { .. }, _) if matches!(node.input().op, Op::Scan(_)) => {
                format!("{} from {}", node.label_over(&columns(node.input())), table(node.input()))
            }
            _ => {
                let inputs =
                    Vec::from_iter(node.inputs.iter().map(|input| format!("({})", self.way(input, owner))));
                format!("{} from {}", node.label_over(&typed(&node.inputs)), inputs.join(", "))
            }
        })
    }
}

/// With the time that its rows have.
fn table(scan: &Plan) -> String {
    let Op::Scan(table) = &scan.op else { return String::new() };
    match &table.watermark {
        Some(time) => format!(
            "{} at {}",
            table.name.name,
            time.computed.as_ref().map_or(time.name.clone(), |it| expression(it, &scan.names))
        ),
        None => table.name.name.clone(),
    }
}
