//! The reach of a URL: how many distinct users follow someone who posted it. It is a query, with no stream behind it.

use std::collections::HashMap;

use leister::prelude::*;

fn main() -> anyhow::Result<()> {
    let posts = [("example.org/tea", vec![1, 2, 3]), ("example.org/cola", vec![3])];
    let follows = [(1, vec![2, 4, 5]), (2, vec![1, 4, 6]), (3, vec![5, 7])];

    let topology = Topology::new("reach");
    let posters =
        topology.new_static_state("posters", HashMap::from(posts.map(|(url, by)| (url.to_owned(), by))));
    let followers = topology.new_static_state("followers", HashMap::<u64, Vec<u64>>::from(follows));

    topology
        .new_drpc_stream("reach")
        .state_query(&posters, MapGet)
        .flat_map(|(_, posters)| posters.unwrap_or_default())
        .shuffle()
        .state_query(&followers, MapGet)
        .flat_map(|(_, followers)| followers.unwrap_or_default())
        .distinct()
        .aggregate(Count)
        .reply();

    let running = topology.start(Config::new())?;
    for url in ["example.org/tea", "example.org/cola", "example.org/unposted"] {
        println!("{url}\t{}", running.execute("reach", url)?.value);
    }
    Ok(running.shutdown()?)
}
