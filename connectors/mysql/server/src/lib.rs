//! A throw-away MariaDB server for tests and benchmarks.
#![cfg(unix)]

use std::process::Command;

use harness::server::{Server, output};

const SMALL: &str = "--innodb-log-file-size=16M --innodb-flush-log-at-trx-commit=2";

pub struct MariaDb {
    pub server: Server,
    options: &'static str,
}

impl MariaDb {
    /// It has the database `shop`, and its `root` needs no password.
    pub fn start() -> Self {
        Self::with(Server::new(), "")
    }

    pub fn with_tls() -> Self {
        let server = Server::new();
        server.make_certificates();
        Self::with(server, "--ssl-cert=../server.pem --ssl-key=../server.key")
    }

    fn with(server: Server, options: &'static str) -> Self {
        let mut install = server.command("mariadb-install-db");
        install
            .env("PATH", "/usr/local/bin:/usr/bin:/bin:/usr/sbin")
            .arg("--no-defaults")
            .args(folders(&server));
        output(
            install
                .args(["--auth-root-authentication-method=normal", "--skip-test-db"])
                .args(SMALL.split(' ')),
        );
        let mut mariadb = Self { server, options };
        mariadb.resume();
        output(mariadb.client("mariadb").args(["-e", "CREATE DATABASE shop CHARACTER SET utf8mb4"]));
        mariadb
    }

    pub fn resume(&mut self) {
        let mut args = vec!["--no-defaults".to_owned(), format!("--port={}", self.server.port)];
        args.extend(folders(&self.server));
        let rest = format!("--bind-address=127.0.0.1 --socket=socket {SMALL} {}", self.options);
        args.extend(rest.split_whitespace().map(str::to_owned));
        self.server.launch("mariadbd", &args, "ready for connections");
    }

    pub fn url(&self) -> String {
        format!("mysql://root@127.0.0.1:{}/shop", self.server.port)
    }

    /// One of the server's own programs, with the arguments to connect.
    pub fn client(&self, name: &str) -> Command {
        let mut client = self.server.command(name);
        client.args(["--no-defaults", "-uroot", "-h127.0.0.1", "--default-character-set=utf8mb4"]);
        client.arg(format!("-P{}", self.server.port));
        client
    }

    /// What the shell prints: a line for each row, with tabs between columns.
    pub fn sql(&self, sql: &str) -> String {
        output(self.client("mariadb").args(["-NB", "shop", "-e", sql]))
    }
}

/// Servers that start together would remove each other's temporary files.
fn folders(server: &Server) -> [String; 2] {
    [
        format!("--datadir={}", server.path("data").display()),
        format!("--tmpdir={}", server.path("").display()),
    ]
}
