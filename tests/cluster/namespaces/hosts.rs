//! Starts this test program again as hosts on a private network, which needs `unshare`, `nsenter` and `ip`.
//!
//! The test moves into a network namespace of its own, with a bridge. Each host is a process in another, with a link to
//! that bridge. Nothing touches the machine's own network, and all of it goes with the processes.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use leister::prelude::*;
use leister::server::ServerConfig;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::support::{Input, SECRET, assert_whole, eventually, run_again, test_name};

const BRIDGE: &str = "LEISTER_TEST_BRIDGE";
const HOST: &str = "LEISTER_TEST_HOST";

pub struct Hosts {
    pub input: Input,
    test: &'static str,
    /// By host. The same host keeps its address and its disk.
    processes: Mutex<Vec<Option<Child>>>,
    folder: TempDir,
}

/// Runs the test on three hosts, while input comes. At the end every count and output must be exact.
pub fn on_three_hosts(test: impl FnOnce(&Hosts) + Send) {
    if let Ok(role) = std::env::var(HOST) {
        let (folder, host): (PathBuf, usize) = serde_json::from_str(&role).unwrap();
        live(&folder, host).unwrap();
        std::process::exit(0);
    }
    if std::env::var_os(BRIDGE).is_none() {
        let mut unshare = Command::new("unshare");
        unshare.args(["--user", "--map-root-user", "--net"]).arg(std::env::current_exe().unwrap());
        return run_again(unshare.env(BRIDGE, "1"), test_name(&test));
    }
    ip(
        None,
        "link add name switch address 02:00:00:00:01:00 type bridge\naddress add 10.0.0.254/24 dev switch\nlink set dev switch up",
    );
    let folder = TempDir::new().unwrap();
    let processes = Mutex::new((0..8).map(|_| None).collect());
    let hosts = Hosts { input: Input::in_folder(folder.path()), test: test_name(&test), processes, folder };
    for host in 0..3 {
        hosts.start(host);
        hosts.settle(&Vec::from_iter(0..=host));
    }
    std::thread::scope(|scope| {
        let trouble = scope.spawn(|| test(&hosts));
        while !trouble.is_finished() {
            hosts.input.grow();
            std::thread::sleep(Duration::from_millis(50));
        }
    });
    hosts.finish();
}

impl Hosts {
    pub fn start(&self, host: usize) {
        let log = File::options().create(true).append(true).open(self.log_path(host)).unwrap();
        let mut command = Command::new("unshare");
        command.args(["--net", "--mount"]).arg(std::env::current_exe().unwrap()).args([
            "--exact",
            self.test,
            "--nocapture",
        ]);
        command.env(HOST, serde_json::to_string(&(self.folder.path(), host)).unwrap());
        let child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log).spawn().unwrap();
        let id = child.id();
        self.processes.lock()[host] = Some(child);

