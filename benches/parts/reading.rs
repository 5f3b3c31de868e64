//! Reading a file of records, beside the loop that one would write by hand.

use std::fs::File;
use std::hint::black_box;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use criterion::{Criterion, Throughput};
use leister::spout::Piece;
use leister::time::Timestamp;
use leister_formats::{Chunk, Format, Layout, MAX_RECORD_BYTES, ProgressTracker, Segment, Splitter};

#[derive(serde::Serialize, serde::Deserialize)]
struct Sale {
    user: String,
    url: String,
    cents: i64,
    share: f64,
    time: Timestamp,
}

fn sales() -> Vec<Sale> {
    let mut rng = fastrand::Rng::with_seed(1);
    let sale = |number: i64| Sale {
        user: format!("{:036x}", rng.u128(..)),
        url: format!("https://shop.example/p/item-{}", rng.u32(..50_000)),
        cents: rng.i64(1..100_000),
        share: f64::from(rng.u8(..100)) / 100.0,
        time: Timestamp::from_millis(1_772_373_600_000 + 37 * number),
    };
    (0..100_000).map(sale).collect()
}

/// Cuts a file into pieces and decodes them, on this thread. Gives the sum of the cents.
fn read_with(format: &Format<Sale>, path: &Path) -> anyhow::Result<i64> {
    let options = Arc::new(format.options());
    let framing = options.framing()?;
    let mut start = Vec::new();
    File::open(path)?.take(4096).read_to_end(&mut start)?;
    let layout = format.has_layout().then(|| Layout::find(&start, false, framing, &options).ok()).flatten();
    let (decoder, framing) = format.decoder(options, framing, layout);
    let mut splitter =
        Splitter::new(File::open(path)?, framing, MAX_RECORD_BYTES, true, ProgressTracker::default());
    let mut cents = 0;
    while let Some(segment) = splitter.next(usize::MAX, usize::MAX)? {
        if let Segment::Records { bytes, records, first_line, continued } = segment {
            let chunk = Chunk { framing, source: "sales".into(), first_line, continued };
            let (bytes, decoder) = (bytes.to_vec(), decoder.clone());
            let piece = Piece::new("sales", records, move |out| {
                chunk.decode(&bytes, &decoder, out);
                Ok(())
            });
            piece.read(&mut |sale| cents += black_box(sale).cents, &mut |bad| panic!("{bad}"))?;
        }
    }
    Ok(cents)
}

fn serde_json_loop(path: &Path) -> anyhow::Result<i64> {
    let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
    let (mut line, mut cents) = (String::new(), 0);
    while file.read_line(&mut line)? > 0 {
        cents += black_box(serde_json::from_str::<Sale>(&line)?).cents;
        line.clear();
    }
    Ok(cents)
}

fn csv_loop(path: &Path) -> anyhow::Result<i64> {
    csv::Reader::from_path(path)?.deserialize::<Sale>().map(|sale| Ok(black_box(sale?).cents)).sum()
}

fn write_sales(sales: &[Sale], [json, plain, quoted]: &[PathBuf; 3]) -> anyhow::Result<()> {
    std::fs::write(json, leister_formats::encode_json_lines(sales)?)?;
    for (path, quotes) in [(plain, csv::QuoteStyle::Never), (quoted, csv::QuoteStyle::NonNumeric)] {
        let mut file = csv::WriterBuilder::new().quote_style(quotes).from_path(path)?;
        sales.iter().try_for_each(|sale| file.serialize(sale))?;
        file.flush()?;
    }
    Ok(())
}

pub fn reading(criterion: &mut Criterion) {
    let sales = sales();
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("a folder is made");
    let paths = ["JSON Lines", "CSV", "quoted CSV"].map(|name| folder.path().join(name));
    write_sales(&sales, &paths).expect("the files are written");
    let cents: i64 = sales.iter().map(|sale| sale.cents).sum();
    let mut group = criterion.benchmark_group("read");
    group.throughput(Throughput::Elements(sales.len() as u64)).sample_size(20);
    let mut time = |name: &str, read: &dyn Fn() -> anyhow::Result<i64>| {
        group.bench_function(name, |bencher| bencher.iter(|| assert_eq!(read().expect("it reads"), cents)));
    };
    let [json, plain, quoted] = &paths;
    time("JSON Lines", &|| read_with(&Format::json_lines(), json));
    time("JSON Lines by serde_json", &|| serde_json_loop(json));
    time("CSV", &|| read_with(&Format::csv(), plain));
    time("CSV by csv", &|| csv_loop(plain));
    time("quoted CSV", &|| read_with(&Format::csv(), quoted));
    time("quoted CSV by csv", &|| csv_loop(quoted));
}
