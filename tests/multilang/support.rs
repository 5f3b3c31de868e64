use harness::PATIENCE;
use leister::prelude::*;
use leister::testing::collect_with;
use leister::{Error, ShellBolt};

pub const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/multilang");

/// What `child.py` is to do, and with which text.
pub type Order = (&'static str, String);

pub fn child() -> ShellBolt {
    ShellBolt::new("python3").args([format!("{HERE}/child.py")]).timeout(PATIENCE)
}

pub fn config(workers: usize) -> Config {
    Config::new().workers(workers).max_retries(0).batch_timeout(2 * PATIENCE).query_timeout(2 * PATIENCE)
}

pub fn orders(orders: &[(&'static str, &str)]) -> Vec<Order> {
    orders.iter().map(|&(order, text)| (order, text.to_owned())).collect()
}

/// What a child emits for one batch, and after that the text and cause of each tuple that it fails.
pub fn run(bolt: ShellBolt, batch: &[(&'static str, &str)]) -> Result<Vec<String>, Error> {
    let mut rows = collect_with(config(1), [orders(batch)], |orders| {
        let (good, rejected) = orders.shell_bolt::<String>(bolt);
        let rejected = rejected.map(|bad| (true, format!("{:.9} is rejected: {}", bad.tuple.1, bad.cause)));
        good.map(|row| (false, row)).union(rejected)
    })?;
    rows.sort_by_key(|&(is_rejected, _)| is_rejected);
    Ok(rows.into_iter().map(|(_, row)| row).collect())
}

#[track_caller]
pub fn assert_says(error: &Error, parts: &[&str]) {
    for part in parts {
        assert!(error.to_string().contains(part), "{part:?} is not in: {error}");
    }
}
