//! The command, and reading a running job.

mod limits;
mod postgres;
mod printing;
mod reading;

use std::net::SocketAddr;
use std::process::{Command, Stdio};

use harness::http::{Client, Reply};
use harness::programs::{Folder, Run, Started, eventually};

const ORDERS: &str = "CREATE TABLE orders (id BIGINT, Item VARCHAR, shop INT, cents BIGINT)
WITH ('connector' = 'filesystem', 'path' = 'orders', 'format' = 'json');
";
const VIEWS: &str = "
CREATE MATERIALIZED VIEW totals AS SELECT item, COUNT(*) AS n, SUM(cents) AS Total FROM orders GROUP BY item;
CREATE MATERIALIZED VIEW by_shop AS SELECT shop, item, COUNT(*) AS n FROM orders GROUP BY shop, item;
CREATE MATERIALIZED VIEW every AS SELECT id, cents, repeat('x', 400) AS note FROM orders;
CREATE VIEW dear AS SELECT item AS name, total FROM totals WHERE total > 0;
CREATE VIEW cheap AS SELECT * FROM orders WHERE cents < 5;
";

/// A program in the folder, with none of the environment's settings.
fn command(folder: &Folder, program: &str, args: &str) -> Command {
    let mut command = Command::new(program);
    command.args(args.split_whitespace()).current_dir(folder.path(""));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("LC_ALL", "C.UTF-8");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn leister_sql(folder: &Folder, args: &str) -> Command {
    command(folder, env!("CARGO_BIN_EXE_leister-sql"), args)
}

/// Three items, in turn, and five shops.
fn orders(ids: std::ops::Range<usize>) -> String {
    let order = |id: usize| {
        format!(
            "{{\"id\":{id},\"Item\":\"{}\",\"shop\":{},\"cents\":{id}}}\n",
            ["a", "b", "c"][id % 3],
            id % 5
        )
    };
    ids.map(order).collect()
}

/// A job that serves [`VIEWS`].
struct Shop {
    job: Started,
    folder: Folder,
    http: SocketAddr,
    pg: SocketAddr,
}

impl Shop {
    fn start(count: usize, flags: &str) -> Self {
        let folder = Folder::new();
        folder.append("job.sql", format!("{ORDERS}{VIEWS}"));
        folder.append("orders/1.jsonl", orders(0..count));
        let args = format!("run job.sql --serve --workers 2 --http 127.0.0.1:0 --pg 127.0.0.1:0 {flags}");
        let mut job = leister_sql(&folder, &args).start();
        let [http, pg] = [(); 2].map(|()| job.url().split_once("://").unwrap().1.parse().unwrap());
        Self { job, folder, http, pg }
    }

    /// It has counted its orders.
    fn with(count: usize, flags: &str) -> Self {
        let shop = Self::start(count, flags);
        eventually(&format!("[[{count}]]"), || shop.ask("SELECT SUM(n) FROM totals").body);
        shop
    }

    fn ask(&self, query: &str) -> Reply {
        Client::new(self.http).post("/drpc/sql", query)
    }

    #[track_caller]
    fn answers(&self, query: &str, rows: &str) {
        assert_eq!(self.ask(query).body, rows, "{query}");
    }

    #[track_caller]
    fn refuses(&self, query: &str, cause: &str) {
        let Reply { status, body, .. } = self.ask(query);
        assert!(status >= 400 && body.contains(cause), "{query:.200}: {status} {body:.400}");
    }

    fn psql(&self, statements: &[&str]) -> Command {
        let mut psql =
            command(&self.folder, "psql", &format!("-XAtw postgres://leister@{}/leister", self.pg));
        psql.args(statements.iter().flat_map(|statement| ["-c", statement]));
        psql
    }
}
