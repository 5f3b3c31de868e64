//! A shop's events over 35 days, in a file for each stream and day. They come up to a minute out of order, one in a
//! hundred comes twice, a few lines are damaged, and one visitor makes a twentieth of the views.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use leister::time::Timestamp;

const MINUTE: i64 = 60_000;
const DAY: i64 = 1440 * MINUTE;
/// 2026-02-26. The days cross the ends of two months, and a change of the clocks.
const START: i64 = 1_772_064_000_000;
const END: i64 = START + 35 * DAY;

const CUSTOMERS: usize = 50_000;
const STRANGERS: usize = 300_000;
const PRODUCTS: usize = 2000;
const VIEWS: usize = 2_000_000;
const ORDERS: usize = 400_000;

/// With what each is worth at first, in millionths of a euro.
const CURRENCIES: [(&str, f64); 6] =
    [("EUR", 1e6), ("USD", 92e4), ("GBP", 117e4), ("CHF", 104e4), ("SEK", 88e3), ("PLN", 232e3)];
/// With the index of its currency.
const COUNTRIES: [(&str, usize); 10] = [
    ("DE", 0),
    ("FR", 0),
    ("ES", 0),
    ("IT", 0),
    ("NL", 0),
    ("US", 1),
    ("GB", 2),
    ("CH", 3),
    ("SE", 4),
    ("PL", 5),
];

/// The input's folder in `cache`, which is written on first use. A `scale` of 1 gives 3.2 million events.
pub fn folder(cache: &str, scale: f64) -> anyhow::Result<PathBuf> {
    let folder = Path::new(cache).join(format!("shop-x{scale}"));
    if !folder.exists() {
        let unfinished = Path::new(cache).join("shop.part");
        if unfinished.exists() {
            fs::remove_dir_all(&unfinished)?;
        }
        Shop::generate(scale).write(&unfinished)?;
        fs::rename(unfinished, &folder)?;
    }
    Ok(folder)
}

struct Shop {
    rng: Rng,
    /// With the index of each one's country.
    customers: Vec<(String, usize)>,
    products: Vec<String>,
    /// By stream, the lines with their times of arrival.
    streams: BTreeMap<&'static str, Vec<(i64, String)>>,
}

fn uuid(rng: &mut Rng) -> String {
    let hex = format!("{:032x}", rng.u128(..));
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &hex[part]).join("-")
}

/// An index, of which the low ones come far more often.
fn skewed(rng: &mut Rng, count: usize) -> usize {
    (count as f64 * rng.f64().powf(2.5)) as usize
}

/// Up to `most`, and the shorter the higher `power` is.
fn delay(rng: &mut Rng, most: i64, power: i32) -> i64 {
    1 + (rng.f64().powi(power) * most as f64) as i64
}

fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos()
}

impl Shop {
    fn generate(scale: f64) -> Self {
        let scaled = |count: usize| ((count as f64 * scale) as usize).max(1);
        let mut rng = Rng::with_seed(7);
        let customers =
            (0..scaled(CUSTOMERS)).map(|_| (uuid(&mut rng), rng.usize(..COUNTRIES.len()))).collect();
        let strangers: Vec<_> = (0..scaled(STRANGERS)).map(|_| uuid(&mut rng)).collect();
        let product = |number| {
            let aisle = ["shoes", "books", "garden", "toys"][rng.usize(..4)];
            format!("https://shop.example/p/{aisle}/item-{number:05}")
        };
        let products = (0..PRODUCTS).map(product).collect();
        let mut shop = Self { rng, customers, products, streams: BTreeMap::new() };
        let changes = CURRENCIES.map(|(currency, rate)| shop.rates(currency, rate));
        for _ in 0..scaled(VIEWS) {
            let Self { rng, customers, .. } = &mut shop;
            let visitor = match rng.f64() {
                ..0.05 => &customers[17 % customers.len()].0,
                ..0.5 => &customers[skewed(rng, customers.len())].0,
                _ => &strangers[skewed(rng, strangers.len())],
            };
            let (time, visitor, product) = (rng.i64(START..END), visitor.clone(), skewed(rng, PRODUCTS));
            shop.view(time, &visitor, product);
        }
        (0..scaled(ORDERS)).for_each(|_| shop.sale(&changes));
        shop
    }

