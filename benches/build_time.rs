//! The CPU time of building a user's program once the library is built, over that of the README's program.
//!
//! `cargo bench --bench build_time`. It builds the library first, in release and in debug.

use std::process::Command;
use std::time::SystemTime;

use harness::measure::run;

/// The first is the README's.
const EXAMPLES: [&str; 4] = ["word_count", "movie_ratings", "ride_matching", "shop"];

/// CPU seconds.
fn build(example: &str, profile: &str) -> anyhow::Result<f64> {
    // A new flag makes cargo compile the example again, and nothing else.
    let unique = format!("--cfg=built_at_{}", SystemTime::UNIX_EPOCH.elapsed()?.as_nanos());
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).env("CARGO_INCREMENTAL", "0");
    cargo.args([
        "rustc",
        "--locked",
        "--all-features",
        "--profile",
        profile,
        "--example",
        example,
        "--",
        &unique,
    ]);
    Ok(run(&mut cargo)?.cpu_seconds)
}

fn main() -> anyhow::Result<()> {
    for profile in ["release", "dev"] {
        build(EXAMPLES[0], profile)?;
        let mut first = None;
        for example in EXAMPLES {
            let seconds = build(example, profile)?;
            println!(
                "{profile:8} {example:14} {seconds:6.1} CPU s  x{:.1}",
                seconds / *first.get_or_insert(seconds)
            );
        }
    }
    Ok(())
}
