//! The calls that the spout and the sink make.

use std::sync::Arc;

use harness::sinks::assert_fails;
use leister::ErrorKind;
use leister_lake::{Object, Storage};

use crate::cluster::Cluster;

/// The default file system, with a client of its own.
pub fn connect() -> Arc<dyn Storage> {
    leister_hdfs::place("hdfs:///").unwrap().storage().clone()
}

/// `next` gives the storage for each page.
pub fn list(prefix: &str, next: impl Fn() -> Arc<dyn Storage>) -> Vec<Object> {
    let mut page = next().list(prefix, None).unwrap();
    let mut all = page.objects;
    while let Some(token) = page.next {
        page = next().list(prefix, Some(&token)).unwrap();
        all.append(&mut page.objects);
    }
    all
}

pub fn a_file_is_created_once_and_read_in_its_version(_: &mut Cluster) {
    let (hdfs, key) = (connect(), "once/k=São %2F.txt");
    assert_eq!(hdfs.head(key).unwrap(), None);
    assert!(hdfs.create(key, b"first".to_vec()).unwrap());
    assert!(!hdfs.create(key, b"other".to_vec()).unwrap());
    assert!(!hdfs.create(key, Vec::new()).unwrap());
    let first = hdfs.head(key).unwrap().unwrap();
    assert_eq!(list("once/", connect), std::slice::from_ref(&first));
    assert_eq!(hdfs.head("once").unwrap(), None);
    assert_eq!(hdfs.read(&first, 1..4).unwrap().unwrap(), b"irs");

    for replacement in ["later", "a"] {
        hdfs.delete(&[key.to_owned(), "once/never".to_owned()]).unwrap();
        assert_eq!(hdfs.read(&first, 1..4).unwrap(), None);
        assert!(hdfs.create(key, replacement.into()).unwrap());
        assert_eq!(hdfs.read(&first, 1..4).unwrap(), None);
    }
    assert_fails(hdfs.create(&format!("{key}/below"), Vec::new()), ErrorKind::Config, &["below"]);
    assert_fails(hdfs.create(&"x".repeat(256), Vec::new()), ErrorKind::Config, &["PathComponentTooLong"]);
}

/// It runs with Kerberos off, since a debug build encrypts slowly.
pub fn an_upload_of_several_blocks_shows_once(_: &mut Cluster) {
    let connect = || leister_hdfs::Hdfs::new().user("hdfs").place("hdfs:///").unwrap().storage().clone();
    let hdfs = connect();
    // The last ends with its block.
    for (key, size) in [("large/new/a", 3_200_000), ("large/new/b", 3 << 19)] {
        let bytes = Vec::from_iter((0..size).map(|place: u32| (place % 251) as u8));
        let mut upload = hdfs.upload(key, "large/.hidden").unwrap();
        bytes.chunks(700_001).for_each(|part| upload.write(part).unwrap());
        let sealed = upload.seal().unwrap();
        assert_eq!(hdfs.head(key).unwrap(), None);
        connect().show(key, &sealed).unwrap();
        hdfs.show(key, &sealed).unwrap();
        let object = hdfs.head(key).unwrap().unwrap();
        assert!(hdfs.read(&object, 5..size.into()).unwrap().unwrap() == bytes[5..]);
        hdfs.delete(&[key.to_owned()]).unwrap();
        hdfs.show(key, &sealed).unwrap();
    }
    assert_eq!(list("large/", connect), []);
}

pub fn a_listing_is_paged_and_can_be_resumed_anywhere(_: &mut Cluster) {
    let hdfs = connect();
    let many = (0..1010).map(|number| format!("tree/ab/é/{number}"));
    let mut keys = Vec::from_iter(many.chain(["ab/z", "ab.c", "aé/x", "a"].map(|key| format!("tree/{key}"))));
    std::thread::scope(|scope| {
        for some in keys.chunks(130) {
            scope.spawn(|| some.iter().for_each(|key| assert!(hdfs.create(key, Vec::new()).unwrap())));
        }
    });
    for left_out in ["tree/b", "tree/a2._COPYING_"] {
        hdfs.create(left_out, Vec::new()).unwrap();
    }
    keys.sort();
    assert!(hdfs.list("tree/a", None).unwrap().next.is_some());
    for listed in [list("tree/a", || hdfs.clone()), list("tree/a", connect)] {
        let mut listed = Vec::from_iter(listed.into_iter().map(|object| object.key));
        listed.sort();
        assert_eq!(listed, keys);
    }
    for nothing in ["none/", "tree/b/", "tree/c"] {
        assert_eq!(list(nothing, connect), []);
    }
}
