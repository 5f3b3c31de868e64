//! A throw-away OpenSearch server for tests and benchmarks.
#![cfg(unix)]

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use harness::server::{Server, output};
use harness::{PATIENCE, eventually};
use serde_json::{Value, json};

/// The largest request that the [`OpenSearch::shared`] server takes.
pub const MAX_REQUEST: usize = 1 << 20;

/// A static is never dropped, so the server ends when its input does: with the test's process, however that ends.
/// A line on the input stands for a crash, which keeps the folder.
const WATCH: &str = r#""$0" & read -r _; ended=$?; kill -9 $!; wait; [ $ended = 0 ] || rm -rf "$PWD""#;

const LOGGING: &str = "appender.out.type = Console\nappender.out.name = out\n\
                       logger.node.name = org.opensearch.node.Node\nlogger.node.level = info\n\
                       rootLogger.level = warn\nrootLogger.appenderRef.out.ref = out\n";

pub struct OpenSearch {
    /// For its folder and port.
    pub server: Server,
    installed: PathBuf,
    watcher: Option<Child>,
}

impl OpenSearch {
    /// One for all the tests of a process, which must each use indices of their own.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<OpenSearch> = LazyLock::new(OpenSearch::start);
        &SHARED
    }

    /// Small, and as quick to start as it can be.
    pub fn start() -> Self {
        let java = "-Xms384m -Xmx384m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC";
        Self::with(java, &format!("http.max_content_length: {MAX_REQUEST}b"))
    }

    /// With these options for Java, and these lines in `opensearch.yml`.
    pub fn with(java: &str, settings: &str) -> Self {
        let server = Server::new();
        output(server.command("mkdir").args(["config", "tmp"]));
        let folder = server.path("").display().to_string();
        let settings = format!(
            "discovery.type: single-node\nnetwork.host: 127.0.0.1\nhttp.port: {}\ntransport.port: 0\n\
             path.data: {folder}data\npath.logs: {folder}logs\n\
             cluster.routing.allocation.disk.threshold_enabled: false\n{settings}\n",
            server.port
        );
        let java = format!("{java} -javaagent:agent/opensearch-agent.jar").replace(' ', "\n")
            + &format!("\n-Djava.io.tmpdir={folder}tmp\n");
        for (name, text) in
            [("opensearch.yml", &*settings), ("jvm.options", &java), ("log4j2.properties", LOGGING)]
        {
            // Written by the server's user, whatever the umask is.
            output(server.command("sh").args(["-c", r#"printf %s "$1" >"config/$0""#, name, text]));
        }
        let mut started = Self { installed: installed(&server), server, watcher: None };
        started.resume();
        started
    }

    pub fn crash(&mut self) {
        if let Some(mut watcher) = self.watcher.take() {
            let _ = std::io::Write::write_all(watcher.stdin.as_mut().unwrap(), b"\n");
            watcher.wait().unwrap();
        }
    }

    pub fn resume(&mut self) {
        let log = File::create(self.server.path("log")).unwrap();
        let mut command = self.server.command("sh");
        command.args(["-c", WATCH]).arg(self.installed.join("libexec/opensearch/bin/opensearch"));
        command.env("PATH", "/usr/bin:/bin").env("OPENSEARCH_JAVA_HOME", self.installed.join("lib/jvm"));
        command.env("OPENSEARCH_PATH_CONF", self.server.path("config"));
        command.env("OPENSEARCH_TMPDIR", self.server.path("tmp"));
        // In a group of its own, the watcher outlives a Ctrl-C.
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command.stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log);
        self.watcher = Some(command.spawn().unwrap());

        let deadline = Instant::now() + 5 * PATIENCE;
        while !self.log().lines().any(|line| line == "started") {
            let log = self.log();
            let has_failed = log.contains("StartupException") || log.contains("ERROR:");
            assert!(!has_failed && Instant::now() < deadline, "OpenSearch has not started:\n{log}");
            std::thread::sleep(Duration::from_millis(100));
        }
        eventually("every shard has started", || {
            self.try_call("GET", "_cluster/health?wait_for_status=yellow&wait_for_no_initializing_shards", "")
                .0
                == 200
        });
    }

    fn log(&self) -> String {
        fs::read_to_string(self.server.path("log")).unwrap()
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.server.port)
    }

    /// The status and text of the answer.
    pub fn try_call(&self, method: &str, path: &str, body: &str) -> (u16, String) {
        let mut client = harness::http::Client::new(([127, 0, 0, 1], self.server.port).into());
        let head =
            format!("Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
        // The server writes its headers in lower case, and closing marks the end as well.
        client.send(format!("{method} /{path} HTTP/1.1\r\nConnection: close\r\n{head}\r\n\r\n")).send(body);
        let answer = String::from_utf8(client.rest()).unwrap();
        assert!(!answer.is_empty(), "no answer to {method} {path}:\n{}", self.log());
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    /// A call that must succeed. `Value::Null` is no body.
    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: Value) -> Value {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let (status, answer) = self.try_call(method, path, &body);
        assert!(status < 300, "{method} {path}: {answer}");
        serde_json::from_str(&answer).unwrap()
    }

    /// The ids and sources of up to 10,000 documents, in the order of the ids. A missing index has none.
    #[track_caller]
    pub fn documents(&self, index: &str) -> Vec<(String, Value)> {
        self.call("POST", &format!("{index}/_refresh?ignore_unavailable=true"), Value::Null);
        let path = format!("{index}/_search?ignore_unavailable=true");
        let answer = self.call("POST", &path, json!({ "size": 10_000 }));
        let hits = answer["hits"]["hits"].as_array().unwrap().iter();
        let mut documents: Vec<_> =
            hits.map(|hit| (hit["_id"].as_str().unwrap().to_owned(), hit["_source"].clone())).collect();
        documents.sort_by(|a, b| a.0.cmp(&b.0));
        documents
    }
}

/// The server does not run as root. If its user cannot reach the installation, it gets a copy.
fn installed(server: &Server) -> PathBuf {
    let installed = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../target/opensearch");
    let plugins = installed.join("libexec/opensearch/plugins");
    assert!(plugins.exists(), "OpenSearch is not installed; `.ci/test opensearch` installs it");
    let installed = installed.canonicalize().unwrap();
    if server.command("test").arg("-x").arg(&installed).status().unwrap().success() {
        return installed;
    }
    let copy = server.path("installed");
    output(Command::new("cp").arg("-R").arg(installed).arg(&copy));
    output(Command::new("chown").arg("-R").arg("nobody").arg(&copy));
    copy
}

impl Drop for OpenSearch {
    fn drop(&mut self) {
        self.crash();
    }
}
