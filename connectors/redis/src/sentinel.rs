//! Asks the sentinels which server is the primary.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use leister_core::remote::config_error;
use leister_core::{Error, ErrorKind, threads};
use redis::{ConnectionAddr, ConnectionInfo, FromRedisValue, cmd};

use crate::connection::Connection;
use crate::error::{bad_login, classify};
use crate::settings::{Sentinels, Settings};

/// How long the other sentinels get once one has answered.
const GRACE: Duration = Duration::from_secs(1);

/// What a sentinel says about the primary.
pub(crate) struct Report {
    pub address: ConnectionAddr,
    /// Rises with each failover.
    pub epoch: u64,
    /// It is neither down nor being replaced.
    pub is_up: bool,
    /// How many replicas are fit to replace it.
    pub replicas: usize,
}

type Fields = BTreeMap<String, String>;

/// The latest report that any sentinel gives, since one that was away for a failover still names the old primary.
pub(crate) fn ask_all(settings: &Arc<Settings>, sentinels: &Sentinels) -> Result<Report, Error> {
    let (sender, answers) = mpsc::channel();
    for server in sentinels.servers.clone() {
        let (sender, settings, name) = (sender.clone(), settings.clone(), sentinels.name.clone());
        let work = move || {
            let answer = ask(&server, &settings, &name);
            _ = sender.send(answer.map_err(|error| error.at(format_args!("sentinel {}", server.addr()))));
        };
        let started = threads::thread("sentinel").spawn(work);
        started
            .map_err(|cause| Error::new(ErrorKind::Failed, format_args!("cannot start a thread: {cause}")))?;
    }
    drop(sender);

    let mut errors = Vec::new();
    let Some(first) = answers.iter().find_map(|answer| answer.map_err(|error| errors.push(error)).ok())
    else {
        // One that is down may be the one that is set up right.
        let is_outage = errors.iter().any(|error| error.kind() == ErrorKind::Unavailable);
        let causes: Vec<_> = errors.iter().map(Error::to_string).collect();
        let kind = if is_outage { ErrorKind::Unavailable } else { ErrorKind::Config };
        return Err(Error::new(kind, format_args!("no sentinel names the primary: {}", causes.join("; "))));
    };
    let deadline = Instant::now() + GRACE;
    let others =
        std::iter::from_fn(|| answers.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok());
    let rank = |report: &Report| (report.epoch, report.is_up, report.replicas);
    Ok(others.flatten().fold(first, |best, other| std::cmp::max_by_key(best, other, rank)))
}

fn ask(server: &ConnectionInfo, settings: &Settings, name: &str) -> Result<Report, Error> {
    let blame_own_login = |error: Error| match error.to_string() == bad_login().to_string() {
        true => config_error("authentication failed; check `sentinel_user` and `sentinel_password`"),
        false => error,
    };
    let mut connection = Connection::open(server, settings).map_err(blame_own_login)?;
    let primary: Fields = query(&mut connection, "MASTER", name).map_err(blame_own_login)?;
    let replicas: Vec<Fields> = query(&mut connection, "REPLICAS", name)?;

    let mut address = server.addr().clone();
    if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } = &mut address {
        (*host, *port) = (field(&primary, "ip")?, field(&primary, "port")?);
    }
    Ok(Report {
        address,
        epoch: field(&primary, "config-epoch")?,
        is_up: !has_flag(&primary, "s_down") && !has_flag(&primary, "failover_in_progress"),
        replicas: replicas.iter().filter(|replica| is_fit(replica)).count(),
    })
}

/// One that says it is a primary counts, since it may just have been promoted.
fn is_fit(replica: &Fields) -> bool {
    let says = |name, value| replica.get(name).is_some_and(|found| found == value);
    !has_flag(replica, "s_down") && (says("master-link-status", "ok") || says("role-reported", "master"))
}

fn query<T: FromRedisValue>(connection: &mut Connection, what: &str, name: &str) -> Result<T, Error> {
    let reply = connection.call(cmd("SENTINEL").arg(what).arg(name)).map_err(|error| {
        match error.detail().unwrap_or_default() {
            detail if detail.starts_with("No such master") => {
                config_error(format_args!("it watches no primary named {name:?}"))
            }
            detail if detail.starts_with("unknown command") => not_a_sentinel(),
            _ => classify(&error),
        }
    })?;
    T::from_redis_value(reply).map_err(|_| not_a_sentinel())
}

fn field<T: std::str::FromStr>(fields: &Fields, name: &str) -> Result<T, Error> {
    fields.get(name).and_then(|value| value.parse().ok()).ok_or_else(not_a_sentinel)
}

fn has_flag(fields: &Fields, flag: &str) -> bool {
    fields.get("flags").is_some_and(|flags| flags.split(',').any(|found| found == flag))
}

fn not_a_sentinel() -> Error {
    config_error("it is not a sentinel; check the port, or use redis://")
}
