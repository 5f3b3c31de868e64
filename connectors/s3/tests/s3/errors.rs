use harness::s3::Replies;
use leister::ErrorKind;
use leister::lake::S3;

use crate::place;

fn error(code: &str) -> String {
    format!("<?xml version=\"1.0\"?>\n<Error><Code>{code}</Code><Message>As it says.</Message></Error>")
}

#[test]
fn throttling_is_waited_out() {
    let mut replies = [(503, "SlowDown"), (400, "RequestTimeout"), (429, "")].into_iter();
    let server = Replies::start(move |_| match replies.next() {
        Some((status, code)) => (status, error(code)),
        None => (200, "<ListBucketResult></ListBucketResult>".to_owned()),
    });
    assert!(place(server.address, "").storage().list("", None).unwrap().objects.is_empty());
    assert_eq!(server.requests().len(), 4);
}

#[test]
fn a_refusal_is_told_from_an_outage() {
    for (status, code, kind) in [
        (403, "AccessDenied", ErrorKind::Config),
        (400, "ExpiredToken", ErrorKind::Config),
        (301, "PermanentRedirect", ErrorKind::Config),
        (404, "NoSuchBucket", ErrorKind::Config),
        (500, "InternalError", ErrorKind::Unavailable),
    ] {
        let server = Replies::start(move |_| (status, error(code)));
        let found = place(server.address, "").storage().list("in/", None).unwrap_err();
        let message = found.to_string();
        assert!(
            found.kind() == kind && message.contains(code) && message.contains("s3://bucket/in/"),
            "{found:?}"
        );
    }
}

#[test]
fn no_error_repeats_a_secret() {
    let server = Replies::start(|request| {
        let echo = request.replace(['<', '&'], " ");
        (403, format!("<Error><Code>Refused</Code><Message>{echo}</Message><Token>{echo}</Token></Error>"))
    });
    let s3 = S3::new().endpoint(&format!("http://{}", server.address)).allow_http();
    let s3 = s3.keys("THE-ID", "THE-SECRET").session_token("THE-TOKEN");
    let place = s3.place("s3://bucket/").unwrap();
    let storage = place.storage();
    let errors =
        [storage.list("", None).err(), storage.abort_uploads("", &|_| true).err()].map(Option::unwrap);
    let shown = format!("{errors:?} {s3:?} {place:?}");
    assert!(shown.matches("Refused").count() == 2 && !shown.contains("THE-"), "{shown}");
    assert!(server.requests().iter().all(|request| request.contains("THE-TOKEN")));
}