    /// Gives the times at which the rate changes.
    fn rates(&mut self, currency: &str, mut rate: f64) -> Vec<i64> {
        let mut times = Vec::new();
        let mut time = START - 60 * MINUTE;
        while time < END {
            let at = Timestamp::from_millis(time);
            let line = format!(r#"{{"ts":"{at}","currency":"{currency}","micro_eur":{rate:.0}}}"#);
            self.streams.entry("rates").or_default().push((time, line));
            times.push(time);
            time += self.rng.i64(5..=15) * MINUTE;
            if currency != "EUR" {
                rate *= 1.0 + 0.002 * normal(&mut self.rng);
            }
        }
        times
    }

    fn event(&mut self, stream: &'static str, time: i64, fields: &str) {
        if time >= END {
            return;
        }
        let (rng, lines) = (&mut self.rng, self.streams.entry(stream).or_default());
        let line = format!(r#"{{"id":"{}","ts":"{}",{fields}}}"#, uuid(rng), Timestamp::from_millis(time));
        let arrival = time + delay(rng, 30_000, 3);
        match rng.f64() {
            ..0.01 => lines.push((arrival + delay(rng, 30_000, 1), line.clone())),
            ..0.0105 => {
                let damaged = [&line[..40], "not json", &line.replace(r#""ts":"2"#, r#""ts":"x"#), "{}"];
                lines.push((arrival, damaged[rng.usize(..damaged.len())].to_owned()));
            }
            _ => {}
        }
        lines.push((arrival, line));
    }

    fn view(&mut self, time: i64, visitor: &str, product: usize) {
        self.event("views", time, &format!(r#""visitor":"{visitor}","url":"{}""#, self.products[product]));
    }

    /// An order, with what comes before and after it.
    fn sale(&mut self, rate_changes: &[Vec<i64>]) {
        let rng = &mut self.rng.fork();
        let (customer, country) = self.customers[skewed(rng, self.customers.len())].clone();
        let currency = COUNTRIES[country].1;
        let time = match rng.f64() {
            ..0.005 => rate_changes[currency][rng.usize(20..rate_changes[currency].len())],
            _ => rng.i64(START + 50 * MINUTE..END),
        };
        let products: Vec<_> = (0..rng.u8(1..=3)).map(|_| skewed(rng, PRODUCTS)).collect();
        let item =
            |&product: &usize| format!(r#"{{"url":"{}","qty":{}}}"#, self.products[product], rng.u8(1..=3));
        let items = products.iter().map(item).collect::<Vec<_>>().join(",");
        let (id, cents) = (uuid(rng), (8.3 + 0.9 * normal(rng)).exp() + 100.0);
        let order = |kind: &str, version: u8, cents: f64, items: &str| {
            let money = format!(r#""currency":"{}","cents":{cents:.0}"#, CURRENCIES[currency].0);
            format!(
                r#""order":"{id}","kind":"{kind}","version":{version},"customer":"{customer}",{money},"items":[{items}]"#
            )
        };
        self.event("orders", time, &order("placed", 0, cents, &items));
        if rng.f64() < 0.8 {
            self.view(time - delay(rng, 40 * MINUTE, 1), &customer, products[0]);
        }
        if rng.f64() < 0.04 {
            self.event(
                "orders",
                time + delay(rng, 2 * DAY, 6),
                &order("corrected", 1, cents * (0.6 + rng.f64()), ""),
            );
        }
        if rng.f64() < 0.04 {
            self.event(
                "orders",
                time + delay(rng, 3 * DAY, 1),
                &order("refunded", 0, cents * rng.f64() / 2.0, ""),
            );
        }
        let luck = rng.f64();
        let failures = [0.01, 0.03, 0.1].iter().filter(|&&share| luck < share).count();
        let mut tried = time + delay(rng, 1_100_000, 2);
        for ok in std::iter::repeat_n(false, failures).chain((rng.f64() < 0.92).then_some(true)) {
            self.event("payments", tried, &format!(r#""order":"{id}","customer":"{customer}","ok":{ok}"#));
            tried += delay(rng, 150_000, 1);
        }
    }

    fn write(self, folder: &Path) -> anyhow::Result<()> {
        for (stream, mut lines) in self.streams {
            fs::create_dir_all(folder.join(stream))?;
            lines.sort_unstable();
            let day = |line: &(i64, String)| line.0.clamp(START, END - 1) / DAY;
            for lines in lines.chunk_by(|a, b| day(a) == day(b)) {
                let date = Timestamp::from_millis(day(&lines[0]) * DAY).strftime("%Y%m%d", "UTC")?;
                let mut file =
                    BufWriter::new(File::create(folder.join(format!("{stream}/{stream}_{date}.jsonl")))?);
                lines.iter().try_for_each(|(_, line)| writeln!(file, "{line}"))?;
                file.into_inner()?.sync_all()?;
            }
        }
        let rows = self.customers.iter().map(|(id, country)| format!("{id},{}\n", COUNTRIES[*country].0));
        Ok(fs::write(folder.join("customers.csv"), format!("id,country\n{}", rows.collect::<String>()))?)
    }
}
