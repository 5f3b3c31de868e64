//! A throw-away MongoDB server for tests and benchmarks.
#![cfg(unix)]

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};

use harness::eventually;
use harness::server::Server;
use leister_core::bridge::Bridge;
pub use mongodb::bson::{Document, RawArrayBuf, RawDocumentBuf, doc, rawdoc};

static BRIDGE: Bridge = Bridge::new("test");

pub struct Mongo {
    /// For its folder and port.
    pub server: Server,
    options: String,
    /// What a URL needs to get in.
    access: String,
    running: Option<(Child, mongodb::Client)>,
}

impl Mongo {
    /// A replica set of one, with the smallest cache that there is.
    pub fn start() -> Self {
        Self::with_options("--replSet rs --wiredTigerCacheSizeGB 0.25")
    }

    pub fn with_options(options: &str) -> Self {
        Self::with(Server::new(), options, String::new())
    }

    /// It takes only TLS, with `server.pem` as the client's certificate too. It wants a login.
    pub fn secured() -> Self {
        let server = Server::new();
        server.make_certificates();
        let both = ["server.pem", "server.key"].map(|name| fs::read(server.path(name)).unwrap());
        fs::write(server.path("both.pem"), both.concat()).unwrap();
        fs::write(server.path("members"), "onlyforthistest").unwrap();
        fs::set_permissions(server.path("members"), std::os::unix::fs::PermissionsExt::from_mode(0o600))
            .unwrap();
        let options = "--replSet rs --wiredTigerCacheSizeGB 0.25 --keyFile members --tlsMode requireTLS \
                       --tlsCertificateKeyFile both.pem --tlsCAFile ca.pem";
        let access = format!(
            "&tlsCAFile={}&tlsCertificateKeyFile={}",
            server.path("ca.pem").display(),
            server.path("both.pem").display()
        );
        let mut mongo = Self::with(server, options, access);
        mongo.admin(doc! { "createUser": "root", "pwd": "root", "roles": ["root"] });
        let url = mongo.url().replace("://", "://root:root@") + "&authSource=admin";
        mongo.running.as_mut().unwrap().1 = connect(url);
        mongo
    }

    fn with(server: Server, options: &str, access: String) -> Self {
        fs::create_dir(server.path("data")).unwrap();
        let mut mongo = Self { server, options: options.to_owned(), access, running: None };
        mongo.launch();
        if options.contains("--replSet") {
            let member = doc! { "_id": 0, "host": format!("127.0.0.1:{}", mongo.server.port) };
            mongo.admin(doc! { "replSetInitiate": { "_id": "rs", "members": [member] } });
        }
        mongo.wait_until_primary();
        mongo
    }

    fn launch(&mut self) {
        let installed = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../target/mongodb/bin/mongod");
        let log = self.server.path("log");
        let mut child = Command::new(if installed.exists() { &installed } else { Path::new("mongod") })
            .current_dir(self.server.path(""))
            .args(["--dbpath", "data", "--bind_ip", "127.0.0.1", "--nounixsocket", "--port"])
            .arg(self.server.port.to_string())
            .args(self.options.split_whitespace())
            .stdout(File::create(&log).unwrap())
            .spawn()
            .expect("`mongod` is not installed; `.ci/test mongodb` installs it");
        eventually("the server listens", || {
            let log = fs::read_to_string(&log).unwrap();
            assert!(child.try_wait().unwrap().is_none(), "mongod stopped:\n{log}");
            log.contains("Waiting for connections")
        });
        let url = format!("{}&appName=shell", self.url());
        self.running = Some((child, connect(url)));
    }

    fn wait_until_primary(&self) {
        eventually("the server takes writes", || {
            std::thread::sleep(std::time::Duration::from_millis(20));
            self.admin(doc! { "hello": 1 }).get_bool("isWritablePrimary").unwrap()
        });
    }

    pub fn url(&self) -> String {
        url(self.server.port) + &self.access
    }

    pub fn crash(&mut self) {
        if let Some((mut child, _)) = self.running.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    pub fn resume(&mut self) {
        self.launch();
        self.wait_until_primary();
    }

    #[track_caller]
    pub fn run_raw(&self, database: &str, command: RawDocumentBuf) -> Document {
        let database = self.running.as_ref().unwrap().1.database(database);
        let reply = BRIDGE.block_on(async { database.run_raw_command(command).await }).unwrap().unwrap();
        assert!(!reply.contains_key("writeErrors"), "{reply}");
        reply
    }

    #[track_caller]
    pub fn admin(&self, command: Document) -> Document {
        self.run_raw("admin", (&command).try_into().unwrap())
    }

    /// Runs a command on the database that [`Self::url`] names.
    #[track_caller]
    pub fn run(&self, command: Document) -> Document {
        self.run_raw("test", (&command).try_into().unwrap())
    }

    pub fn find(&self, collection: &str, filter: Document) -> Vec<Document> {
        let reply = self.run(doc! { "find": collection, "filter": filter, "sort": { "_id": 1 } });
        let found = reply.get_document("cursor").unwrap().get_array("firstBatch").unwrap();
        found.iter().map(|found| found.as_document().unwrap().clone()).collect()
    }

    pub fn count(&self, collection: &str, filter: Document) -> i32 {
        self.run(doc! { "count": collection, "query": filter }).get_i32("n").unwrap()
    }
}

fn connect(url: String) -> mongodb::Client {
    BRIDGE.block_on(mongodb::Client::with_uri_str(url)).unwrap().unwrap()
}

/// For whatever listens on this port of loopback.
pub fn url(port: u16) -> String {
    format!("mongodb://127.0.0.1:{port}/test?directConnection=true")
}

impl Drop for Mongo {
    fn drop(&mut self) {
        self.crash();
    }
}
