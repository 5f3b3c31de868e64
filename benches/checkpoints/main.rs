//! What checkpoints cost. It prints the tables of `docs/checkpoints.md`.
//!
//! Arguments choose among `speed`, `restore`, `growth` and `model`. With `small`, it only shows that they run.

mod model;
mod state;
#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;
mod wordcount;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Section = fn(usize) -> anyhow::Result<()>;

fn main() -> anyhow::Result<()> {
    let mut chosen: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let shrink = if chosen.extract_if(.., |arg| arg == "small").count() > 0 { 200 } else { 1 };
    let sections: [(&str, Section); 4] = [
        ("speed", wordcount::speed),
        ("restore", state::restore),
        ("growth", state::growth),
        ("model", model::model),
    ];
    for (_, section) in
        sections.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|it| it == name))
    {
        section(shrink)?;
        println!();
    }
    Ok(())
}
