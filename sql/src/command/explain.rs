//! `leister-sql explain`

use std::io::{self, Write};
use std::path::PathBuf;

use super::load::{DEFAULT_NAME, Loaded, load};
use crate::plan::{Op, Plan};
use crate::script::Target;
use crate::table::Mode;

#[derive(clap::Args)]
pub(super) struct Options {
    /// The file of SQL
    #[arg(value_name = "JOB.sql")]
    job: PathBuf,
}

pub(super) fn run(options: &Options) -> anyhow::Result<()> {
    let Loaded { file, script, built, .. } =
        load(&options.job, DEFAULT_NAME, Mode::default(), &leister::Config::new())?;
    leister::cli::print(|out| {
        for (number, output) in script.outputs.iter().enumerate() {
            let title = match output.target {
                Target::View => format!("MATERIALIZED VIEW {}", output.name),
                Target::Select => "SELECT".to_owned(),
                Target::Table(_) => format!("INSERT INTO {}", output.name),
            };
            let gap = if number > 0 { "\n" } else { "" };
            writeln!(out, "{gap}{title} ({file}:{})\n  plan:", output.span.start.line)?;
            write_plan(&output.query.plan, 2, out)?;
            let mut states =
                built.builder.states.iter().filter(|state| state.owner == output.name).peekable();
            writeln!(out, "  states:{}", if states.peek().is_none() { " none" } else { "" })?;
            for state in states {
                writeln!(out, "    {} holds {}", state.name, state.holds)?;
            }
            if let (Target::View, Some(view)) = (&output.target, built.views.get(&output.name)) {
                let key = view.key.iter().map(|&at| script.spellings.of(view.schema.field(at).name()));
                let key = Vec::from_iter(key).join(", ");
                writeln!(
                    out,
                    "  found without a scan by: {}",
                    if key.is_empty() { "nothing" } else { &key }
                )?;
            }
        }
        for state in built.builder.states.iter().filter(|state| state.role == "table") {
            writeln!(out, "\nTABLE {}\n  states:\n    {} holds {}", state.owner, state.name, state.holds)?;
        }
        Ok(())
    })
}

fn write_plan(plan: &Plan, depth: usize, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}{}", "  ".repeat(depth), plan.label())?;
    match plan.op {
        // It has a section of its own.
        Op::View(_) => Ok(()),
        _ => plan.inputs.iter().try_for_each(|input| write_plan(input, depth + 1, out)),
    }
}
