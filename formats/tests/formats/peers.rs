//! DuckDB, pyarrow, fastavro and lzop write what we read, and read what we write. `.ci/formats` installs them.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use leister::time::{TimeFormat, Timestamp};
use leister_formats::{Format, Schema, WriteFormat};
use serde_json::{Value, json};

use crate::lzo::{text, unpack};
use crate::support::{Order, order_schema, orders, read, write};

const ROWS: i64 = 2000;

fn python(task: &str, folder: &Path) {
    let python = std::env::var_os("PEERS_PYTHON").expect("run .ci/formats");
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/peers.py");
    assert!(Command::new(python).arg("-B").arg(script).arg(task).arg(folder).status().unwrap().success());
}

#[test]
#[ignore = ".ci/formats runs it"]
fn their_files_are_read() {
    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Local {
        local: Timestamp,
    }

    let folder = tempfile::tempdir().unwrap();
    python("write", folder.path());
    let expected = orders(0..ROWS);
    let files: Vec<_> =
        folder.path().join("orders").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), 17);
    for path in files {
        let format = if path.extension().unwrap() == "avro" { Format::avro() } else { Format::parquet() };
        let found: Vec<Order> = read(&format, &fs::read(&path).unwrap());
        assert_eq!(found.len(), expected.len(), "{path:?}");
        found.iter().zip(&expected).for_each(|(found, expected)| assert_eq!(found, expected, "{path:?}"));
        assert_eq!(Schema::of_file(&path).unwrap().fields[3].data_type, order_schema().fields[3].data_type);
    }

    let file = |name| fs::read(folder.path().join(name)).unwrap();
    let row = json!({
        "unsigned": u64::MAX, "tiny": -3, "id": "123e4567-e89b-12d3-a456-426614174000", "clock": "01:02:03.25",
        "local": "2026-07-01T12:00:00.123456789Z", "kind": "b", "by_number": { "1": "x" }, "nothing": null,
    });
    assert_eq!(read(&Format::<Value>::parquet(), &file("rare.parquet")), [row]);
    let in_berlin = Format::<Local>::parquet().time_format("local", TimeFormat::iso().zone("Europe/Berlin"));
    assert_eq!(read(&in_berlin, &file("rare.parquet"))[0].local.to_string(), "2026-07-01T10:00:00.123Z");
    assert_eq!(
        read(&Format::<Value>::parquet(), &file("int96.parquet")),
        [json!({ "at": "9999-12-31T00:00:00Z" })]
    );
    assert_eq!(unpack(&file("text.sz")).unwrap(), b"to be or not\n".repeat(20_000));
}

#[test]
#[ignore = ".ci/formats runs it"]
fn they_read_our_files() {
    let folder = tempfile::tempdir().unwrap();
    for format in [WriteFormat::parquet(order_schema()), WriteFormat::avro(order_schema())] {
        let path = folder.path().join("ours").with_extension(format.extension());
        fs::write(path, write(&format, &orders(0..ROWS), 300)).unwrap();
    }
    python("check", folder.path());
}

#[test]
#[ignore = ".ci/formats runs it"]
fn the_files_of_lzop_are_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("text");
    let mut rng = fastrand::Rng::with_seed(1);
    let content = [text(6000), (0..600_000).map(|_| rng.u8(..)).collect()].concat();
    fs::write(&path, &content).unwrap();
    for option in ["-1", "-3", "-9", "--crc32", "--no-checksum"] {
        let file = Command::new("lzop").args(["-c", option]).arg(&path).output().unwrap().stdout;
        assert!(unpack(&file).unwrap() == content, "{option}");
        let index = leister_formats::lzo::index(&file[..]).unwrap();
        let mut found = Vec::new();
        for part in [0..100_000, 100_000..u64::MAX] {
            let mut part = leister_formats::lzo::Part::open(Arc::new(file.clone()), &index, part).unwrap();
            assert!(std::io::copy(&mut part, &mut found).unwrap() > 0);
        }
        assert!(found == content, "{option}");
    }
}
