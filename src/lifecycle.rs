//! A topology's main thread: it checks the plan, opens the ports and stores, supervises the run, and closes it all.

use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam_channel::Receiver;
use leister_dsl::__private::{Observing, Runnable, take_parts};

use crate::cluster::{ElasticCluster, FixedCluster};
use crate::compile::{Job, Schedule, Stores};
use crate::config::Membership;
use crate::metrics::Status;
use crate::panics::contain;
use crate::runtime::{Control, Run, Shared, deadlines, elastic, supervisor};
#[cfg(feature = "server")]
use crate::server::Listeners;
use crate::threads::{no_thread, thread};
use crate::{Client, Config, Error, ErrorKind, Topology};

pub(crate) struct Started {
    pub client: Client,
    /// Of HTTP, and of Thrift.
    #[cfg(feature = "server")]
    pub addresses: [Option<std::net::SocketAddr>; 2],
}

/// Called once the topology runs, or has failed to start and is closed.
pub(crate) type OnStart = Box<dyn FnOnce(Result<Started, Error>) + Send>;

/// Returns once the topology has stopped.
pub(crate) fn run(topology: Topology, config: Config, on_start: OnStart) {
    let observing = Observing { describe: Some(crate::metrics::describe), ..config.observe(&topology) };
    // The spouts are taken first, so that any error drops them and releases whoever waits to push.
    let checked = take_parts(&topology).and_then(|(mut plan, runnable)| {
        config.check()?;
        plan.wire_codecs.extend(config.wire_codecs.iter().map(|codec| (codec.tuple, *codec)));
        plan.observing = observing;
        let schedule = Job::schedule(&plan)?;
        Ok((Arc::new(plan), runnable, schedule))
    });
    let (plan, runnable, schedule) = match checked {
        Ok(parts) => parts,
        Err(error) => return on_start(Err(error)),
    };
    let (control, controls) = crossbeam_channel::unbounded();
    let shared = Arc::new(Shared::new(topology, plan, config.settings.clone(), control));

    let mut on_start = Some(on_start);
    let result = contain(|| serve(&shared, config, runnable, schedule, controls, &mut on_start));
    // Everything is closed by now, so whoever is woken here can reuse the folder and the ports.
    shared.recorder.set_status(Status::Stopped);
    shared.drained.set(Err(result.clone().err().unwrap_or_else(|| stopped(&Ok(())))));
    shared.stopped.set(result.clone());
    if let (Some(on_start), Err(error)) = (on_start, result) {
        on_start(Err(error));
    }
}

fn serve(
    shared: &Arc<Shared>,
    config: Config,
    runnable: Runnable,
    schedule: Schedule,
    controls: Receiver<Control>,
    on_start: &mut Option<OnStart>,
) -> Result<(), Error> {
    let client = Client { shared: shared.clone() };
    #[cfg(feature = "server")]
    let listeners = Listeners::bind(&config.server)?;
    #[cfg(feature = "server")]
    let addresses = [listeners.http_addr(), listeners.thrift_addr()];
    #[cfg(feature = "server")]
    let _server = listeners.serve(Arc::new(client.clone()), Some(&client))?;
    let for_deadlines = shared.clone();
    let deadlines = thread("timeouts").spawn(move || deadlines::run(&for_deadlines)).map_err(no_thread)?;
    let mut lag_thread = None;

    let result = contain(|| {
        lag_thread = watch_lag(shared, &runnable)?;
        let (membership, checkpoints) =
            (config.cluster.clone().unwrap_or_default(), config.checkpoints.clone());
        let job = open_job(shared, config, &runnable, schedule)?;
        #[cfg(feature = "server")]
        shared.log.set(Some(job.log_store.clone()));
        let peers = Peers::open(membership, checkpoints, &job, shared)?;
        let started = || {
            if let Some(on_start) = on_start.take() {
                on_start(Ok(Started {
                    client,
                    #[cfg(feature = "server")]
                    addresses,
                }));
            }
        };
        let run = Run::new(job, runnable, shared.clone(), controls);
        match peers {
            Peers::None => supervisor::run_alone(run, started),
            Peers::Fixed(cluster) => {
                started();
                supervisor::run_in_cluster(run, cluster)
            }
            Peers::Elastic(cluster) => {
                started();
                elastic::run(run, *cluster)
            }
        }
    });
    if let Err(error) = &result {
        tracing::error!(%error, "stopped");
        shared.recorder.ended_by(error);
    }
    shared.queries.close(&stopped(&result));
    shared.subscribers.lock().close(stopped(&result));
    #[cfg(feature = "server")]
    shared.log.set(None);
    #[cfg(feature = "embedded")]
    shared.backups.close();
    let _ = deadlines.join();
    shared.recorder.lags.close();
    let _ = lag_thread.map(JoinHandle::join);
    #[cfg(feature = "server")]
    if result.is_err() {
        shared.viewers.wait_until_told();
    }
    result
}

