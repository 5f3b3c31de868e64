//! `wordcount --serve` and `query`.

use harness::programs::{Folder, Run, eventually};

#[test]
fn the_functions_answer_as_the_input_grows() {
    let folder = Folder::new();
    folder.append("a.txt", "cat dog cat\nemu ant bee cat ant\nha");
    let mut server =
        folder.leister("wordcount a.txt --workers 3 --serve --http 127.0.0.1:0 --thrift 127.0.0.1:0").start();
    let url = server.url();
    assert!(server.url().starts_with("thrift://127.0.0.1:"));
    let query = |args: &str| folder.leister(&format!("query {args} --url {url}"));

    eventually("[[4]]\n", || query("words cat dog yak").ok());
    assert_eq!(query("words").ok(), "[[0]]\n");
    assert_eq!(query("counts ha dog cat ant").ok(), "[[\"ha\",null],[\"dog\",1],[\"cat\",3],[\"ant\",2]]\n");
    assert_eq!(query("top 1").ok(), "[[\"cat\",3]]\n");
    assert_eq!(query("top 3").ok(), "[[\"cat\",3],[\"ant\",2],[\"bee\",1]]\n");
    assert_eq!(query("top 0").ok(), "[]\n");
    query("top -1").refused("from 0 to 100000");
    query("top 100001").refused("400");
    query("wrods").refused("words, counts, top");

    folder.append("a.txt", "lf\n");
    eventually("[[1]]\n", || query("words half").ok());
}

#[test]
fn data_is_shown_on_loopback_unless_a_proxy_or_the_flag_says_otherwise() {
    let folder = Folder::new();
    folder.append("a.txt", "cat\n");
    for (flags, is_shown) in [
        ("", true),
        ("--show-data=false", false),
        ("--allow-host counts.example", false),
        ("--allow-host counts.example --show-data", true),
    ] {
        let mut server = folder
            .leister(&format!("wordcount a.txt --serve --http 127.0.0.1:0 --thrift off {flags}"))
            .start();
        let url = server.url();
        let inspect = || folder.leister(&format!("inspect --url {url} counts"));
        if is_shown {
            eventually("{\"key\":\"cat\",\"value\":1}\n", || inspect().ok());
        } else {
            inspect().refused("--show-data");
        }
    }
}

#[test]
fn a_query_of_loopback_goes_through_no_proxy() {
    let folder = Folder::new();
    let mut server = folder.leister("wordcount --normalize --serve --http 127.0.0.1:0 --thrift off").start();
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut query = folder.leister(&format!("query counts Tea! --url {}", server.url()));
    query.env("ALL_PROXY", format!("http://{}", proxy.local_addr().unwrap()));
    assert_eq!(query.env_remove("NO_PROXY").env_remove("no_proxy").ok(), "[[\"tea\",null]]\n");
}

#[test]
fn a_token_guards_http_and_turns_thrift_off() {
    let folder = Folder::new();
    folder.append("token", "\u{feff}s3cret\r\n");
    folder.append("a.txt", b"\xff\n");
    let mut command = folder.leister("wordcount - a.txt --serve --http 127.0.0.1:0");
    let mut server = command.env("LEISTER_TOKEN", "s3cret").start();
    let mut notes = [server.note(), server.note()];
    notes.sort();
    assert!(notes[0].starts_with("a.txt:1: "), "{notes:?}");

    let query = format!("query words --url {}", notes[1].strip_prefix("serving ").unwrap());
    folder.leister(&query).refused("401");
    folder.leister(&query).env("LEISTER_TOKEN", "guess").refused("the token is wrong");
    assert_eq!(folder.leister(&query).env("LEISTER_TOKEN", "s3cret").ok(), "[[0]]\n");
    assert_eq!(folder.leister(&format!("{query} --token-file token")).ok(), "[[0]]\n");
    server.child.kill().unwrap();
    assert_eq!(server.finish().stderr, "");
}

#[test]
#[cfg(feature = "tls")]
fn https_needs_a_trusted_certificate() {
    let folder = Folder::new();
    let made = || rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let own = made();
    folder.append("cert.pem", own.cert.pem());
    folder.append("key.pem", own.signing_key.serialize_pem());
    folder.append("other.pem", made().cert.pem());
    let flags = "--serve --http 127.0.0.1:0 --thrift off --tls-cert cert.pem --tls-key key.pem";
    let mut server = folder.leister(&format!("wordcount {flags}")).start();
    let query = format!("query words --url {}", server.url());
    assert_eq!(folder.leister(&format!("{query} --ca-file cert.pem")).ok(), "[[0]]\n");
    folder.leister(&format!("{query} --ca-file other.pem")).refused("certificate");
    folder.leister(&format!("{query} --ca-file absent.pem")).refused("absent.pem");
}
