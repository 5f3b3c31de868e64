//! Throw-away servers on loopback, each in a folder of its own.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::{eventually, free_port};

fn program(name: &str) -> PathBuf {
    let debian =
        fs::read_dir("/usr/lib/postgresql").into_iter().flatten().map(|it| it.unwrap().path().join("bin"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = debian.max().into_iter().chain(std::env::split_paths(&path)).chain(["/usr/sbin".into()]);
    let found = folders.map(|folder| folder.join(name)).find(|path| path.exists());
    found.unwrap_or_else(|| panic!("`{name}` is not installed; run .ci/install-databases"))
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// A folder, a port, and the process that uses them.
pub struct Server {
    pub port: u16,
    folder: TempDir,
    /// PostgreSQL and PgBouncer refuse to run as root.
    user: Option<(u32, u32)>,
    child: Option<Child>,
}

impl Server {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let id = |flag| output(Command::new("id").args([flag, "nobody"])).parse().unwrap();
        let user = (folder.path().metadata().unwrap().uid() == 0).then(|| (id("-u"), id("-g")));
        chown(&folder, user.map(|ids| ids.0), user.map(|ids| ids.1)).unwrap();
        Self { port: free_port(), folder, user, child: None }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(program(name));
        command.current_dir(&self.folder).env_clear().env("LC_ALL", "C").stdin(Stdio::null());
        if let Some((user, group)) = self.user {
            command.uid(user).gid(group);
        }
        command
    }

    fn launch(&mut self, name: &str, args: &[impl AsRef<OsStr>], ready: &str) {
        let path = self.path("log");
        let log = File::create(&path).unwrap();
        let child =
            self.command(name).args(args).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let child = self.child.insert(child);
        eventually("the server is ready", || {
            let log = fs::read_to_string(&path).unwrap();
            assert!(child.try_wait().unwrap().is_none(), "{name} stopped:\n{log}");
            log.contains(ready)
        });
    }

    fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    /// Runs `openssl` in the server's folder.
    pub fn openssl(&self, args: &str) {
        output(self.command("openssl").args(args.split_whitespace()));
    }

    /// Makes `server.pem` and `server.key` for 127.0.0.1, signed by `ca.pem` and not by `other.pem`.
    fn make_certificates(&self) {
        let leaf =
            "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        for (name, extra) in [("ca", ""), ("other", ""), ("server", leaf)] {
            self.openssl(&format!(
                "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN={name} \
                 -keyout {name}.key -out {name}.pem {extra}"
            ));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Redis {
    pub server: Server,
    args: Vec<String>,
}

impl Redis {
    pub fn start() -> Self {
        Self::with(Server::new(), "--appendonly yes --appendfsync always")
    }

    pub fn with_options(options: &str) -> Self {
        Self::with(Server::new(), options)
    }

    pub fn with_tls() -> Self {
        let server = Server::new();
        server.make_certificates();
        let files = "--tls-cert-file server.pem --tls-key-file server.key --tls-auth-clients no";
        let options = format!("--port 0 --tls-port {} {files}", server.port);
        Self::with(server, &options)
    }

    fn with(server: Server, options: &str) -> Self {
        let args = format!("--bind 127.0.0.1 --port {} {options}", server.port);
        let args = args.split_whitespace().chain(["--save", ""]).map(String::from).collect();
        let mut redis = Self { server, args };
        redis.resume();
        redis
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.server.port)
    }

    pub fn crash(&mut self) {
        self.server.kill();
    }

    pub fn resume(&mut self) {
        self.server.launch("redis-server", &self.args, "Ready to accept connections");
    }

    /// What `redis-cli` prints.
    pub fn cli(&self, args: &[&str]) -> String {
        output(
            self.server.command("redis-cli").args(["-p", &self.server.port.to_string(), "--raw"]).args(args),
        )
    }
}

pub struct Postgres {
    pub server: Server,
    options: String,
}

impl Postgres {
    pub fn start() -> Self {
        Self::with_options("-c fsync=off")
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
        if let Some(mut child) = self.server.child.take() {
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
        let mut psql = self.server.command("psql");
        output(psql.env("PGCLIENTENCODING", "UTF8").args(["-XAtq", "-d", &self.url(), "-c", sql]))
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
