//! `leister-sql run`

use std::path::PathBuf;
use std::process::ExitCode;

use leister::cli::{Flags, Program, note};

use super::load::{DEFAULT_NAME, Loaded, load};
use super::print::Format;
use super::serve::{self, Serving};
use crate::table::Mode;

#[derive(clap::Args)]
pub(super) struct Options {
    /// The file of SQL
    #[arg(value_name = "JOB.sql")]
    job: PathBuf,
    /// How each SELECT is printed [default: table on a terminal, else csv]
    #[arg(long)]
    format: Option<Format>,
    /// Tells this job from others that use the same Redis, database or Kafka
    #[arg(long, value_name = "NAME", default_value = DEFAULT_NAME)]
    topology: String,
    /// The end of the input closes no window, as more will come
    #[arg(long)]
    resumable: bool,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    serving: serve::Options,
}

pub(super) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let flags = &options.flags;
    let mode = Mode { follow: flags.serve, resumable: options.resumable };
    let Loaded { file, script, reader, topology, .. } =
        load(&options.job, &options.topology, mode, &flags.config()?)?;
    anyhow::ensure!(
        !script.outputs.is_empty() || !script.selects.is_empty(),
        "{file} has nothing to run; add a SELECT, a MATERIALIZED VIEW or an INSERT INTO"
    );
    let (serving, port) = Serving::new(&options.serving, flags, &reader)?.unzip();
    let (format, mut client) = (options.format.unwrap_or_default(), None);
    let mut program = Program::new(flags, topology).on_start(|running| {
        client = Some(running.client());
        if let Some((serving, port)) = serving.as_ref().zip(port) {
            serving.start(port, running.client())?;
        }
        Ok(())
    });
    if flags.serve {
        program = program.configure(|config| options.serving.configure(config));
    }
    if let Some(serving) = &serving {
        program = program.configure_server(|server| serving.add_functions(server));
    }
    let code = program.run_and_print(|client, out| {
        for (number, select) in script.selects.iter().enumerate() {
            let results = reader.at_the_end(client, select);
            let results = results
                .map_err(|mistake| anyhow::anyhow!("{file}: SELECT number {}: {mistake}", number + 1))?;
            if number > 0 && format != Format::Json {
                writeln!(out)?;
            }
            format.print(&results.headings(), results.texts(), out)?;
        }
        Ok(())
    })?;
    match client.map_or(0, |client| client.metrics().late) {
        0 => {}
        late => note(format_args!(
            "{late} late {} left out; allow more time in the WATERMARK, or see them in dead_letters",
            if late == 1 { "row was" } else { "rows were" }
        )),
    }
    Ok(code)
}
