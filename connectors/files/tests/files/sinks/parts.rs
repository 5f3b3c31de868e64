//! Rows that the workers stage.

use leister::Change;
use leister::sink::FileSink;
use leister::testing::{Driver, Fault, TestSpout};
use tempfile::TempDir;

use super::files;

#[test]
fn the_rows_of_several_commits_share_a_file_and_keep_their_labels() {
    let (folder, input) = (TempDir::new().unwrap(), TestSpout::<String>::new());
    let (mut driver, ()) = Driver::start(|topology| {
        let changes = topology.new_stream("in", input.clone()).map(|text| Change::Insert((text,)));
        changes.sink_in_parts(
            "rows",
            FileSink::csv(folder.path()).allow_formulas().with_txid().with_operation(),
        );
    })
    .unwrap();
    let first = driver.feed(&input, ["=a".to_owned()]).unwrap();
    assert_eq!(files(folder.path()), []);
    driver.inject(Fault::CrashAfterCommit);
    driver.feed(&input, ["b".to_owned()]).unwrap();
    driver.shutdown().unwrap();
    let [(name, text)] = &files(folder.path())[..] else { panic!("{:?}", files(folder.path())) };
    assert!(name.starts_with(&format!("rows-{first:020}.")) && name.ends_with(".csv"), "{name}");
    assert_eq!(*text, format!("{first},insert,=a\n{},insert,b\n", first + 1));
}