#[cfg_attr(not(feature = "checkpoints"), allow(dead_code))]
enum Peers {
    None,
    Fixed(FixedCluster),
    Elastic(Box<ElasticCluster>),
}

impl Peers {
    #[cfg_attr(not(feature = "checkpoints"), allow(unused_variables))]
    fn open(
        membership: Membership,
        checkpoints: Option<String>,
        job: &Job,
        shared: &Shared,
    ) -> Result<Self, Error> {
        match membership.join.clone().zip(checkpoints) {
            #[cfg(feature = "checkpoints")]
            Some((address, url)) => {
                // What would be refused once a second process comes is refused now.
                let one_of_several = job.placed(0, 2)?;
                // A client of its own, so that the lease does not queue behind uploads.
                let objects = crate::objects::open(&url)?;
                let sent = shared.recorder.bytes_sent.clone();
                let cluster =
                    ElasticCluster::open(address, membership.secret, &one_of_several, objects, sent)?;
                Ok(Self::Elastic(Box::new(cluster)))
            }
            _ if job.settings.processes > 1 => FixedCluster::open(membership, job).map(Self::Fixed),
            _ => Ok(Self::None),
        }
    }
}

/// Starts the thread that reads the spouts' gauges, if any has one.
fn watch_lag(shared: &Arc<Shared>, runnable: &Runnable) -> Result<Option<JoinHandle<()>>, Error> {
    shared.recorder.lags.set_units(runnable.spouts.iter().map(|spout| spout.lag_unit()));
    let gauges: Vec<_> = runnable.spouts.iter().map(|spout| spout.lag_gauge()).collect();
    let shared = shared.clone();
    let is_needed = gauges.iter().any(Option::is_some);
    is_needed
        .then(|| thread("lag").spawn(move || shared.recorder.lags.run(gauges)))
        .transpose()
        .map_err(no_thread)
}

fn open_job(shared: &Shared, config: Config, runnable: &Runnable, schedule: Schedule) -> Result<Job, Error> {
    #[cfg(not(feature = "embedded"))]
    let settings = config.settings;
    #[cfg(not(feature = "embedded"))]
    let embedded = None;
    #[cfg(feature = "embedded")]
    let (settings, embedded, own) = {
        let mut settings = config.settings;
        let share = if config.data_dir.is_some() { settings.cache_bytes / 4 } else { 0 };
        settings.cache_bytes -= share;
        let store = config
            .data_dir
            .map(|dir| crate::store::EmbeddedStore::open_with_cache(dir, share))
            .transpose()?;
        (settings, store.clone().map(|store| Arc::new(store) as Arc<dyn crate::store::Store>), store)
    };
    #[cfg(feature = "checkpoints")]
    if let Some(url) = &config.checkpoints {
        use crate::checkpoint::{Checkpoints, Policy};
        let cache = embedded.unwrap_or_else(|| Arc::new(crate::store::MemoryStore::new()) as _);
        let policy = Policy::keeping(config.checkpoint_retention);
        let checkpoints = Checkpoints::new(crate::objects::open(url)?, policy, cache, config.store);
        let stores = Stores::in_checkpoints(Arc::new(checkpoints));
        return Job::new(shared.plan.clone(), schedule, runnable, settings, &stores);
    }
    let stores = Stores::new(config.store, embedded);
    let job = Job::new(shared.plan.clone(), schedule, runnable, settings, &stores)?;
    #[cfg(feature = "embedded")]
    if let Some(store) = own.filter(|_| stores.embedded.as_ref().is_some_and(|store| job.is_all_in(store))) {
        shared.backups.open(store);
    }
    Ok(job)
}

fn stopped(result: &Result<(), Error>) -> Error {
    let cause = result.as_ref().err().map(|error| format!(": {error}")).unwrap_or_default();
    Error::new(ErrorKind::Stopped, format!("the topology has stopped{cause}"))
}
