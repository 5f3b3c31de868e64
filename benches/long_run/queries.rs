//! Queries to random processes. Each must read a whole batch, and none older than an answer from before it began.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde_json::Value;

use crate::clock::{Clock, wait_until};
use crate::cluster::Cluster;
use crate::jobs::Job;

pub const PAUSE: Duration = Duration::from_millis(500);

const SQL: &str = "SELECT total.views, COALESCE(u.views, 0), u.most, b.most FROM total, \
                   (SELECT SUM(views) AS views, MAX(views) AS most FROM urls) u, \
                   (SELECT MAX(views) AS most FROM best) b";

/// In one tenth of the run.
#[derive(Clone, Copy, Default)]
pub struct Outcomes {
    pub answered: u64,
    pub unanswered: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Count {
    txid: u64,
    views: u64,
}

#[derive(Clone, Copy, Default)]
struct Seen {
    txid: u64,
    count: Count,
}

pub struct Queries<'a> {
    pub cluster: &'a Cluster,
    seen: Mutex<Seen>,
    outcomes: Mutex<[Outcomes; 10]>,
}

impl<'a> Queries<'a> {
    pub fn to(cluster: &'a Cluster) -> Self {
        Self { cluster, seen: Mutex::default(), outcomes: Mutex::default() }
    }

    pub fn outcomes(&self) -> [Outcomes; 10] {
        *self.outcomes.lock()
    }

    pub fn ask(&self, clock: &Clock) -> Result<()> {
        let (member, _) = fastrand::choice(self.cluster.members()).context("no process is left")?;
        let (agent, server) = (&self.cluster.agent, format!("http://{}", member.http));
        let before = *self.seen.lock();
        let (reply, read): (_, Reader) = match self.cluster.job {
            Job::Sql => (agent.post(format!("{server}/drpc/sql")).send(SQL), sql_views),
            Job::Shop if fastrand::bool() => (agent.get(format!("{server}/drpc/page/0")).call(), shop_page),
            Job::Shop => (agent.get(format!("{server}/inspect/events?key=0")).call(), shop_views),
        };
        let reply = reply.and_then(|mut reply| Ok((reply.body_mut().read_to_string()?, reply)));
        let cause = match reply {
            Ok((body, reply)) if !reply.status().is_server_error() => {
                let txid = reply.headers().get("Leister-Txid").and_then(|it| it.to_str().ok()?.parse().ok());
                let check = || {
                    ensure!(reply.status().is_success(), "the status is {}", reply.status());
                    let body: Value = serde_json::from_str(&body)?;
                    let txid = txid.or(body["txid"].as_u64()).context("it names no txid")?;
                    self.follow(before, txid, read(&body)?)
                };
                let job = self.cluster.job;
                check().with_context(|| format!("process {} of {job} answered {body}", member.number))?;
                self.outcomes.lock()[clock.tenth()].answered += 1;
                return Ok(());
            }
            Ok((body, reply)) => format!("{} {}", reply.status(), body.trim()),
            Err(error) => error.to_string(),
        };
        self.outcomes.lock()[clock.tenth()].unanswered += 1;
        self.cluster.note(&format!("process {} gives no answer: {cause}", member.number))
    }

    fn follow(&self, before: Seen, txid: u64, views: Option<u64>) -> Result<()> {
        ensure!(txid >= before.txid, "its txid is {txid}, and an earlier answer had {}", before.txid);
        let mut seen = self.seen.lock();
        seen.txid = seen.txid.max(txid);
        if let Some(views) = views {
            let (new, old) = (Count { txid, views }, before.count);
            let follows = if txid == old.txid { views == old.views } else { views >= old.views };
            ensure!(follows, "{new:?} comes after {old:?}");
            seen.count = seen.count.max(new);
        }
        Ok(())
    }

    /// Waits until the cluster itself has counted them.
    pub fn wait_for(&self, views: u64, clock: &Clock) -> Result<()> {
        let counted = || self.seen.lock().count.views;
        let what = format!("{} has counted {views} views", self.cluster.job);
        while let before = counted()
            && before < views
            && !clock.is_stopped()
        {
            let moved = wait_until(&what, || Ok((counted() > before || clock.is_stopped()).then_some(())));
            moved.with_context(|| format!("the count stands still at {before}"))?;
        }
        Ok(())
    }
}

/// Checks an answer by itself, and gives the number of views if it has that.
type Reader = fn(&Value) -> Result<Option<u64>>;

fn sql_views(rows: &Value) -> Result<Option<u64>> {
    let row = &rows[0];
    ensure!(row[0] == row[1] && row[2] == row[3], "the views are of different batches");
    Ok(Some(row[0].as_u64().unwrap_or(0)))
}

fn shop_page(rows: &Value) -> Result<Option<u64>> {
    let spent = rows.as_array().context("it has no rows")?.iter().map(|row| row[1].as_i64());
    ensure!(spent.rev().is_sorted(), "the page is out of order");
    Ok(None)
}

fn shop_views(state: &Value) -> Result<Option<u64>> {
    Ok(Some(state["entries"][0]["value"].as_u64().unwrap_or(0)))
}
