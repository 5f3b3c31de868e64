//! Builds the programs that are run, and calls DuckDB.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const CACHE: &str = env!("CARGO_TARGET_TMPDIR");

/// Gives the folder of release builds.
pub fn build(what: &[&str]) -> anyhow::Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(ROOT).args(["build", "--release", "--locked"]).args(what);
    ensure!(cargo.status()?.success(), "{cargo:?} failed");
    Ok(Path::new(CACHE).parent().context("no target folder")?.join("release"))
}

pub fn build_shop() -> anyhow::Result<PathBuf> {
    build(&["--all-features", "--example", "shop"])
}

pub fn install_duckdb() -> anyhow::Result<()> {
    harness::measure::run(&mut Command::new(Path::new(ROOT).join("benches/peers/duckdb/install"))).map(drop)
}

pub fn duckdb(task: &str) -> Command {
    let mut python = Command::new(Path::new(ROOT).join("target/peers/duckdb/bin/python"));
    python.arg("-B").arg(Path::new(ROOT).join("benches/peers/duckdb/shop.py")).arg(task);
    python
}
