//! Generated page views: two hours of JSON Lines, in four files in time order.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use harness::corpus::Zipf;
use serde::{Deserialize, Serialize};

pub const EVENTS: usize = 4_000_000;
pub const MINUTE: i64 = 60_000;
const FILES: usize = 4;
const URLS: usize = 50_000;
const USERS: usize = 200_000;
const ACTIVE_USERS: usize = 2_000;
const FIRST_TIME: i64 = 1_767_225_600_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Event {
    pub user: String,
    pub url: String,
    pub amount: i64,
    pub time: i64,
}

/// The events' folder in `cache`, which is written on first use.
pub fn folder(cache: &str) -> anyhow::Result<PathBuf> {
    let folder = Path::new(cache).join(format!("events-{EVENTS}"));
    if !folder.exists() {
        let unfinished = folder.with_extension("part");
        fs::create_dir_all(&unfinished)?;
        write(&unfinished)?;
        fs::rename(unfinished, &folder)?;
    }
    Ok(folder)
}

fn uuid(rng: &mut fastrand::Rng) -> String {
    let hex = format!("{:032x}", rng.u128(..));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

fn write(folder: &Path) -> anyhow::Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    let users: Vec<String> = (0..USERS).map(|_| uuid(&mut rng)).collect();
    let urls: Vec<String> =
        (0..URLS).map(|item| format!("https://shop.example/category/{}/item/{item}", item % 97)).collect();
    let popularity = Zipf::new(URLS, 1.0);
    for part in 0..FILES {
        let mut file = BufWriter::new(File::create(folder.join(format!("part-{part}.jsonl")))?);
        for number in part * EVENTS / FILES..(part + 1) * EVENTS / FILES {
            let event = Event {
                user: users[number * (USERS - ACTIVE_USERS) / EVENTS + rng.usize(..ACTIVE_USERS)].clone(),
                url: urls[popularity.draw(rng.f64())].clone(),
                amount: rng.i64(1..10_000),
                time: FIRST_TIME + number as i64 * 120 * MINUTE / EVENTS as i64,
            };
            serde_json::to_writer(&mut file, &event)?;
            file.write_all(b"\n")?;
        }
        file.into_inner()?.sync_all()?;
    }
    Ok(())
}
