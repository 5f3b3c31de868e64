//! The processes of one job.

use std::fs::{self, File};
use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use harness::free_address;
use harness::s3::use_endpoint;
use leister::time::Timestamp;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::clock::wait_until;
use crate::jobs::Job;

/// The number of the process that is never killed or stopped, since a restart would hide a leak.
pub const SURVIVOR: usize = 1;
/// Longer than any freeze, so that a process can answer what it was asked while it was frozen.
const TIMEOUT: Duration = Duration::from_secs(15);

/// What a process keeps when it is started again.
#[derive(Clone)]
pub struct Member {
    pub number: usize,
    pub http: String,
    pub data: PathBuf,
    join: String,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub struct Cluster {
    pub job: Job,
    pub folder: PathBuf,
    pub agent: ureq::Agent,
    programs: PathBuf,
    store: SocketAddr,
    running: Mutex<Vec<(Member, Process)>>,
    joined: AtomicUsize,
    journal: File,
}

impl Cluster {
    pub fn start(job: Job, programs: &Path, root: &Path, store: SocketAddr) -> Result<Self> {
        let folder = root.join(job.to_string());
        fs::create_dir_all(&folder)?;
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let cluster = Self {
            job,
            agent: agent.timeout_global(Some(TIMEOUT)).build().into(),
            programs: programs.to_owned(),
            store,
            running: Mutex::default(),
            joined: AtomicUsize::new(0),
            journal: append(&folder.join("journal.log"))?,
            folder,
        };
        for _ in 0..3 {
            cluster.join()?;
            cluster.settle()?;
        }
        Ok(cluster)
    }

    pub fn note(&self, event: &str) -> Result<()> {
        let now = Timestamp::from_millis(SystemTime::UNIX_EPOCH.elapsed()?.as_millis().try_into()?);
        Ok((&self.journal).write_all(format!("{now} {event}\n").as_bytes())?)
    }

    /// With their process ids.
    pub fn members(&self) -> Vec<(Member, u32)> {
        self.running.lock().iter().map(|(member, process)| (member.clone(), process.0.id())).collect()
    }

    fn command(&self, serves: bool, log: &str) -> Result<Command> {
        let mut command = self.job.command(&self.programs, serves);
        use_endpoint(&mut command, self.store).current_dir(&self.folder);
        command.env("LEISTER_CLUSTER_SECRET", "only on loopback").env_remove("LEISTER_TOKEN");
        let log = append(&self.folder.join(format!("{log}.log")))?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        Ok(command)
    }

    /// Starts a process with new addresses and an empty disk.
    pub fn join(&self) -> Result<()> {
        let number = self.joined.fetch_add(1, SeqCst);
        let data = self.folder.join(format!("data-{number}"));
        self.launch(Member { number, data, http: free_address(), join: free_address() })
    }

    pub fn launch(&self, member: Member) -> Result<()> {
        self.note(&format!("process {} starts at {}", member.number, member.join))?;
        let mut command = self.command(true, &format!("process-{}", member.number))?;
        command.args(["--join", &member.join, "--http", &member.http, "--data-dir"]).arg(&member.data);
        let child = command.spawn().with_context(|| format!("cannot start {:?}", command.get_program()))?;
        self.running.lock().push((member, Process(child)));
        Ok(())
    }

    pub fn signal(&self, number: usize, signal: Signal) -> Result<()> {
        self.note(&format!("process {number} gets {signal:?}"))?;
        let running = self.running.lock();
        let (_, process) = running.iter().find(|(it, _)| it.number == number).context("no such process")?;
        Ok(kill_process(Pid::from_child(&process.0), signal)?)
    }

    /// Sends a signal, and waits for the end. Any but a kill must lead to a clean one.
    pub fn end(&self, number: usize, signal: Signal) -> Result<Member> {
        self.check()?;
        self.signal(number, signal)?;
        self.wait_for_end(number, signal)
    }

    fn wait_for_end(&self, number: usize, signal: Signal) -> Result<Member> {
        let taken = self.running.lock().extract_if(.., |(it, _)| it.number == number).next();
        let (member, mut process) = taken.context("no such process")?;
        let name = format!("process {number} of {}", self.job);
        let status = wait_until(&format!("{name} has ended"), || Ok(process.0.try_wait()?))?;
        ensure!(status.success() || signal == Signal::KILL, "{name} has left with {status}");
        Ok(member)
    }

    fn check(&self) -> Result<()> {
        for (member, process) in &mut *self.running.lock() {
            if let Some(status) = process.0.try_wait()? {
                bail!("process {} of {} has ended by itself, with {status}", member.number, self.job);
            }
        }
        Ok(())
    }

    /// The metrics of a process that is running, and whether it coordinates.
    pub fn metrics(&self, member: &Member) -> Option<(Value, bool)> {
        let mut reply = self.agent.get(format!("http://{}/inspect", member.http)).call().ok()?;
        let mut all: Value = serde_json::from_str(&reply.body_mut().read_to_string().ok()?).ok()?;
        let metrics = all.get_mut("metrics")?.take();
        let coordinates = metrics["members"][0]["is_own"] == true;
        (metrics["status"] == "running").then_some((metrics, coordinates))
    }

    /// Waits until all processes take part, and gives the number of the coordinator.
    pub fn settle(&self) -> Result<usize> {
        let members = self.members();
        let coordinator = || {
            let mut coordinator = None;
            for (member, _) in &members {
                let (metrics, coordinates) = self.metrics(member)?;
                metrics["members"].as_array().filter(|all| all.len() == members.len())?;
                coordinator = coordinator.or(coordinates.then_some(member.number));
            }
            coordinator
        };
        let what = format!("all {} processes of {} take part", members.len(), self.job);
        let coordinator = wait_until(&what, || self.check().map(|()| coordinator()))?;
        self.note(&format!("{what}, and {coordinator} coordinates"))?;
        Ok(coordinator)
    }

    /// The last batch that the survivor knows of, if it is running.
    pub fn committed(&self) -> Option<u64> {
        let (survivor, _) = self.members().into_iter().find(|(member, _)| member.number == SURVIVOR)?;
        self.metrics(&survivor)?.0["committed"].as_u64()
    }

    pub fn stop(&self) -> Result<()> {
        self.check()?;
        let members = self.members();
        members.iter().try_for_each(|(member, _)| self.signal(member.number, Signal::TERM))?;
        members.iter().try_for_each(|(member, _)| self.wait_for_end(member.number, Signal::TERM).map(drop))
    }

    /// Only a bounded run closes the last windows, and gives the results. It starts from the checkpoints alone.
    pub fn finish(&self) -> Result<String> {
        let printed = self.folder.join("printed");
        let mut command = self.command(false, "last")?;
        command.args(["--data-dir", "data-last"]).stdout(File::create(&printed)?);
        let mut process = Process(command.spawn()?);
        let status = wait_until(&format!("{} has ended", self.job), || Ok(process.0.try_wait()?))?;
        ensure!(status.success(), "the last process of {} has ended with {status}", self.job);
        Ok(fs::read_to_string(printed)?)
    }
}

fn append(path: &Path) -> Result<File> {
    Ok(File::options().append(true).create(true).open(path)?)
}
