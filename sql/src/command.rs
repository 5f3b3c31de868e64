//! The command.

use clap::Parser;
use leister::Topology;
use leister::cli::{Flags, Program};
use leister::state::RowRange;

use crate::logical::Planner;
use crate::script::Script;
use crate::stream::Placement;
use crate::table::Mode;

#[derive(Parser)]
struct Options {
    job: String,
    #[command(flatten)]
    flags: Flags,
}

/// Runs it.
pub fn main() -> anyhow::Result<std::process::ExitCode> {
    let options = Options::parse();
    let text = std::fs::read_to_string(&options.job)?;
    let topology = Topology::new("sql");
    let built = crate::syntax::limits::with_large_stack(|| {
        let mut script = Script::new(Planner::default())?;
        script.add(&text)?;
        crate::build::build(&script, &options.job, &topology, Mode::default(), &|_| Placement::default())
    })?
    .map_err(|mistake| mistake.show(&options.job, &text))?;
    built.states.iter().for_each(|state| eprintln!("{}: {}", state.name, state.node.label()));
    Program::new(&options.flags, topology).run_and_print(|client, out| {
        for (name, view) in &built.views {
            let stored = client.scan_rows(&view.state, RowRange::all()).wait()?.value;
            let mut rows = Vec::from_iter(
                view.rows(stored.into_iter().flat_map(|it| it.1)).iter().map(|row| row.cells().to_string()),
            );
            rows.sort();
            writeln!(out, "{name}: {}", rows.join(" "))?;
        }
        Ok(())
    })
}
