//! A throw-away PostgreSQL server for tests and benchmarks.
#![cfg(unix)]

use std::fs;
use std::path::Path;
use std::process::Command;

use harness::server::{Server, output};

pub struct Postgres {
    pub server: Server,
    options: String,
}

impl Postgres {
    pub fn start() -> Self {
        Self::with_options("-c fsync=off")
    }

    /// One whose tables can be replicated.
    pub fn logical() -> Self {
        Self::with_options("-c fsync=off -c wal_level=logical -c max_replication_slots=50")
    }

    pub fn with_options(options: &str) -> Self {
        Self::with(Server::new(), options)
    }

    pub fn with_tls() -> Self {
        let server = Server::new();
        server.make_certificates();
        Self::with(server, "-c ssl=on -c ssl_cert_file=../server.pem -c ssl_key_file=../server.key")
    }

    /// The role `postgres` needs no password, and every other one does.
    fn with(server: Server, options: &str) -> Self {
        output(server.command("initdb").args("-D data -U postgres -A trust -E UTF8 --no-sync".split(' ')));
        let rules = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n";
        fs::write(server.path("data/pg_hba.conf"), rules).unwrap();
        let mut postgres = Self { server, options: options.to_owned() };
        postgres.resume();
        postgres
    }

    pub fn url(&self) -> String {
        postgres_url(self.server.port)
    }

    /// Stops the server without a checkpoint, so that it starts from its write-ahead log.
    pub fn crash(&mut self) {
        if let Some(mut child) = self.server.take_child() {
            output(self.server.command("pg_ctl").args(["kill", "QUIT", &child.id().to_string()]));
            child.wait().unwrap();
        }
    }

    pub fn resume(&mut self) {
        let args = format!(
            "-D data -h 127.0.0.1 -p {} -c unix_socket_directories= {}",
            self.server.port, self.options
        );
        let args: Vec<_> = args.split_whitespace().collect();
        self.server.launch("postgres", &args, "ready to accept connections");
    }

    pub fn restart_with(&mut self, options: &str) {
        self.crash();
        self.options = options.to_owned();
        self.resume();
    }

    /// Whether `psql` encrypts when it is given this URL, or `None` if it cannot connect.
    pub fn psql_encrypts(&self, url: &str) -> Option<bool> {
        let sql = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
        let mut psql = self.server.command("psql");
        let output = psql.env("HOME", self.server.path("")).args(["-XAtqw", "-d", url, "-c", sql]).output();
        output.map(|output| output.status.success().then(|| output.stdout == b"t\n")).unwrap()
    }

    /// What `psql` prints: a line for each row, with `|` between columns.
    pub fn sql(&self, sql: &str) -> String {
        output(self.psql().args(["-c", sql]))
    }

    pub fn psql(&self) -> Command {
        let mut psql = self.server.command("psql");
        psql.env("PGCLIENTENCODING", "UTF8").args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-d", &self.url()]);
        psql
    }

    /// The whole database as plain SQL, without the commands that only `psql` knows.
    pub fn dump(&self) -> String {
        let dump =
            output(self.server.command("pg_dump").args(["--inserts", "--no-owner", "-d", &self.url()]));
        dump.lines().filter(|line| !line.starts_with('\\')).flat_map(|line| [line, "\n"]).collect()
    }

    /// A PgBouncer in transaction mode, which wipes the session after every transaction.
    pub fn bouncer(&self) -> Server {
        let mut server = Server::new();
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=postgres\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\nunix_socket_dir =\nauth_type = any\n\
             pool_mode = transaction\nserver_round_robin = 1\nserver_reset_query_always = 1\n",
            self.server.port, server.port
        );
        fs::write(server.path("pgbouncer.ini"), settings).unwrap();
        server.launch("pgbouncer", &[Path::new("pgbouncer.ini")], "process up");
        server
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}

pub fn postgres_url(port: u16) -> String {
    format!("postgres://postgres@127.0.0.1:{port}/postgres")
}
