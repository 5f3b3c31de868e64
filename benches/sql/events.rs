//! Nexmark's events as JSON Lines: two files that are each in time order, and the table of q13.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use leister_core::time::Timestamp;
use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::Event;
use serde_json::json;

/// As Flink's JSON format spells it.
fn time(millis: u64) -> String {
    Timestamp::from_millis(millis as i64).to_string().replace('T', " ").replace('Z', "")
}

/// With its fields in this order, which a `json!` object would not keep.
macro_rules! row {
    ($($name:literal: $value:expr),*) => {
        format!("{{{}}}", [$(format!("\"{}\":{}", $name, json!($value))),*].join(","))
    };
}

fn line(event: Event) -> String {
    let (kind, name, row) = match event {
        Event::Person(it) => (
            0,
            "person",
            row!("id": it.id, "name": it.name, "emailAddress": it.email_address,
            "creditCard": it.credit_card, "city": it.city, "state": it.state, "dateTime": time(it.date_time), "extra": it.extra),
        ),
        Event::Auction(it) => (
            1,
            "auction",
            row!("id": it.id, "itemName": it.item_name, "description": it.description,
            "initialBid": it.initial_bid, "reserve": it.reserve, "dateTime": time(it.date_time), "expires": time(it.expires),
            "seller": it.seller, "category": it.category, "extra": it.extra),
        ),
        Event::Bid(it) => (
            2,
            "bid",
            row!("auction": it.auction, "bidder": it.bidder, "price": it.price, "channel": it.channel,
            "url": it.url, "dateTime": time(it.date_time), "extra": it.extra),
        ),
    };
    format!("{{\"kind\":{kind},\"{name}\":{row}}}\n")
}

/// Writes `events/` and `side_input.csv`, unless they are there.
pub fn write(folder: &Path, count: usize) -> anyhow::Result<()> {
    let side_input = folder.join("side_input.csv");
    if side_input.exists() {
        return Ok(());
    }
    std::fs::create_dir_all(folder.join("events"))?;
    let create = |name: &str| File::create(folder.join("events").join(name)).map(BufWriter::new);
    let mut files = [create("a.jsonl")?, create("b.jsonl")?];
    let config = NexmarkConfig { base_time: 1_767_225_600_000, ..NexmarkConfig::default() };
    for (number, event) in EventGenerator::new(config).take(count).enumerate() {
        files[number / 50 % 2].write_all(line(event).as_bytes())?;
    }
    files.iter_mut().try_for_each(Write::flush)?;
    Ok(std::fs::write(side_input, String::from_iter((0..10_000).map(|key| format!("{key},{key}\n"))))?)
}
