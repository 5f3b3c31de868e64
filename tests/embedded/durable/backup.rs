use std::sync::mpsc;

use leister::ErrorKind;
use leister::store::EmbeddedStore;

use super::{commit, files, last_commit};

const KEYS: u32 = 1000;

#[test]
fn a_backup_taken_during_writes_is_one_commit_and_resumes() {
    let dir = tempfile::tempdir().unwrap();
    let store = &EmbeddedStore::open_with_cache(dir.path().join("live"), 0).unwrap();
    let (committed, commits) = mpsc::sync_channel(2);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            (1..)
                .map(|txid| (commit(store, txid, KEYS, 128), committed.send(txid)))
                .find(|sent| sent.1.is_err())
        });
        for acknowledged in commits.into_iter().step_by(6).take(3) {
            let dest = dir.path().join(acknowledged.to_string());
            store.backup(&dest).unwrap();
            let restored = EmbeddedStore::open(&dest).unwrap();
            let txid = last_commit(&restored, KEYS);
            assert!(txid >= acknowledged);
            commit(&restored, txid + 1, KEYS, 8);
            restored.compact().unwrap();
            assert_eq!(last_commit(&restored, KEYS), txid + 1);
        }
    });
}

#[test]
fn a_backup_refuses_a_folder_that_holds_anything() {
    let dir = tempfile::tempdir().unwrap();
    let dest = tempfile::tempdir().unwrap();
    let store = EmbeddedStore::open(&dir).unwrap();
    std::fs::write(dest.path().join("notes.txt"), "mine").unwrap();
    let before = files(dest.path());
    for dest in [&dest, &dir] {
        let error = store.backup(dest).unwrap_err();
        assert!(error.kind() == ErrorKind::Config && error.to_string().contains("is not empty"), "{error:?}");
    }
    assert!(files(dest.path()) == before);
    commit(&store, 1, 1, 8);
}
