//! The README's pipeline as written, with the system allocator, over bounded input. The `wordcount` benchmark runs it.

use leister::prelude::*;

fn main() -> anyhow::Result<()> {
    let [_, input, data_dir, top] = &std::env::args().collect::<Vec<_>>()[..] else {
        anyhow::bail!("usage: readme_pipeline INPUT DATA_DIR TOP");
    };
    let topology = Topology::new("wordcount");
    let counts = topology
        .new_stream("lines", FileSpout::lines(input))
        .each(|line, out| out.emit_all(line.split_whitespace().map(Text::from)))
        .group_by(|word| word.clone())
        .persistent_aggregate("counts", Opaque::embedded(), Count);
    let top = top.parse()?;
    let top = topology.new_function("top", |once: Stream<()>| {
        once.state_query(&counts, MapScan).first_n(top, |a, b| (b.2, &a.1).cmp(&(a.2, &b.1)))
    });

    let running = topology.start(Config::new().data_dir(data_dir).workers(2))?;
    running.client().drained().wait()?;
    let rows = running.client().call(&top, ()).wait()?.value;
    print!("{}", rows.into_iter().map(|((), word, count)| format!("{word}\t{count}\n")).collect::<String>());
    Ok(running.shutdown()?)
}
