//! A prepared batch is repeated exactly, or not at all.

use leister::spout::{Batch, FileSpout, Positions, Spout};
use leister::{Error, ErrorKind};

use crate::driver::{Driver, Folder, gzip, joined, numbered};

fn repeat(driver: &mut Driver<FileSpout>, end: &Positions) -> Result<String, Error> {
    driver.open()?;
    let mut batch = Batch::new(driver.txid + 1, Default::default(), 1, 1);
    driver.spout.repeat_batch(end, &mut batch)?;
    let cut = batch.into_cut();
    assert_eq!(&cut.moves, end);
    Ok(joined(&driver.commit(cut)?))
}

#[test]
fn a_batch_is_repeated_in_its_order_after_its_files_grew_and_rotated() {
    let folder = Folder::new();
    folder.write("a", "a1\na2\n");
    folder.write("b", "b1\nb2");
    let mut driver = Driver::new(folder.lines());
    driver.room = 1;
    assert_eq!(joined(&driver.batch().unwrap()), "a1");
    driver.room = 100;
    let end = driver.cut().unwrap().moves;

    folder.write("z.gz", gzip("a1\na2\na3\n"));
    folder.remove("a");
    folder.append("b", "\nb3\n");
    folder.write("0", "new\n");
    assert_eq!(repeat(&mut driver, &end).unwrap(), "a2 b1 b2");
    assert_eq!(driver.text(), "new b3 a3");
}

#[test]
fn a_range_that_is_gone_or_changed_is_an_error() {
    let text = numbered("line", 2000);
    for now in [None, Some(text[..100].to_owned()), Some(text.replace("line1000", "LINE1000"))] {
        let folder = Folder::new();
        folder.write("log", &text);
        let mut driver = Driver::new(folder.lines());
        let end = driver.cut().unwrap().moves;
        match now {
            Some(text) => drop(folder.write("log", text)),
            None => folder.remove("log"),
        }
        let error = repeat(&mut driver, &end).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input);
        assert!(error.to_string().contains("lines 1 to 2000 of"), "{error}");
    }
}

#[test]
fn the_refusal_of_a_file_is_repeated() {
    let folder = Folder::new();
    folder.write("a", "a\n");
    folder.write("b.pdf", "%PDF-1.7\n");
    let mut driver = Driver::new(folder.lines());
    let end = driver.cut().unwrap().moves;
    assert_eq!(repeat(&mut driver, &end).unwrap(), "a");
    assert_eq!(driver.rejected.len(), 1);
    assert_eq!(driver.text(), "");
    assert_eq!(driver.rejected.len(), 1);
}
