//! The examples `shop` and `checkout`, against recomputations from random input.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use fastrand::Rng;
use harness::programs::{Folder, Run, eventually};
use leister::time::Timestamp;
use serde_json::{Value, json};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// 2026-03-31T20:00:00Z. In Berlin, April begins two hours later.
const START: i64 = 1_774_987_200_000;
const APRIL: i64 = START + 2 * HOUR;

fn at(time: i64) -> Timestamp {
    Timestamp::from_millis(time)
}

fn floor(time: i64, unit: i64) -> Timestamp {
    at(time - time % unit)
}

fn sums<K: Ord>(rows: impl Iterator<Item = (K, i64)>) -> Vec<(K, i64)> {
    let mut sums = BTreeMap::new();
    rows.for_each(|(key, number)| *sums.entry(key).or_default() += number);
    sums.into_iter().collect()
}

/// The rows in the order of their arrival, which is under a minute after their time.
fn shuffled(rng: &mut Rng, rows: Vec<(i64, Value)>) -> Vec<(i64, Value)> {
    let mut rows: Vec<_> = rows.into_iter().map(|(time, row)| (time + rng.i64(0..MINUTE), row)).collect();
    rows.sort_by_key(|row| row.0);
    rows
}

#[test]
fn checkout_matches_a_recomputation() {
    assert_eq!(Folder::new().example("checkout", "").ok(), "2026-03-01T14:00:00Z\t2\t1220\t950\n");

    let mut rng = Rng::with_seed(1);
    let cents = |time: i64| 50 + (time - START) / (5 * MINUTE);
    let rate =
        |time| (time, json!({"type": "rate", "time": at(time), "currency": "USD", "cents": cents(time)}));
    let mut events: Vec<_> = (0..60).map(|step| rate(START + step * 5 * MINUTE)).collect();
    let mut paid = Vec::new();
    for id in 0..300 {
        let [seen, wait, delay] = [200, 34, 18].map(|most| rng.i64(0..most) * MINUTE);
        let (viewed, ordered, amount) = (START + seen, START + seen + wait, rng.i64(1..90));
        let order = json!({"type": "order", "time": at(ordered), "id": id, "view": id, "currency": "USD", "amount": amount});
        events.push((viewed, json!({"type": "view", "time": at(viewed), "id": id})));
        events.push((ordered, order));
        events.push((ordered + delay, json!({"type": "payment", "time": at(ordered + delay), "order": id})));
        if wait <= 30 * MINUTE && delay <= 15 * MINUTE {
            paid.push((ordered + delay, amount * cents(ordered)));
        }
    }
    let mut expected = String::new();
    for (hour, count) in sums(paid.iter().map(|&(time, _)| (floor(time, HOUR), 1))) {
        let minutes = sums(paid.iter().copied().filter(|&(time, _)| floor(time, HOUR) == hour));
        let cents = || minutes.iter().map(|minute| minute.1);
        writeln!(expected, "{hour}\t{count}\t{}\t{}", cents().sum::<i64>(), cents().max().unwrap()).unwrap();
    }
    let folder = Folder::new();
    shuffled(&mut rng, events).iter().for_each(|(_, row)| folder.append("in", format!("{row}\n")));
    for args in ["in", "in --workers 3 --batch-lines 17"] {
        assert_eq!(folder.example("checkout", args).ok(), expected);
    }
}

struct Sale {
    id: String,
    time: i64,
    customer: usize,
    item: (String, i64),
    /// After its correction and its refund.
    eur: i64,
}

/// What has happened in the shop. Visitors from `CUSTOMERS` on are strangers.
#[derive(Default)]
struct History {
    views: Vec<(i64, usize, String)>,
    sales: Vec<Sale>,
    /// A time, a customer, an order, and whether it went through.
    payments: Vec<(i64, usize, String, bool)>,
    order_events: usize,
}

const CUSTOMERS: usize = 25;

fn name(visitor: usize) -> String {
    format!("c{visitor:02}")
}

/// It names the customer's currency too.
fn country(customer: usize) -> &'static str {
    ["CH", "SE", "US"][customer % 3]
}

fn micro_eur(customer: usize, time: i64) -> i64 {
    500_000 + customer as i64 % 3 * 200_000 + (time - START) / (10 * MINUTE) * 1234
}

