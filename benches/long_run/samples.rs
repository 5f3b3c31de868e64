//! Measures what a job takes: in its processes, on their disks and in the store.

use std::fs;
use std::time::Duration;

use anyhow::Result;
use harness::measure::folder_megabytes;
use harness::seaweedfs::SeaweedFs;
use parking_lot::Mutex;

use crate::clock::Clock;
use crate::cluster::{Cluster, SURVIVOR};
use crate::jobs::Job;

pub const PAUSE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
pub enum Figure {
    Keys,
    SurvivorMemory,
    OtherMemory,
    Threads,
    OpenFiles,
    Disk,
    Objects,
    Stored,
}

pub struct Sample {
    pub tenth: usize,
    pub figure: Figure,
    pub value: f64,
}

/// Leaves out what a fault keeps it from measuring.
pub fn take(cluster: &Cluster, store: &Mutex<SeaweedFs>, clock: &Clock, all: &mut Vec<Sample>) -> Result<()> {
    if clock.progress() == 1.0 {
        return Ok(());
    }
    let tenth = clock.tenth();
    let mut add = |figure, value: Option<f64>| all.extend(value.map(|value| Sample { tenth, figure, value }));
    let members = cluster.members();
    for (member, id) in &members {
        let memory = status(*id, "VmRSS:").map(|kibibytes| kibibytes * 1024.0 / 1e6);
        if member.number == SURVIVOR {
            add(Figure::SurvivorMemory, memory);
            add(Figure::Threads, status(*id, "Threads:"));
            add(Figure::OpenFiles, fs::read_dir(format!("/proc/{id}/fd")).ok().map(|it| it.count() as f64));
        } else {
            add(Figure::OtherMemory, memory);
        }
    }
    let disks = members.iter().filter_map(|(member, _)| folder_megabytes(&member.data).ok());
    add(Figure::Disk, disks.reduce(f64::max));
    if let Some((objects, bytes)) = store.try_lock().and_then(|store| stored(&store, cluster.job)) {
        add(Figure::Objects, Some(objects));
        add(Figure::Stored, Some(bytes / 1e6));
    }
    let coordinator = members.iter().filter_map(|(member, _)| cluster.metrics(member)).find(|it| it.1);
    let states = coordinator.as_ref().and_then(|(metrics, _)| metrics["states"].as_array());
    let keys = states.map(|states| states.iter().filter_map(|state| state["keys"].as_f64()).sum());
    // A new coordinator shows none until it has recovered.
    add(Figure::Keys, keys.filter(|&keys| keys > 0.0));
    Ok(())
}

fn status(process: u32, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.split_once(field)?.1.split_whitespace().next()?.parse().ok()
}

/// The objects and their bytes. Each claim stays for good, and so does an entry with it, so those two are not counted.
fn stored(store: &SeaweedFs, job: Job) -> Option<(f64, f64)> {
    let (mut objects, mut bytes, mut marker) = (0.0, 0.0, String::new());
    loop {
        let page = store.request("GET", &format!("?marker={marker}&prefix={job}%2F"))?;
        for object in page.split("<Contents>").skip(1) {
            let field = |tag| Some(object.split_once(tag)?.1.split_once('<')?.0);
            let key = field("<Key>")?;
            objects += if key.contains("/claims/") { -1.0 } else { 1.0 };
            bytes += field("<Size>")?.parse::<f64>().ok()?;
            marker = key.replace('/', "%2F");
        }
        if !page.contains("<IsTruncated>true") {
            return Some((objects, bytes));
        }
    }
}
