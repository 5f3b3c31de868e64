use harness::seaweedfs::SeaweedFs;
use leister::ErrorKind;
use leister::lake::{S3, Storage};

use crate::place;

#[test]
fn a_bucket_keeps_the_contract_of_a_storage() {
    let server = SeaweedFs::start();
    let place = place(server.address, "");
    let storage = &**place.storage();
    versions(&server, storage);
    pages(storage);
    uploads(storage);
    stored_upload(storage);

    let s3 = S3::new().endpoint(&server.endpoint()).allow_http();
    for (secret, url) in [("wrong", "s3://bucket/"), ("dummy", "s3://no-such-bucket/")] {
        let place = s3.clone().keys("dummy", secret).place(url).unwrap();
        assert_eq!(place.storage().list("", None).unwrap_err().kind(), ErrorKind::Config, "{url}");
    }
}

/// The keys in order, and how many pages they took.
fn list(storage: &dyn Storage, prefix: &str) -> (Vec<String>, usize) {
    let first = storage.list(prefix, None).unwrap();
    let pages = std::iter::successors(Some(first), |page| {
        Some(storage.list(prefix, Some(page.next.as_ref()?)).unwrap())
    });
    let pages = Vec::from_iter(pages);
    let mut keys = Vec::from_iter(pages.iter().flat_map(|page| &page.objects).map(|it| it.key.clone()));
    keys.sort();
    (keys, pages.len())
}

fn versions(server: &SeaweedFs, storage: &dyn Storage) {
    let odd = "v/.day=a%2Fb/é +&#?.txt";
    assert!(
        storage.create(odd, b"first".to_vec()).unwrap() && !storage.create(odd, b"other".to_vec()).unwrap()
    );
    assert!(storage.create("v/_SUCCESS", Vec::new()).unwrap());
    assert_eq!(list(storage, "v/").0, [odd, "v/_SUCCESS"]);
    let listed = storage.list("v/.da", None).unwrap().objects.remove(0);
    assert_eq!(storage.head(odd).unwrap().unwrap().version, listed.version);
    assert_eq!(storage.read(&listed, 1..4).unwrap().unwrap(), b"irs");
    storage.delete(&[odd.to_owned(), "v/missing".to_owned()]).unwrap();
    assert_eq!((storage.head(odd).unwrap(), storage.read(&listed, 0..1).unwrap()), (None, None));

    server.put("v/x", "first");
    let first = storage.head("v/x").unwrap().unwrap();
    for other in ["other", "x"] {
        server.put("v/x", other);
        assert_eq!(storage.read(&first, 2..5).unwrap(), None);
    }
}

fn pages(storage: &dyn Storage) {
    let keys = Vec::from_iter((0..1100).map(|number| format!("p/{}/{number:04}", number / 400)));
    std::thread::scope(|scope| {
        for keys in keys.chunks(150) {
            scope
                .spawn(move || keys.iter().for_each(|key| assert!(storage.create(key, vec![b'.']).unwrap())));
        }
    });
    let (listed, pages) = list(storage, "p/");
    assert!(listed == keys && pages > 1, "{} keys in {pages} pages", listed.len());
}

fn uploads(storage: &dyn Storage) {
    let upload = |key: &str, bytes: &[u8]| {
        let mut upload = storage.upload(key, "unused").unwrap();
        bytes.chunks(3 << 20).for_each(|chunk| upload.write(chunk).unwrap());
        upload.seal().unwrap()
    };
    let large = b"0123456789a".repeat(900_000);
    let sealed = [upload("u/a b/large", &large), upload("u/a b/left%20é", b"x"), upload("u/small", b"x")];
    let shown =
        || Vec::from_iter(["u/a b/large", "u/a b/left%20é", "u/small"].map(|key| storage.head(key).unwrap()));
    assert_eq!(shown(), [None, None, None]);

    storage.abort_uploads("u/a b/", &|key| key != "u/a b/large").unwrap();
    for _ in 0..2 {
        storage.show("u/a b/large", &sealed[0]).unwrap();
        storage.show("u/a b/left%20é", &sealed[1]).unwrap();
        storage.show("u/small", &sealed[2]).unwrap();
    }
    let shown = shown();
    assert!(shown[1].is_none() && shown[2].is_some());
    assert!(storage.read(shown[0].as_ref().unwrap(), 0..large.len() as u64).unwrap().unwrap() == large);
}

/// A sealed upload waits in a sink's notes. Only the server can choose its id and its parts' tags.
fn stored_upload(storage: &dyn Storage) {
    let mut upload = storage.upload("stored", "unused").unwrap();
    upload.write(b"rows").unwrap();
    let sealed = upload.seal().unwrap();
    let given: serde_json::Value = serde_json::from_str(&sealed).unwrap();
    let stored = format!(r#"{{"id":{},"parts":[{}]}}"#, given["id"], given["parts"][0]);
    assert_eq!(sealed, stored);
    storage.show("stored", &stored).unwrap();
    assert_eq!(storage.read(&storage.head("stored").unwrap().unwrap(), 0..4).unwrap().unwrap(), b"rows");
}
