//! A view of a table that changes equals the server's own answer, through kills of the job and crashes of the server.

use std::time::Duration;

use import_suite::job::{kill_once, signal, victim};
use leister::prelude::*;
use leister::store::PostgresStore;
use leister::{Change, Running};

use super::*;

const VIEW: &str = "SELECT id % 7, sum(units) FROM stock GROUP BY 1 HAVING sum(units) <> 0 ORDER BY 1";

fn start(url: &str, folder: &str, config: Config) -> (Running, MapState<i64, i64>) {
    let topology = Topology::new("job");
    let spout = PostgresCdcSpout::new::<Stock>(PostgresStore::new(url).unwrap(), "stock");
    let own = folder.to_owned();
    let amounts =
        topology.new_stream("stock", spout).into_table("stock", Opaque::embedded()).map(move |change| {
            signal(&own, change.row().id as u64);
            match change {
                Change::Insert(row) => (row.id % 7, row.units),
                Change::Retract(row) => (row.id % 7, -row.units),
            }
        });
    let sums = amounts.group_by_key().persistent_aggregate("sums", Opaque::embedded(), Sum);
    let config = config.data_dir(format!("{folder}/data")).retry_backoff(Duration::from_millis(20));
    (topology.start(config).unwrap(), sums)
}

#[test]
fn a_view_equals_the_servers_answer() {
    if let Some([url, folder]) = victim() {
        return start(&url, &folder, Config::new().workers(3).batch_records(300)).0.wait().unwrap();
    }
    let (mut postgres, folder) = (with_stock(6000), tempfile::tempdir().unwrap());
    let (folder, mut random) = (folder.path().to_str().unwrap(), fastrand::Rng::with_seed(1));
    let change = |postgres: &Postgres, turn: u32| {
        postgres.sql(&format!(
            "UPDATE stock SET units = units + 1 WHERE id % 23 = {turn} % 23 OR id % 250 = 0;
             UPDATE stock SET id = id + 6001 * 250 WHERE id % 97 = {turn} % 97 AND id <= 6000;
             DELETE FROM stock WHERE id % 251 = {turn} AND id % 250 <> 0"
        ))
    };
    for turn in 0..harness::scaled(10) {
        change(&postgres, 2 * turn);
        kill_once(&postgres.url(), folder, &mut random, || drop(change(&postgres, 2 * turn + 1)));
    }

    let (running, sums) = start(&postgres.url(), folder, Config::new().workers(2));
    let agrees = |postgres: &Postgres| {
        let expected = postgres.sql(VIEW);
        eventually("the view equals the server's", || {
            let mut rows = running.client().scan(&sums).wait().map_or(Vec::new(), |answer| answer.value);
            rows.retain(|&(_, sum)| sum != 0);
            rows.sort_unstable();
            rows.iter().map(|(shelf, sum)| format!("{shelf}|{sum}")).eq(expected.lines())
        });
    };
    agrees(&postgres);
    // The slot goes back to its last checkpoint.
    change(&postgres, 1);
    postgres.crash();
    postgres.resume();
    change(&postgres, 2);
    agrees(&postgres);
    postgres.sql("UPDATE stock SET units = 1; TRUNCATE stock; INSERT INTO stock VALUES (250, 5), (2, 6)");
    agrees(&postgres);
    running.shutdown().unwrap();
}
