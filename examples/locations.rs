//! A state of your own, from user id to location, with a bulk updater and a bulk query.

use std::collections::HashMap;

use leister::Guarantee;
use leister::prelude::*;
use leister::state::{State, StateCommit, StateRecover};

/// One worker's share. A real one would hold a connection to a database.
#[derive(Default)]
struct Locations {
    by_user: HashMap<u64, String>,
    /// The last batch, and what it replaced.
    txid: u64,
    undo: Vec<(u64, Option<String>)>,
}

impl Locations {
    fn set_bulk(&mut self, moves: Vec<(u64, String)>) {
        self.undo.extend(moves.into_iter().map(|(user, place)| (user, self.by_user.insert(user, place))));
    }

    fn get_bulk(&self, users: &[u64]) -> Vec<Option<String>> {
        users.iter().map(|user| self.by_user.get(user).cloned()).collect()
    }
}

impl State for Locations {
    fn guarantee(&self) -> Guarantee {
        Guarantee::Opaque
    }

    fn is_durable(&self) -> bool {
        false
    }

    fn recover(&mut self, context: &StateRecover) -> anyhow::Result<()> {
        let failed = self.txid > context.committed;
        for (user, before) in self.undo.drain(..).rev().filter(|_| failed) {
            match before {
                Some(place) => self.by_user.insert(user, place),
                None => self.by_user.remove(&user),
            };
        }
        Ok(())
    }

    fn begin_commit(&mut self, context: &StateCommit) -> anyhow::Result<()> {
        self.txid = context.txid;
        self.undo.clear();
        Ok(())
    }
}

fn main() -> anyhow::Result<()> {
    let moves =
        [(1, "Oslo"), (2, "Lima"), (3, "Accra"), (1, "Hanoi")].map(|(user, place)| (user, place.to_owned()));
    let topology = Topology::new("locations");

    let (locations, _) = topology
        .new_stream("moves", FixedBatchSpout::new(2, moves))
        .partition_by(|&(user, _)| user)
        .partition_persist::<Locations, ()>(
            "locations",
            |_| Ok(Locations::default()),
            |state, moves, _| {
                state.set_bulk(moves);
                Ok(())
            },
        );

    topology.new_function("locate", |users: Stream<Vec<u64>>| {
        users
            .flat_map(|users| users)
            .partition_by(|&user| user)
            .bulk_query(&locations, |state, users| Ok(state.get_bulk(users)))
            .sorted_by(Ord::cmp)
    });

    let running = topology.start(Config::new())?;
    running.client().drained().wait()?;
    println!("{}", running.execute("locate", "[1, 2, 4]")?.value);
    Ok(running.shutdown()?)
}
