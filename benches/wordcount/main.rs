//! Word count from process start to exit, beside a plain loop that stores nothing.
//!
//! `cargo bench --bench wordcount -- [zipf] [wide] [scaling] [start]`; with no argument, all four.
//! `cargo bench --bench wordcount -- peers` compares with Flink and Renoir, and redraws `docs/speed.svg`.
//! It needs Maven and JDK 17 or later.

mod chart;
mod contest;
mod peers;
mod sections;

use std::path::Path;

use harness::{corpus, plain_loop};
use leister::store::EmbeddedStore;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> anyhow::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    // A child's peak memory starts from its parent's, so everything large runs in a child.
    match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--plain-loop", folder, top] => {
            let counts = plain_loop::count(Path::new(folder), 2)?;
            print!("{}", plain_loop::table(&counts, top.parse()?));
            // A program that is about to exit need not free its map.
            std::mem::forget(counts);
        }
        ["--corpus", name] => {
            let all = [corpus::ZIPF, corpus::WIDE, corpus::HOT, corpus::ZIPF_TIMES_TEN];
            for corpus in all.iter().filter(|corpus| corpus.name == *name) {
                print!("{}", corpus.folder(env!("CARGO_TARGET_TMPDIR"))?.display());
            }
        }
        ["--compact", folder] => EmbeddedStore::open(folder)?.compact()?,
        [] => ["zipf", "wide", "scaling", "start"].into_iter().try_for_each(sections::run)?,
        chosen => chosen.iter().copied().try_for_each(sections::run)?,
    }
    Ok(())
}