impl History {
    fn write(folder: &Folder, rng: &mut Rng) -> Self {
        let mut all = Self::default();
        let url = |rng: &mut Rng| format!("/{}", rng.u8(0..14));
        for _ in 0..900 {
            all.views.push((START + rng.i64(0..360) * MINUTE, rng.usize(0..2 * CUSTOMERS), url(rng)));
        }
        let mut orders = Vec::new();
        for number in 0..200 {
            let (id, time, customer) =
                (format!("o{number}"), START + rng.i64(0..300) * MINUTE, rng.usize(0..CUSTOMERS));
            let item = (url(rng), rng.i64(1..4));
            let mut event = |time, kind: &str, version: u32, cents: i64| {
                let row = json!({
                    "order": id, "kind": kind, "version": version, "customer": name(customer),
                    "currency": country(customer), "cents": cents, "items": [{"url": item.0, "qty": item.1}],
                });
                orders.push((time, row));
                cents
            };
            let mut cents = event(time, "placed", 0, rng.i64(1000..9000));
            if number % 4 == 0 {
                cents = event(time + rng.i64(0..3 * HOUR), "corrected", 1, rng.i64(1000..9000));
            }
            if number % 3 == 0 {
                cents -= event(time + rng.i64(0..3 * HOUR), "refunded", 0, rng.i64(1..1000));
            }
            // The odd milliseconds keep a customer's payments apart.
            let mut tried = time + rng.i64(0..14) * MINUTE + number;
            for ok in std::iter::repeat_n(false, rng.usize(0..5)).chain([rng.u8(0..9) > 0]) {
                all.payments.push((tried, customer, id.clone(), ok));
                tried += rng.i64(1..200) * 1000;
            }
            all.sales.push(Sale {
                id,
                time,
                customer,
                item,
                eur: cents * micro_eur(customer, time) / 1_000_000,
            });
        }
        all.order_events = orders.len();
        all.payments.sort();

        let views =
            all.views.iter().map(|(time, who, url)| (*time, json!({"visitor": name(*who), "url": url})));
        let payments = all.payments.iter();
        let payments = payments
            .map(|(time, who, id, ok)| (*time, json!({"order": id, "customer": name(*who), "ok": ok})));
        let rates = (0..150).map(|step| {
            let (who, time) = (step % 3, START + step as i64 / 3 * 10 * MINUTE);
            (time, json!({"currency": country(who), "micro_eur": micro_eur(who, time)}))
        });
        let streams = [
            ("views", views.collect()),
            ("orders", orders),
            ("payments", payments.collect()),
            ("rates", rates.collect()),
        ];
        for (stream, rows) in streams {
            let mut sent = Vec::new();
            for (id, (time, mut row)) in rows.into_iter().enumerate() {
                (row["id"], row["ts"]) = (json!(id.to_string()), json!(at(time)));
                sent.extend(std::iter::repeat_n((time, row), if id % 9 == 0 { 2 } else { 1 }));
            }
            for (arrival, row) in shuffled(rng, sent) {
                let day = at(arrival).strftime("%Y%m%d", "UTC").unwrap();
                folder.append(&format!("in/{stream}/{day}.jsonl"), format!("{row}\n"));
            }
        }
        folder.append("in/customers.csv", "id,country\n");
        (0..CUSTOMERS)
            .for_each(|who| folder.append("in/customers.csv", format!("{},{}\n", name(who), country(who))));
        all
    }

    fn is_paid(&self, sale: &Sale) -> bool {
        self.payments.iter().any(|(time, _, id, ok)| *ok && *id == sale.id && time - sale.time <= 15 * MINUTE)
    }

    fn reports(&self) -> Vec<(&'static str, Value)> {
        let Self { views, sales, payments, order_events } = self;
        let revenue =
            |unit| json!(sums(sales.iter().map(|it| ((country(it.customer), floor(it.time, unit)), it.eur))));
        let mut board = sums(sales.iter().map(|sale| (name(sale.customer), sale.eur)));
        board.sort_by_key(|&(_, eur)| Reverse(eur));

        let month = |time| if time < APRIL { "2026-03" } else { "2026-04" };
        let mut invoices = BTreeMap::<_, (i64, i64)>::new();
        for &(time, who, _) in views.iter().filter(|view| view.1 < CUSTOMERS) {
            invoices.entry((name(who), month(time))).or_default().0 += 1;
        }
        sales
            .iter()
            .for_each(|it| invoices.entry((name(it.customer), month(it.time))).or_default().1 += it.eur);
        let invoice = |(key, (views, eur)): (_, (i64, i64))| json!([key, {"views": views, "eur": eur, "due": eur / 50 + (views - 10).max(0)}]);

        let follows_a_view = |sale: &&Sale| {
            let is_near = |time: i64| (0..=30 * MINUTE).contains(&(sale.time - time));
            views
                .iter()
                .any(|(time, who, url)| *who == sale.customer && *url == sale.item.0 && is_near(*time))
        };
        let ordered = || sales.iter().filter(follows_a_view);
        let stages = views.iter().map(|view| (view.0, 0)).chain(ordered().map(|sale| (sale.time, 1)));
        let stages = stages.chain(ordered().filter(|sale| self.is_paid(sale)).map(|sale| (sale.time, 2)));

        let mut top = BTreeMap::<_, Vec<_>>::new();
        for ((hour, url), units) in
            sums(sales.iter().map(|it| ((floor(it.time, HOUR), &it.item.0), it.item.1)))
        {
            top.entry(hour).or_default().push((units, url));
        }
        for best in top.values_mut() {
            best.sort_by_key(|&(units, _)| Reverse(units));
            best.truncate(10);
        }
        let berlin_day = |time| at(if time < APRIL { APRIL - DAY } else { APRIL });
        let visits: BTreeSet<_> = views.iter().map(|view| (berlin_day(view.0), view.1)).collect();
        vec![
            ("events", json!([(0, views.len()), (1, *order_events), (2, payments.len())])),
            ("minute", revenue(MINUTE)),
            ("hour", revenue(HOUR)),
            ("day", revenue(DAY)),
            ("board", json!((1..).zip(board).collect::<Vec<_>>())),
            ("invoices", invoices.into_iter().map(invoice).collect()),
            ("funnel", json!(sums(stages.map(|(time, stage)| ((floor(time, DAY), stage), 1))))),
            ("top", json!(Vec::from_iter(top))),
            ("exact", json!(sums(visits.iter().map(|visit| (visit.0, 1))))),
            ("visitors", json!(sums(visits.iter().map(|visit| (visit.0, 1))))),
            ("urls", json!(sums(views.iter().map(|view| (&view.2, 1))))),
        ]
    }

