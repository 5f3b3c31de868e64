//! A throw-away Cassandra server for tests and benchmarks. It is slow to start, so a process has only one.
//!
//! `LEISTER_TEST_CASSANDRA` may name the folder of one that the script `run` keeps up.
#![cfg(unix)]

use std::cell::RefCell;
use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::rc::{Rc, Weak};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use harness::free_port;
use leister_core::bridge::Bridge;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;

static BRIDGE: Bridge = Bridge::new("test");
static SERVER: LazyLock<Cassandra> = LazyLock::new(Cassandra::start);
static KEYSPACES: AtomicU32 = AtomicU32::new(0);

/// A test that kills the server has it to itself.
static USERS: RwLock<()> = RwLock::new(());

type User = RwLockReadGuard<'static, ()>;

thread_local! {
    /// A second lock of the same test would wait behind one that waits to kill the server.
    static USER: RefCell<Weak<User>> = const { RefCell::new(Weak::new()) };
}

struct Cassandra {
    folder: PathBuf,
    port: u16,
    session: Mutex<std::sync::Arc<Session>>,
    /// The script ends when its input does, which is when this process does.
    _script: Option<Child>,
}

impl Cassandra {
    fn start() -> Self {
        let (folder, port, script) = match std::env::var_os("LEISTER_TEST_CASSANDRA").map(PathBuf::from) {
            Some(folder) => {
                let port = fs::read_to_string(folder.join("port")).unwrap().trim().parse().unwrap();
                (folder, port, None)
            }
            None => {
                let port = free_port();
                let folder = std::env::temp_dir().join(format!("cassandra-{}-{port}", std::process::id()));
                let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/run"));
                script.arg(&folder).args([port, free_port()].map(|port| port.to_string()));
                if !cfg!(debug_assertions) {
                    script.env("CASSANDRA_JVM", "-Xmx2g");
                }
                #[allow(clippy::zombie_processes, reason = "it outlives this process")]
                let script = script.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
                (folder, port, Some(script))
            }
        };
        let session = Mutex::new(connect(&folder, port).into());
        Self { folder, port, session, _script: script }
    }
}

fn connect(folder: &std::path::Path, port: u16) -> Session {
    let began = Instant::now();
    let patient = ExecutionProfile::builder().request_timeout(Some(harness::PATIENCE)).build();
    let builder = SessionBuilder::new()
        .known_node(format!("127.0.0.1:{port}"))
        .user("cassandra", "cassandra")
        .fetch_schema_metadata(false)
        .default_execution_profile_handle(patient.into_handle());
    loop {
        let error = match BRIDGE.block_on(builder.build()).unwrap() {
            Ok(session) => return session,
            Err(error) => error,
        };
        let waited = began.elapsed();
        assert!(
            waited < Duration::from_secs(30) || folder.exists(),
            "`.ci/test cassandra` installs the server"
        );
        let log = fs::read_to_string(folder.join("log")).unwrap_or_default();
        assert!(!folder.join("stopped").exists() && waited < 3 * harness::PATIENCE, "{error}\n{log}");
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// A new keyspace on the server.
pub struct Keyspace {
    pub name: String,
    user: Option<Rc<User>>,
}

impl Keyspace {
    #[expect(clippy::new_without_default, reason = "it may start a server")]
    pub fn new() -> Self {
        let name = format!("test_{}_{}", std::process::id(), KEYSPACES.fetch_add(1, SeqCst));
        let user = USER.with_borrow(Weak::upgrade).unwrap_or_else(|| USERS.read().into());
        USER.set(Rc::downgrade(&user));
        let keyspace = Self { name, user: Some(user) };
        keyspace
            .cql("CREATE KEYSPACE $ WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}");
        keyspace
    }

    pub fn port(&self) -> u16 {
        SERVER.port
    }

    /// A file in the server's folder, such as `ca.pem`.
    pub fn path(&self, name: &str) -> PathBuf {
        SERVER.folder.join(name)
    }

    pub fn url(&self) -> String {
        url(SERVER.port, &self.name)
    }

    /// Waits for a call of the driver.
    pub fn with_session<T>(&self, call: impl AsyncFnOnce(&Session) -> T) -> T {
        let session = SERVER.session.lock().clone();
        BRIDGE.block_on(call(&session)).unwrap()
    }

    /// Runs a statement, in which `$` is the keyspace. Gives the rows of a `SELECT JSON`.
    #[track_caller]
    pub fn cql(&self, statement: &str) -> Vec<String> {
        let statement = statement.replace('$', &self.name);
        let result = self.with_session(async |session| session.query_unpaged(statement, ()).await).unwrap();
        let Ok(result) = result.into_rows_result() else { return Vec::new() };
        result.rows::<(String,)>().map_or(Vec::new(), |rows| rows.map(|row| row.unwrap().0).collect())
    }

    /// Waits until no other test uses the server. Then runs `before`, kills the server, and waits until it is back.
    pub fn crash_after<T>(&mut self, before: impl FnOnce() -> T) -> T {
        self.user = None;
        let alone = USERS.write();
        let outcome = before();
        let pid = || fs::read_to_string(SERVER.folder.join("pid")).unwrap();
        let killed = pid();
        harness::server::output(Command::new("sh").args(["-c", "kill -9 $0", killed.trim()]));
        harness::eventually("the server has died", || pid() != killed);
        *SERVER.session.lock() = connect(&SERVER.folder, SERVER.port).into();
        self.user = Some(parking_lot::RwLockWriteGuard::downgrade(alone).into());
        outcome
    }
}

/// For whatever listens on this port of loopback.
pub fn url(port: u16, keyspace: &str) -> String {
    format!("cassandra://cassandra:cassandra@127.0.0.1:{port}/{keyspace}")
}
