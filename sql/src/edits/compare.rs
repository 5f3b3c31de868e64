//! Compares the states that were built with those that are stored. Each difference is declared, or refused.

use leister::Topology;

use super::description::{self, Description, Shape};
use super::placement::{Change, Placements, alter};
use super::shape::{Shapes, columns};
use crate::mistake::{Mistake, Result};
use crate::plan::Op;
use crate::script::{Output, Script, Target};
use crate::stream::{StateInfo, stored_name};

/// Tells the topology what comes and goes. `stored` is the description, and its text.
pub(crate) fn declare(
    topology: &Topology,
    script: &Script,
    placements: &Placements,
    (states, spouts): (&[StateInfo], &[String]),
    stored: Option<(&Description, &str)>,
) -> Result<()> {
    let new = describe(script, placements, states);
    if let Some((old, _)) = stored {
        for (state, is) in &new.tables {
            if let Some(was) = old.tables.get(state).filter(|was| *was != is) {
                let message =
                    was_and_is(&format!("the state {state} holds rows with other columns"), was, is);
                return Err(Mistake::new(message)
                    .help("change them back, or ALTER … VERSION … REBUILD each view that reads the table"));
            }
        }
        for output in
            script.outputs.iter().filter(|output| placements.outputs[&output.name].change != Change::Begins)
        {
            let [old, new] = [old, &new].map(|job| &job.outputs[&output.name]);
            check(output, placements.outputs[&output.name].change, old, new)
                .map_err(|it| it.at(output.span))?;
        }
        let is_dropped = |name: &String| script.drops.iter().any(|dropped| dropped.name == *name);
        for (name, gone) in old.outputs.iter().filter(|(name, _)| !new.outputs.contains_key(*name)) {
            if is_dropped(name) {
                topology.drop_sink(&stored_name(name));
            } else if !gone.unnamed && !gone.states.is_empty() {
                let mistake = Mistake::new(format_args!("the stored data has '{name}', which the job lacks"));
                return Err(mistake.help(format_args!("to delete its states, add `DROP VIEW {name};`")));
            }
        }
        old.states().difference(&new.states()).for_each(|state| _ = topology.drop_state(state));
    }
    new.states().iter().for_each(|state| _ = topology.add_state(state));
    spouts.iter().for_each(|spout| _ = topology.add_spout(spout));
    topology.describe(&new.encode(), stored.map(|(_, text)| text));
    Ok(())
}

fn describe(script: &Script, placements: &Placements, states: &[StateInfo]) -> Description {
    let (mut job, shapes) = (Description::new(placements.edits), Shapes::new(states, placements));
    let is_of_table = |state: &&StateInfo| matches!(state.node.op, Op::Scan(_)) && state.role != "rows";
    job.tables = states
        .iter()
        .filter(is_of_table)
        .map(|state| (state.name.clone(), columns(&state.node).join(", ")))
        .collect();
    for output in &script.outputs {
        let placed = &placements.outputs[&output.name];
        let own = states.iter().filter(|state| state.owner == output.name && !is_of_table(state));
        let described = description::Output {
            version: placed.version,
            rebuilt: placed.placement.version,
            reading: placed.placement.reading,
            since: placed.placement.since,
            unnamed: matches!(output.target, Target::Select),
            reads: output.query.plan.tables().into_keys().collect(),
            states: own.map(|state| (state.name.clone(), shapes.of(state))).collect(),
            statements: output.statements,
            retracts: match &output.target {
                Target::Table(table)
                    if (table.primary_key.is_empty() || table.connector.writes_retractions())
                        && !output.query.plan.appends =>
                {
                    Some(shapes.way(&output.query.plan, &output.name))
                }
                _ => None,
            },
        };
        job.outputs.insert(output.name.clone(), described);
    }
    job
}

fn was_and_is(what: &str, was: &str, is: &str) -> String {
    format!("{what}\n  it was: {was}\n  it is:  {is}")
}

/// How a state differs, and whether it could take that from now on.
fn difference(old: Option<&Shape>, new: Option<&Shape>) -> Option<(String, bool)> {
    let appends = |shape: &Shape| shape.inputs.iter().all(|(_, appends)| *appends);
    match (old, new) {
        (Some(old), Some(new)) if old.layout != new.layout => {
            Some((was_and_is("would hold something else", &old.layout, &new.layout), false))
        }
        (Some(old), Some(new)) => {
            let changed = Vec::from_iter(old.inputs.iter().zip(&new.inputs).filter(|(old, new)| old != new));
            let (was, is) = changed.first()?;
            Some((
                was_and_is("would get other rows", &was.0, &is.0),
                changed.iter().all(|(old, new)| old.1 && new.1),
            ))
        }
        (None, Some(new)) => Some(("is new".to_owned(), appends(new))),
        (_, None) => Some(("is gone".to_owned(), true)),
    }
}

fn check(
    output: &Output,
    change: Change,
    old: &description::Output,
    new: &description::Output,
) -> Result<()> {
    let names = new.states.keys().chain(old.states.keys().filter(|name| !new.states.contains_key(*name)));
    let mut differences = Vec::from_iter(names.filter_map(|name| {
        let (how, fits) = difference(old.states.get(name), new.states.get(name))?;
        Some((format!("its state {name} {how}"), fits))
    }));
    if new.statements > old.statements {
        differences.push(("it has a further INSERT, which has not seen the input so far".to_owned(), true));
    }
    if let Some((was, is)) = old.retracts.as_ref().zip(new.retracts.as_ref()).filter(|(was, is)| was != is) {
        differences.push((was_and_is("it would take back rows that it has not written", was, is), false));
    }
    let unfit = differences.iter().find(|(_, fits)| !fits);
    let Some((how, _)) = unfit.or(differences.first().filter(|_| change == Change::None)) else {
        return Ok(());
    };
    let next = alter(output, new.version + u32::from(change == Change::None));
    let mut help = format!("to work it out again from the input that is still there, add `{next} REBUILD;`");
    if matches!(output.target, Target::Table(_)) {
        help += " and empty the table, which gets all rows again";
    }
    if unfit.is_none() {
        help += &format!(
            "\n      to keep what it has, and apply the edit to new rows, add `{next} FROM NOW ON;`"
        );
    }
    let refused = if change == Change::None { "has been edited" } else { "cannot take its edit from now on" };
    Err(Mistake::new(format_args!("'{}' {refused}: {how}", output.name)).help(help))
}
