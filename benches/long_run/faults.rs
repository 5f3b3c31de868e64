//! What is done to the clusters and their store.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use harness::seaweedfs::SeaweedFs;
use parking_lot::Mutex;
use rustix::process::Signal;

use crate::clock::{Clock, wait_until};
use crate::cluster::{Cluster, SURVIVOR};

/// On both sides of the time after which a silent process is dropped.
const LONGEST_FAULT: Duration = Duration::from_secs(12);
const LONGEST_CALM: Duration = Duration::from_secs(15);
const TO_LOSE_THE_LEASE: Duration = Duration::from_secs(8);
const FEWEST_PROCESSES: usize = 2;
const MOST_PROCESSES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Kill(Victim),
    KillAndLoseDisk(Victim),
    Freeze(Victim),
    Leave(Victim),
    Join,
    Outage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Victim {
    Any,
    Coordinator,
}

pub const FAULTS: [(Fault, &str); 10] = [
    (Fault::Kill(Victim::Any), "A process is killed"),
    (Fault::Kill(Victim::Coordinator), "The coordinator is killed"),
    (Fault::KillAndLoseDisk(Victim::Any), "A process is killed, and its disk is lost"),
    (Fault::KillAndLoseDisk(Victim::Coordinator), "The coordinator is killed, and its disk is lost"),
    (Fault::Freeze(Victim::Any), "A process freezes"),
    (Fault::Freeze(Victim::Coordinator), "The coordinator freezes"),
    (Fault::Leave(Victim::Any), "A process leaves"),
    (Fault::Leave(Victim::Coordinator), "The coordinator leaves"),
    (Fault::Join, "A process joins"),
    (Fault::Outage, "The store is killed"),
];

pub struct Inflicted {
    pub tenth: usize,
    pub fault: Fault,
}

/// Goes on until the time is up. Each round has every fault, in a new order, and each fault strikes both jobs at once.
pub fn inflict(
    clusters: &[Cluster],
    store: &Mutex<SeaweedFs>,
    clock: &Clock,
    rng: &mut Rng,
    done: &mut Vec<Inflicted>,
) -> Result<()> {
    let recover = || clusters.iter().try_for_each(|cluster| wait_for_commit(cluster, clock));
    let mut round = Vec::new();
    while clock.progress() < 1.0 && !clock.is_stopped() {
        let Some((fault, name)) = round.pop() else {
            // As many join as leave.
            round.extend(FAULTS.iter().chain(FAULTS.iter().filter(|(fault, _)| *fault == Fault::Join)));
            rng.shuffle(&mut round);
            continue;
        };
        let length = LONGEST_FAULT.mul_f64(rng.f64());
        let processes = clusters[0].members().len();
        match fault {
            Fault::Join if processes == MOST_PROCESSES => continue,
            Fault::Leave(_) if processes == FEWEST_PROCESSES => continue,
            _ => clusters.iter().try_for_each(|cluster| cluster.note(name))?,
        }
        done.push(Inflicted { tenth: clock.tenth(), fault });
        if fault == Fault::Outage {
            let mut store = store.lock();
            store.kill();
            sleep(length);
            store.restart();
            store.vacuum();
        } else {
            std::thread::scope(|scope| {
                let start = |cluster| {
                    let mut rng = rng.fork();
                    scope.spawn(move || strike(cluster, fault, length, &mut rng))
                };
                let threads = Vec::from_iter(clusters.iter().map(start));
                threads.into_iter().try_for_each(|thread| thread.join().expect("a thread has panicked"))
            })?;
        }
        // Otherwise the next fault may come in the middle of the recovery.
        if rng.f64() < 0.7 {
            recover()?;
            sleep(LONGEST_CALM.mul_f64(rng.f64()));
        } else {
            sleep(Duration::from_millis(rng.u64(..2000)));
        }
    }
    recover()
}

fn wait_for_commit(cluster: &Cluster, clock: &Clock) -> Result<()> {
    cluster.settle()?;
    let mut first = None;
    wait_until(&format!("{} commits again", cluster.job), || {
        let has_moved = cluster.committed().is_some_and(|txid| txid > *first.get_or_insert(txid));
        Ok((has_moved || clock.progress() == 1.0 || clock.is_stopped()).then_some(()))
    })
}

fn strike(cluster: &Cluster, fault: Fault, length: Duration, rng: &mut Rng) -> Result<()> {
    let mut choose = |victim, may_be_survivor: bool| loop {
        let members = cluster.members();
        let number = match victim {
            Victim::Any => members[rng.usize(..members.len())].0.number,
            Victim::Coordinator => cluster.settle()?,
        };
        if number != SURVIVOR || may_be_survivor {
            return anyhow::Ok(number);
        }
        if victim == Victim::Coordinator {
            freeze(cluster, SURVIVOR, TO_LOSE_THE_LEASE)?;
        }
    };
    match fault {
        Fault::Kill(victim) => {
            let member = cluster.end(choose(victim, false)?, Signal::KILL)?;
            sleep(length);
            cluster.launch(member)
        }
        Fault::KillAndLoseDisk(victim) => {
            let member = cluster.end(choose(victim, false)?, Signal::KILL)?;
            // It may have been too young to have one.
            if member.data.exists() {
                fs::remove_dir_all(member.data)?;
            }
            sleep(length);
            cluster.join()
        }
        Fault::Freeze(victim) => freeze(cluster, choose(victim, true)?, length),
        Fault::Leave(victim) => {
            // A process that has only just started does not catch the signal.
            cluster.settle()?;
            Ok(fs::remove_dir_all(cluster.end(choose(victim, false)?, Signal::TERM)?.data)?)
        }
        Fault::Join => cluster.join(),
        Fault::Outage => unreachable!("it strikes the store"),
    }
}

fn freeze(cluster: &Cluster, number: usize, length: Duration) -> Result<()> {
    cluster.signal(number, Signal::STOP)?;
    sleep(length);
    cluster.signal(number, Signal::CONT)
}
