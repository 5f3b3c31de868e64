//! Starts this test program again as the processes of a cluster.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use leister::prelude::*;
use leister::store::RedisStore;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use test_redis::Redis;

use crate::support::{Input, assert_whole, eventually, free_address};

const ROLE: &str = "LEISTER_TEST_MEMBER";
pub const PROCESSES: usize = 3;

#[derive(Clone, Serialize, Deserialize)]
struct Setup {
    folder: PathBuf,
    url: String,
    addresses: Vec<String>,
    http: Vec<String>,
}

pub struct Members {
    pub input: Input,
    test: &'static str,
    setup: Setup,
    children: Vec<Child>,
    _keep: (Redis, TempDir),
}

impl Members {
    /// In a process that this has started for `test`, it runs the job and never returns.
    pub fn start(test: &'static str) -> Self {
        if let Ok(role) = std::env::var(ROLE) {
            let (setup, process) = serde_json::from_str(&role).unwrap();
            live(&setup, process).unwrap();
            std::process::exit(0);
        }
        let redis = Redis::with_options("");
        let folder = TempDir::new().unwrap();
        let [addresses, http] = [(); 2].map(|()| (0..PROCESSES).map(|_| free_address()).collect());
        let setup = Setup { folder: folder.path().into(), url: redis.url(), addresses, http };
        let input = Input::in_folder(folder.path());
        let mut members = Self { input, test, setup, children: Vec::new(), _keep: (redis, folder) };
        members.children = (0..PROCESSES).map(|process| members.spawn(process)).collect();
        members.count_more();
        members
    }

    pub fn kill(&mut self, process: usize) {
        self.children[process].kill().unwrap();
        self.children[process].wait().unwrap();
    }

    pub fn restart(&mut self, process: usize) {
        self.children[process] = self.spawn(process);
    }

    pub fn signal(&self, process: usize, signal: &str) {
        let id = self.children[process].id().to_string();
        assert!(
            Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, signal, &id]).status().unwrap().success()
        );
    }

    /// Whether `/readyz` passes, if it answers.
    pub fn is_ready(&self, process: usize) -> Option<bool> {
        match get(&self.setup.http[process], "readyz") {
            Ok(_) => Some(true),
            Err(ureq::Error::StatusCode(503)) => Some(false),
            Err(_) => None,
        }
    }

    pub fn log(&self, process: usize) -> String {
        fs::read_to_string(self.setup.folder.join(process.to_string())).unwrap()
    }

    /// Lets more input in and asks for the totals, which must be of whole batches.
    pub fn load(&self) -> impl Fn() + Send + use<> {
        let input = self.input.clone();
        let http = self.setup.http[0].clone();
        move || {
            input.grow();
            if total(&http).is_none() {
                std::thread::sleep(Duration::from_millis(20));
            }
        }
    }

    pub fn total(&self) -> Option<u64> {
        total(&self.setup.http[0])
    }

    pub fn count_more(&self) {
        self.input.grow();
        eventually("the input is counted", || {
            let total = self.total().unwrap_or(0);
            assert!(total <= self.input.total(), "{total} is more than {}", self.input.total());
            total == self.input.total()
        });
    }

    fn spawn(&self, process: usize) -> Child {
        let log = File::options().create(true).append(true).open(self.setup.folder.join(process.to_string()));
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.env(ROLE, serde_json::to_string(&(&self.setup, process)).unwrap());
        command
            .args(["--exact", self.test, "--nocapture"])
            .stdout(Stdio::null())
            .stderr(log.unwrap())
            .spawn()
            .unwrap()
    }
}

impl Drop for Members {
    fn drop(&mut self) {
        (0..PROCESSES).for_each(|process| self.kill(process));
        (0..PROCESSES).for_each(|process| println!("process {process}:\n{}", self.log(process)));
    }
}

fn get(address: &str, path: &str) -> Result<String, ureq::Error> {
    let request = ureq::get(format!("http://{address}/{path}")).config().proxy(None);
    request.timeout_global(Some(Duration::from_secs(30))).build().call()?.body_mut().read_to_string()
}

fn total(address: &str) -> Option<u64> {
    let rows: Vec<(u64, u64)> = serde_json::from_str(&get(address, "drpc/totals/all").ok()?).unwrap();
    Some(assert_whole(&rows))
}

fn live(setup: &Setup, process: usize) -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let topology = Topology::new("job");
    let totals = Input::in_folder(&setup.folder).add_up(&topology, Opaque::with_log());
    topology
        .new_drpc_stream("totals")
        .state_query(&totals, MapScan)
        .map(|(_, key, total)| (key, total))
        .reply();
    let config = Config::new().store(RedisStore::new(&setup.url)?).workers(1).http(&setup.http[process]);
    let config = config.cluster(&setup.addresses, process).cluster_secret("known to the whole cluster");
    Ok(topology.start(config)?.wait()?)
}
