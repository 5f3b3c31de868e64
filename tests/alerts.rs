//! Each alert of the manual fires when its fault is caused. Kafka's turn is in its connector's tests.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

use harness::alerts::{Prometheus, documented};
use harness::eventually;
use harness::programs::{Folder, Run, Started};
use harness::proxy::{Fault, Proxy};
use test_postgres::{Postgres, postgres_url};
use test_redis::Redis;

const FAILING: &str = "Failing";
const WAITING: &str = "Input waits and nothing commits";
const HANGING: &str = "A write hangs";
const UNREADABLE: &str = "Input cannot be read";
const REJECTED: &str = "Records set aside";
const LATE: &str = "Late tuples";
const STUCK: &str = "Windows stay open";
const FUTURE: &str = "A date in the future";

const SERVE: &str = "in --serve --http 127.0.0.1:0 --workers 2";

fn watch(job: &mut Started, records: u64) -> Prometheus {
    let prometheus = Prometheus::scraping(&job.url());
    eventually("the input is committed", || {
        prometheus.holds(&format!("leister_spout_records_total == {records}"))
    });
    prometheus
}

fn count_into(folder: &Folder, store: &str) -> (Started, Prometheus) {
    folder.append("in/a.txt", "cat\n");
    let mut job = folder.leister(&format!("wordcount {SERVE} --thrift off --store {store}")).start();
    let prometheus = watch(&mut job, 1);
    prometheus.expect(&[]);
    (job, prometheus)
}

fn lag_climbs(folder: &Folder, prometheus: &Prometheus) {
    for bytes in [400, 800] {
        folder.append("in/a.txt", "dog\n".repeat(100));
        eventually("the lag climbs", || prometheus.holds(&format!("leister_spout_lag_bytes == {bytes}")));
    }
}

#[test]
fn every_alert_is_among_those_tested() {
    let names: Vec<_> = documented().into_iter().map(|(name, _)| name).collect();
    assert_eq!(names, [FAILING, WAITING, HANGING, UNREADABLE, REJECTED, LATE, STUCK, FUTURE]);
}

#[test]
fn redis_is_killed_and_its_input_goes_away() {
    let (mut redis, folder) = (Redis::start(), Folder::new());
    let (_job, prometheus) = count_into(&folder, &redis.url());
    redis.crash();
    lag_climbs(&folder, &prometheus);
    prometheus.expect(&[FAILING, WAITING]);
    redis.resume();
    prometheus.expect(&[]);
    std::fs::rename(folder.path("in"), folder.path("away")).unwrap();
    prometheus.expect(&[UNREADABLE]);
}

#[test]
fn postgres_freezes_crashes_and_refuses_a_key() {
    let (mut postgres, folder) = (Postgres::start(), Folder::new());
    let proxy = Proxy::to(postgres.server.port);
    let (_job, prometheus) = count_into(&folder, &postgres_url(proxy.port));
    eventually("the table has a size", || prometheus.holds("leister_state_disk_bytes > 8000"));
    proxy.arm("excluded.previous", Fault::Freeze);
    folder.append("in/a.txt", "cat\n");
    prometheus.expect(&[WAITING, HANGING]);
    proxy.thaw();
    prometheus.expect(&[]);

    postgres.crash();
    lag_climbs(&folder, &prometheus);
    prometheus.expect(&[FAILING, WAITING]);
    postgres.resume();
    folder.append("in/a.txt", "x".repeat(3000) + "\n");
    prometheus.expect(&[REJECTED]);
}

#[test]
fn a_partition_falls_quiet_a_date_is_wrong_and_a_tuple_is_late() {
    let folder = Folder::new();
    let hit = |year: u32| format!("192.0.2.1 - - [01/Mar/{year}:09:00:00 +0000] \"GET / HTTP/1.1\" 200 5\n");
    folder.append("in/old.log", hit(2020));
    folder.append("in/new.log", hit(2026));
    let mut job = folder.example("daily_sessions", SERVE).start();
    let prometheus = watch(&mut job, 2);
    prometheus.expect(&[STUCK]);
    assert!(prometheus.holds(r#"leister_watermark_holder{state="visits",partition=~"logs/old.log.*"}"#));
    assert!(prometheus.holds("leister_next_close_seconds - leister_watermark_seconds == 32 * 60"));

    folder.append("in/old.log", hit(2162));
    folder.append("in/new.log", hit(2162));
    prometheus.expect(&[FUTURE]);
    folder.append("in/new.log", hit(2026));
    prometheus.expect(&[LATE, FUTURE]);
}
