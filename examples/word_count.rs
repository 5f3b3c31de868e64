//! Counts the words in `books/`, follows the folder, and answers queries until it is stopped.

use leister::prelude::*;

fn main() -> anyhow::Result<()> {
    let topology = Topology::new("wordcount");

    let counts = topology
        .new_stream("lines", FileSpout::lines("books/").follow())
        .each(|line, out| out.emit_all(line.split_whitespace().map(Text::from)))
        .group_by(|word| word.clone())
        .persistent_aggregate("counts", Opaque::embedded(), Count);

    topology
        .new_drpc_stream("words")
        .each(|args, out| out.emit_all(args.split_whitespace().map(Text::from)))
        .state_query(&counts, MapGet) // (word, Option<u64>)
        .filter_map(|(_, count)| count)
        .aggregate(Sum)
        .reply();

    let running = topology.start(Config::new().data_dir("data").http("127.0.0.1:3774"))?;
    println!("{}", running.execute("words", "cat dog")?.value);
    Ok(running.wait()?)
}