        let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).unwrap();
        eventually("the host has its namespace", || namespace(&id.to_string()) != namespace("self"));
        let peer = format!("peer name eth0 address {} netns {id}", hardware_address(host));
        ip(None, &format!("link add name port{id} type veth {peer}\nlink set dev port{id} master switch up"));
        let up = "link set dev eth0 up\nlink set dev lo up";
        ip(Some(id), &format!("address add {}/24 dev eth0\n{up}", address(host)));
        self.tell(host);
    }

    pub fn kill(&self, host: usize) {
        let mut child = self.processes.lock()[host].take().unwrap();
        child.kill().and_then(|()| child.wait()).unwrap();
    }

    /// Kills the process, but keeps its address answering, so that the others' calls are refused at once.
    pub fn kill_process_only(&self, host: usize) -> File {
        let namespace = File::open(format!("/proc/{}/ns/net", self.id(host))).unwrap();
        self.kill(host);
        namespace
    }

    /// The host vanishes without a word.
    pub fn power_off(&self, host: usize) {
        ip(None, &format!("link set dev port{} down", self.id(host)));
        self.kill(host);
    }

    pub fn lose_disk(&self, host: usize) {
        fs::remove_dir_all(disk(self.folder.path(), host)).unwrap();
    }

    pub fn signal(&self, host: usize, signal: &str) {
        let mut kill = Command::new("sh");
        kill.args(["-c", r#"kill -s "$0" "$1""#, signal, &self.id(host).to_string()]);
        assert!(kill.status().unwrap().success());
    }

    /// Drops all packets between two hosts, silently, or lets them through again.
    pub fn set_partition(&self, one: usize, other: usize, is_cut: bool) {
        for (from, to) in [(one, other), (other, one)] {
            let receiver = hardware_address(if is_cut { 99 } else { to });
            ip(Some(self.id(from)), &format!("neighbour replace {} lladdr {receiver} dev eth0", address(to)));
        }
    }

    /// Puts a file in the place of the checkpoints' folder, for one host, or takes it away again.
    pub fn set_store_outage(&self, host: usize, is_out: bool) {
        let broken = self.folder.path().join("broken");
        fs::create_dir_all(&broken).and_then(|()| fs::write(broken.join("kept"), "")).unwrap();
        let mut nsenter = Command::new("nsenter");
        nsenter.arg(format!("--mount=/proc/{}/ns/mnt", self.id(host)));
        if is_out {
            nsenter.args(["mount", "--bind"]).arg(broken);
        } else {
            nsenter.args(["umount", "--lazy"]);
        }
        assert!(nsenter.arg(self.folder.path().join("store")).status().unwrap().success());
    }

    /// Waits until these hosts are the cluster, and each has counted what has come so far.
    pub fn settle(&self, hosts: &[usize]) {
        self.input.grow();
        let wanted = self.input.total();
        for &host in hosts {
            eventually(&format!("host {host} is one of {}", hosts.len()), || {
                self.total(host).is_some_and(|total| total >= wanted)
                    && self.members(host).len() == hosts.len()
            });
        }
    }

    /// The hosts of a host's last attempt, from its log. The first coordinates.
    pub fn members(&self, host: usize) -> Vec<usize> {
        let log = fs::read_to_string(self.log_path(host)).unwrap();
        let last = log.lines().rfind(|line| line.contains("the cluster has formed")).unwrap_or_default();
        last.split("10.0.0.").skip(1).map(|rest| rest[..1].parse::<usize>().unwrap() - 1).collect()
    }

    pub fn http(&self, host: usize) -> std::net::SocketAddr {
        format!("{}:3774", address(host)).parse().unwrap()
    }

    /// What every key holds, if the host answers. It must be of whole batches.
    pub fn total(&self, host: usize) -> Option<u64> {
        let request = ureq::get(format!("http://{}/drpc/totals/all", self.http(host))).config().proxy(None);
        let mut reply = request.timeout_global(Some(Duration::from_secs(3))).build().call().ok()?;
        let rows: Vec<(u64, u64)> = serde_json::from_str(&reply.body_mut().read_to_string().ok()?).unwrap();
        let total = assert_whole(&rows);
        assert!(total <= self.input.total(), "{total} is more than {}", self.input.total());
        Some(total)
    }

    fn finish(&self) {
        let mut alive = Vec::from_iter((0..8).filter(|&host| self.processes.lock()[host].is_some()));
        self.settle(&alive);
        while let Some(host) = alive.pop() {
            self.tell(host);
            let status = self.processes.lock()[host].take().unwrap().wait().unwrap();
            assert!(status.success(), "host {host}: {status}");
            if !alive.is_empty() {
                self.settle(&alive);
            }
        }
        self.input.assert_copied_once();
    }

    /// The first line starts a host's job, and the second stops it.
    fn tell(&self, host: usize) {
        self.processes.lock()[host].as_mut().unwrap().stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    fn id(&self, host: usize) -> u32 {
        self.processes.lock()[host].as_ref().unwrap().id()
    }

    fn log_path(&self, host: usize) -> PathBuf {
        self.folder.path().join(format!("log-{host}"))
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        for (host, child) in self.processes.lock().iter_mut().enumerate() {
            let _ = child.as_mut().map(|child| child.kill().and_then(|()| child.wait()));
            let _ = fs::read_to_string(self.log_path(host)).map(|log| println!("host {host}:\n{log}"));
        }
    }
}

fn address(host: usize) -> String {
    format!("10.0.0.{}", host + 1)
}

fn hardware_address(host: usize) -> String {
    format!("02:00:00:00:00:{host:02}")
}

fn disk(folder: &Path, host: usize) -> PathBuf {
    folder.join(format!("disk-{host}"))
}

/// Runs a line of `ip` after another, in the namespace of a process or else in this one.
fn ip(process: Option<u32>, lines: &str) {
    for line in lines.lines() {
        let mut nsenter = Command::new("nsenter");
        nsenter.arg(format!("--net=/proc/{}/ns/net", process.unwrap_or_else(std::process::id)));
        let output = nsenter.arg("ip").args(line.split(' ')).output().unwrap();
        assert!(output.status.success(), "ip {line}: {}", String::from_utf8_lossy(&output.stderr));
    }
}

fn live(folder: &Path, host: usize) -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    std::io::stdin().lines().next();
    let topology = Topology::new("job");
    let totals = Input::in_folder(folder).add_up_and_copy(&topology, Opaque::with_log());
    topology
        .new_drpc_stream("totals")
        .state_query(&totals, MapScan)
        .map(|(_, key, total)| (key, total))
        .reply();
    let server = ServerConfig::new().http(format!("{}:3774", address(host))).allow_unauthenticated();
    let config = Config::new().workers(1).server(server).data_dir(disk(folder, host));
    let config = config.checkpoints(folder.join("store/kept").to_str().unwrap()).cluster_secret(SECRET);
    let running = topology.start(config.join(format!("{}:7000", address(host))))?;
    let client = running.client();
    std::thread::spawn(move || {
        std::io::stdin().lines().next();
        client.stop()
    });
    Ok(running.wait()?)
}
