//! What is refused, and what is skipped.

use harness::programs::{Folder, Run};

#[test]
fn a_bad_line_is_reported_once_and_the_rest_is_counted() {
    let folder = Folder::new();
    folder.append("a.txt", b"tea\ncaf\xe9\ntea\n");
    let outcome = folder.leister("wordcount a.txt --data-dir data --batch-lines 1").feed(b"");
    assert_eq!((outcome.code, &*outcome.stdout), (Some(1), "tea\t2\n"));
    assert!(outcome.stderr.starts_with("a.txt:2: ") && outcome.stderr.lines().count() == 2, "{outcome:?}");

    let again = folder.leister("wordcount a.txt --data-dir data").feed(b"");
    assert_eq!((again.code, &*again.stdout, again.stderr.lines().count()), (Some(0), "tea\t2\n", 1));
}

#[test]
fn a_mistake_is_named_before_the_data_folder_is_made() {
    let folder = Folder::new();
    folder.append("a.txt", "tea\n");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let on_taken_port = format!("a.txt --serve --thrift off --http {}", taken.local_addr().unwrap());
    for (args, cause) in [
        ("a.txt absent.txt", "absent.txt"),
        ("*.log", "no file matches"),
        ("a.txt --encoding klingon", "klingon"),
        ("- --encoding klingon", "klingon"),
        ("a.txt --workers 0", "--workers"),
        ("a.txt --batch-lines many", "--batch-lines"),
        ("a.txt --state solid", "opaque"),
        ("a.txt --store redis://unused", "--store"),
        ("a.txt --process 1", "--cluster"),
        ("a.txt --standby", "--standby"),
        ("a.txt --http 127.0.0.1:0", "--serve"),
        ("a.txt --serve --thrift off --http nowhere", "HOST:PORT"),
        ("a.txt --serve --http 127.0.0.1:0 --token-file absent", "absent"),
        ("a.txt --serve --tls-cert a.txt", "--tls-key"),
        ("kafka://", "kafka"),
        (&on_taken_port, "in use"),
    ] {
        folder.leister(&format!("wordcount {args} --data-dir data")).refused(cause);
        assert!(!folder.path("data").exists(), "{args}");
    }
}

#[test]
fn a_data_folder_that_is_a_file_gets_one_message() {
    let folder = Folder::new();
    folder.append("a.txt", "tea\n");
    assert_eq!(
        folder.leister("wordcount --data-dir a.txt").refused("a.txt is not a folder").lines().count(),
        1
    );
}

#[test]
fn a_password_never_shows() {
    for args in [
        "wordcount --store mysql://app:hunter2@unused/db",
        "wordcount --store redis://app:hunter2@x@unused",
        "wordcount --store mongodb://app:hunter2@127.0.0.1:1",
        "inspect --store cassandra://app:hunter2@127.0.0.1:1",
        "wordcount --store postgres://app:hunter2@x@unused/db",
        "wordcount --store redis://:hunter2@unused --data-dir data",
        "wordcount redis://:hunter2@unused",
        "wordcount kafka://app:hunter2@unused/topic",
        "inspect redis://:hunter2@unused",
        "query words --url http://app:hunter2@unused",
    ] {
        assert!(!Folder::new().leister(args).refused("").contains("hunter2"), "{args}");
    }
}

#[test]
#[cfg(not(any(feature = "kafka", feature = "postgres", feature = "redis")))]
fn a_missing_feature_is_named() {
    let folder = Folder::new();
    folder.leister("wordcount kafka://unused/topic").refused("--features kafka");
    folder.leister("wordcount --store postgres://unused/db").refused("--features postgres");
    folder.leister("inspect --store redis://unused").refused("--features redis");
    folder.example("ride_matching", "--kafka unused").refused("--features kafka");
}
