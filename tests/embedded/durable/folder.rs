use std::fs;
use std::path::Path;

use leister::store::{EmbeddedStore, Fence, Store};
use leister::{Error, ErrorKind};

use super::{commit, files, last_commit, specs};

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, Error>, kind: ErrorKind, path: &Path, cause: &str) {
    let error = outcome.unwrap_err();
    let message = error.to_string();
    let name = path.file_name().unwrap().to_str().unwrap();
    assert!(error.kind() == kind && message.contains(name) && message.contains(cause), "{error:?}");
}

#[test]
fn a_folder_is_locked_until_its_last_handle_is_dropped() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path().join("made/on demand");
    let store = EmbeddedStore::open(&dir).unwrap();
    commit(&store, 1, 10, 8);
    let map = store.open(&specs()[1]).unwrap();
    drop(store);
    let before = files(&dir);
    assert_refused(EmbeddedStore::open(&dir), ErrorKind::Config, &dir, "is in use");
    assert_refused(EmbeddedStore::open_read_only(&dir), ErrorKind::Config, &dir, "is in use");
    assert!(files(&dir) == before);
    drop(map);
    assert_eq!(last_commit(&EmbeddedStore::open(&dir).unwrap(), 10), 1);
}

#[test]
fn readers_share_a_folder_and_change_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    commit(&EmbeddedStore::open(dir).unwrap(), 1, 10, 8);
    let before = files(dir);
    let readers = [(); 2].map(|()| EmbeddedStore::open_read_only(dir).unwrap());
    assert_eq!(readers.each_ref().map(|reader| last_commit(reader, 10)), [1, 1]);
    assert_refused(EmbeddedStore::open(dir), ErrorKind::Config, dir, "is in use");
    let raised = readers[0].open(&specs()[0]).unwrap().raise_fence(Fence::new(1, 1));
    for outcome in [raised, readers[0].delete(&specs()[1]), readers[0].compact().map_err(Into::into)] {
        assert_refused(outcome.map_err(Error::from), ErrorKind::Config, dir, "read only");
    }
    drop(readers);
    assert!(files(dir) == before);
}

#[test]
fn a_path_that_cannot_be_a_data_folder_is_refused_untouched() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    let config = ErrorKind::Config;
    let file = dir.join("notes.txt");
    let below = dir.join("notes.txt/data");
    let missing = dir.join("missing");
    fs::write(&file, "mine").unwrap();
    let before = files(dir);
    assert_refused(EmbeddedStore::open(&file), config, &file, "is not a folder");
    assert_refused(EmbeddedStore::open(&below), config, &below, "cannot be written");
    assert_refused(EmbeddedStore::open_read_only(&file), config, &file, "is not a folder");
    assert_refused(EmbeddedStore::open_read_only(&missing), config, &missing, "cannot be read");
    assert_refused(EmbeddedStore::open_read_only(dir), config, dir, "is not a data folder");
    assert_eq!(EmbeddedStore::open("").unwrap_err().kind(), config);
    assert!(files(dir) == before);
}

#[test]
fn a_cut_or_foreign_data_file_is_never_taken_for_a_new_store() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    let data = dir.join("leister.db");
    commit(&EmbeddedStore::open(dir).unwrap(), 1, 1000, 8);
    let whole = fs::read(&data).unwrap();
    let zeroed = [&whole[..4096], &vec![0; whole.len() - 4096]].concat();
    for bytes in [&[], &whole[..4096], &whole[..4100], &whole[..whole.len() / 2], &zeroed, &[b'x'; 9000]] {
        fs::write(&data, bytes).unwrap();
        assert_refused(EmbeddedStore::open(dir), ErrorKind::Corrupt, dir, "is damaged");
        assert_refused(EmbeddedStore::open_read_only(dir), ErrorKind::Corrupt, dir, "is damaged");
        assert!(fs::read(&data).unwrap() == bytes);
    }
}

#[test]
fn a_creation_that_was_cut_short_starts_again_but_a_backup_does_not() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    fs::write(dir.join("leister.unfinished-backup"), "half").unwrap();
    assert_refused(EmbeddedStore::open(dir), ErrorKind::Config, dir, "never finished");
    fs::rename(dir.join("leister.unfinished-backup"), dir.join("leister.new")).unwrap();
    commit(&EmbeddedStore::open(dir).unwrap(), 1, 1, 8);
    assert_eq!(files(dir).into_keys().collect::<Vec<_>>(), ["leister.db", "leister.lock"]);
}