    fn alerts(&self) -> [(&'static str, Vec<Value>); 2] {
        let unpaid = self.sales.iter().filter(|sale| !self.is_paid(sale));
        let mut fraud = Vec::new();
        for who in 0..CUSTOMERS {
            let tries: Vec<_> = self.payments.iter().filter(|payment| payment.1 == who).collect();
            for run in tries.windows(4).filter(|run| run[3].0 - run[0].0 <= 5 * MINUTE) {
                if run.iter().map(|payment| payment.3).eq([false, false, false, true]) {
                    fraud.push(json!({"id": name(who), "ts": at(run[3].0)}));
                }
            }
        }
        [
            ("unpaid", unpaid.map(|sale| json!({"id": sale.id, "ts": at(sale.time)})).collect()),
            ("fraud", fraud),
        ]
    }
}

#[test]
fn shop_matches_a_recomputation() {
    let folder = Folder::new();
    let history = History::write(&folder, &mut Rng::with_seed(2));
    let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    // The last run finds its work done.
    for (out, args) in [("a", ""), ("b", "--workers 3 --batch-lines 40"), ("b", "--workers 1")] {
        assert_eq!(folder.example("shop", &format!("in --out {out} --data-dir {out}/data {args}")).ok(), "");
        for (report, expected) in history.reports() {
            let text = std::fs::read_to_string(folder.path(&format!("{out}/dump/{report}"))).unwrap();
            assert_eq!(parse(&text), expected, "{report} {args}");
        }
        for (feed, mut expected) in history.alerts() {
            let files = std::fs::read_dir(folder.path(&format!("{out}/out/{feed}"))).unwrap();
            let files =
                files.map(|file| file.unwrap().path()).filter(|it| it.extension() == Some("jsonl".as_ref()));
            let text: String = files.map(|file| std::fs::read_to_string(file).unwrap()).collect();
            let mut rows: Vec<_> = text.lines().map(parse).collect();
            rows.sort_by_key(Value::to_string);
            expected.sort_by_key(Value::to_string);
            assert!(expected.len() > 5, "{feed}");
            assert_eq!(rows, expected, "{feed} {args}");
        }
    }
}

#[test]
fn shop_takes_a_refund_out_of_its_sample() {
    let report = Folder::new().example("shop", "").ok();
    let days = r#"[[["DE","2026-03-31T00:00:00Z"],800],[["US","2026-03-31T00:00:00Z"],3800]]"#;
    assert!(report.lines().any(|line| line.strip_prefix("day\t") == Some(days)), "{report}");
}

#[test]
fn shop_serves_its_leaderboard_and_a_customers_days() {
    let folder = Folder::new();
    let mut server = folder.example("shop", "--out out --serve --http 127.0.0.1:0").start();
    let url = server.url();
    let query = |args: &str| folder.leister(&format!("query {args} --url {url}")).ok();
    // The rates of the sample end before its second order and its refund are sure of theirs.
    eventually("[[\"ada\",1200]]\n", || query("page 0"));
    assert_eq!(query("page 1"), "[]\n");
    assert_eq!(query(r#"last30 ["ada","2026-04-29T23:00:00Z"]"#), "[[\"2026-03-31T00:00:00Z\",1200]]\n");
    assert_eq!(query(r#"last30 ["ada","2026-04-30T00:00:00Z"]"#), "[]\n");
}
