//! A throw-away RabbitMQ server on loopback, and two clients that share no code with the connector.

mod amqp;
mod bare;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::iter::repeat_with;
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

pub use amqp::Queue;
pub use bare::Bare;
use harness::server::{Server, output};
use harness::{eventually, free_port};
pub use lapin::BasicProperties;
pub use lapin::types::{AMQPValue, FieldTable};

/// It runs in a process group of its own, which it kills once its input ends, so that no server outlives its test.
const SUPERVISOR: &str = r#"
    epmd &
    until epmd -names >/dev/null 2>&1; do sleep 0.1; done
    { rabbitmq-server; echo "the server has exited"; } </dev/null &
    read -r _ || rm -rf "$HOME"
    kill -9 0"#;

const DEFINITIONS: &str = r#"{
    "vhosts": [{"name": "/"}, {"name": "a/b"}],
    "users": [
        {"name": "guest", "password": "guest", "tags": []},
        {"name": "reader", "password": "p@ss/word", "tags": []}
    ],
    "permissions": [
        {"user": "guest", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"},
        {"user": "reader", "vhost": "a/b", "configure": "^$", "write": "^$", "read": "^open$"}
    ],
    "queues": [
        {"name": "open", "vhost": "a/b", "durable": true, "auto_delete": false, "arguments": {"x-queue-type": "stream"}},
        {"name": "closed", "vhost": "a/b", "durable": true, "auto_delete": false, "arguments": {"x-queue-type": "stream"}}
    ]
}"#;

/// `guest` may do anything in `/`. In `a/b`, `reader` may read the stream `open`, and not `closed`.
pub struct Rabbit {
    /// For its folder, its certificates and the port of streams.
    pub server: Server,
    pub amqp_port: u16,
    /// These want `server.pem` as the client's certificate too.
    pub stream_tls_port: u16,
    pub amqp_tls_port: u16,
    epmd_port: u16,
    distribution_port: u16,
    supervisor: Option<Child>,
}

fn installed() -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../target/rabbitmq");
    folder.canonicalize().expect("RabbitMQ is not installed; `.ci/test rabbitmq` installs it")
}

