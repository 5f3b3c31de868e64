//! What the jobs must give: by DuckDB for the shop, and by plain loops for `job.sql`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use harness::measure::run;
use leister::time::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::input::files;
use crate::jobs::Job;
use crate::programs::duckdb;

const HOUR: i64 = 3_600_000;
const TO_PAY: i64 = HOUR / 4;

#[derive(Deserialize)]
struct View {
    id: String,
    ts: Timestamp,
    visitor: String,
    url: String,
}

#[derive(Deserialize)]
struct Order {
    ts: Timestamp,
    order: String,
    kind: String,
    currency: String,
    cents: i64,
}

#[derive(Deserialize)]
struct Payment {
    ts: Timestamp,
    order: String,
    ok: bool,
}

pub struct Oracle {
    shop: PathBuf,
    sql: Vec<Value>,
    views: u64,
    distinct_views: u64,
}

/// Gives the number of damaged lines.
fn read<T: DeserializeOwned>(events: &Path, stream: &str, mut take: impl FnMut(T)) -> Result<usize> {
    let mut damaged = 0;
    for file in files(events, stream)? {
        for line in fs::read_to_string(file)?.lines() {
            serde_json::from_str(line).map_or_else(|_| damaged += 1, &mut take);
        }
    }
    Ok(damaged)
}

impl Oracle {
    pub fn of(events: &Path, folder: &Path) -> Result<Self> {
        let shop = folder.join("truth.db");
        run(duckdb("compute").args([events, &shop]))?;

        let (mut ids, mut urls) = (HashSet::new(), HashMap::<String, u64>::new());
        let mut hours = HashMap::<i64, (u64, HashSet<String>)>::new();
        let mut damaged = read(events, "views", |view: View| {
            ids.insert(view.id);
            *urls.entry(view.url).or_default() += 1;
            let (views, visitors) = hours.entry(view.ts.as_millis() / HOUR * HOUR).or_default();
            *views += 1;
            visitors.insert(view.visitor);
        })?;
        let mut payments = HashMap::<String, Vec<i64>>::new();
        damaged += read(events, "payments", |payment: Payment| {
            payments.entry(payment.order).or_default().extend(payment.ok.then(|| payment.ts.as_millis()));
        })?;
        let mut paid = HashMap::<String, (u64, i64)>::new();
        damaged += read(events, "orders", |order: Order| {
            for time in payments.get(&order.order).into_iter().flatten() {
                if order.kind == "placed" && (0..=TO_PAY).contains(&(time - order.ts.as_millis())) {
                    let (pairs, cents) = paid.entry(order.currency.clone()).or_default();
                    (*pairs, *cents) = (*pairs + 1, *cents + order.cents);
                }
            }
        })?;

        let mut ranked = Vec::from_iter(&urls);
        ranked.sort_by_key(|&(url, views)| (Reverse(views), url));
        let mut sql = vec![json!({"damaged": damaged})];
        sql.extend(ranked.iter().map(|(url, views)| json!({"url": url, "views": views})));
        sql.extend(ranked.iter().take(10).map(|(url, views)| json!({"best": url, "views": views})));
        for (currency, (pairs, cents)) in paid {
            sql.push(json!({"currency": currency, "pairs": pairs, "cents": cents}));
        }
        for (start, (views, visitors)) in hours {
            sql.push(json!({"start": start, "views": views, "visitors": visitors.len()}));
        }
        Ok(Self { shop, sql, views: urls.values().sum(), distinct_views: ids.len() as u64 })
    }

    /// How many views the job counts in the end.
    pub fn views(&self, job: Job) -> u64 {
        match job {
            Job::Shop => self.distinct_views,
            Job::Sql => self.views,
        }
    }

    /// Checks what a job has written to its folder, and what its last process has printed.
    pub fn check(&self, job: Job, folder: &Path, printed: &str) -> Result<()> {
        if job == Job::Shop {
            return run(duckdb("check").args([&self.shop, folder]).arg("urls")).map(drop);
        }
        let mut lines = printed.to_owned();
        for file in files(folder, "hourly")? {
            if file.extension().is_some_and(|it| it == "jsonl") {
                lines += &fs::read_to_string(file)?;
            }
        }
        let mut surplus = BTreeMap::<String, i64>::new();
        let mut count = |mut row: Value, copies| {
            row.sort_all_objects();
            *surplus.entry(row.to_string()).or_default() += copies;
        };
        for line in lines.lines().filter(|line| !line.is_empty()) {
            count(serde_json::from_str(line)?, 1);
        }
        self.sql.iter().for_each(|row| count(row.clone(), -1));
        surplus.retain(|_, copies| *copies != 0);
        let some = surplus.iter().take(10).map(|(row, copies)| format!("\n{copies:+} {row}"));
        ensure!(surplus.is_empty(), "{} rows of {job} differ:{}", surplus.len(), String::from_iter(some));
        Ok(())
    }
}