impl Rabbit {
    pub fn start() -> Self {
        let server = Server::new();
        server.make_certificates();
        let mut taken = HashSet::from([server.port]);
        let [amqp_port, stream_tls_port, amqp_tls_port, epmd_port, distribution_port] =
            [(); 5].map(|()| repeat_with(free_port).find(|port| taken.insert(*port)).unwrap());
        let (stream_port, folder) = (server.port, server.path(""));
        let folder = folder.display();
        let config = format!(
            "listeners.tcp.1 = 127.0.0.1:{amqp_port}
             listeners.ssl.1 = 127.0.0.1:{amqp_tls_port}
             stream.listeners.tcp.1 = 127.0.0.1:{stream_port}
             stream.listeners.ssl.1 = 127.0.0.1:{stream_tls_port}
             stream.advertised_host = 127.0.0.1
             stream.advertised_tls_host = 127.0.0.1
             distribution.listener.interface = 127.0.0.1
             ssl_options.cacertfile = {folder}/ca.pem
             ssl_options.certfile = {folder}/server.pem
             ssl_options.keyfile = {folder}/server.key
             ssl_options.verify = verify_peer
             ssl_options.fail_if_no_peer_cert = true
             definitions.import_backend = local_filesystem
             definitions.local.path = {folder}/definitions.json
             definitions.skip_if_unchanged = true
             log.console = true
             log.file = false\n"
        );
        fs::write(server.path("rabbitmq.conf"), config).unwrap();
        fs::write(server.path("definitions.json"), DEFINITIONS).unwrap();
        fs::write(server.path("plugins"), "[rabbitmq_stream].").unwrap();
        let mut rabbit = Self {
            server,
            amqp_port,
            stream_tls_port,
            amqp_tls_port,
            epmd_port,
            distribution_port,
            supervisor: None,
        };
        rabbit.resume();
        rabbit
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let (installed, path) = (installed(), |name| self.server.path(name));
        let mut command = Command::new(program.as_ref());
        command.current_dir(path("")).env_clear().env("HOME", path("")).env("LC_ALL", "C.UTF-8");
        command.env("PATH", format!("{0}/lib/rabbitmq/sbin:{0}/bin:/usr/bin:/bin", installed.display()));
        command.env("ERL_EPMD_ADDRESS", "127.0.0.1").env("ERL_EPMD_PORT", self.epmd_port.to_string());
        command.env("RABBITMQ_NODENAME", "test@localhost");
        command.env("RABBITMQ_DIST_PORT", self.distribution_port.to_string());
        // Idle schedulers would spin, and take the cores from the tests.
        command.env("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "+sbwt none +sbwtdcpu none +sbwtdio none");
        command.env("RABBITMQ_CTL_ERL_ARGS", "-kernel inet_dist_use_interface {127,0,0,1}");
        command
            .env("RABBITMQ_CONFIG_FILE", path("rabbitmq.conf"))
            .env("RABBITMQ_ENABLED_PLUGINS_FILE", path("plugins"));
        command.env("RABBITMQ_MNESIA_BASE", path("data")).env("RABBITMQ_LOG_BASE", path("logs"));
        command
    }

    pub fn resume(&mut self) {
        let path = self.server.path("log");
        let log = File::create(&path).unwrap();
        let mut command = self.command("/bin/sh");
        command.args(["-c", SUPERVISOR]).process_group(0).stdin(Stdio::piped());
        self.supervisor = Some(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        // A start is slow enough to get a wait for each half.
        for milestone in ["Starting RabbitMQ", "Server startup complete"] {
            eventually(milestone, || {
                std::thread::sleep(std::time::Duration::from_millis(50));
                let log = fs::read_to_string(&path).unwrap();
                assert!(!log.contains("the server has exited"), "{log}");
                log.contains(milestone)
            });
        }
    }

    /// Kills it, and keeps its files.
    pub fn crash(&mut self) {
        let Some(mut supervisor) = self.supervisor.take() else { return };
        let _ = supervisor.stdin.take().unwrap().write_all(b"\n");
        supervisor.wait().unwrap();
        let is_closed = |port| TcpStream::connect(("127.0.0.1", port)).is_err();
        eventually("the server has gone", || is_closed(self.server.port) && is_closed(self.epmd_port));
    }

    /// Runs `rabbitmqctl`.
    pub fn control(&self, args: &[&str]) -> String {
        output(self.command(installed().join("lib/rabbitmq/sbin/rabbitmqctl")).args(args))
    }

    pub fn stream_url(&self) -> String {
        format!("rabbitmq-stream://127.0.0.1:{}", self.server.port)
    }

    pub fn amqp_url(&self) -> String {
        format!("amqp://127.0.0.1:{}", self.amqp_port)
    }

    pub fn stream(&self, name: &str) -> Queue {
        self.declare(name, "stream", &[])
    }

    /// `kind` is `classic`, `quorum` or `stream`.
    pub fn declare(&self, name: &str, kind: &str, arguments: &[(&str, i64)]) -> Queue {
        Queue::declare(self.amqp_url(), name, kind, arguments)
    }

    pub fn bare(&self, stream: &str) -> Bare {
        Bare::connect(self.server.port, stream)
    }

    /// A stream's segment files, oldest first.
    pub fn segments(&self, stream: &str) -> Vec<PathBuf> {
        let list = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let is_its = |folder: &PathBuf| {
            folder.file_name().unwrap().to_string_lossy().starts_with(&format!("__{stream}_"))
        };
        let files = list(self.server.path("data/test@localhost/stream")).filter(is_its).flat_map(list);
        let mut segments: Vec<_> =
            files.filter(|file| file.extension().is_some_and(|it| it == "segment")).collect();
        segments.sort();
        segments
    }
}

impl Drop for Rabbit {
    fn drop(&mut self) {
        self.crash();
    }
}
