//! Storm's own Java client. `.ci/storm-client` installs it, and runs these tests.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use super::*;

/// It ends when its input closes.
struct Storm(Child);

impl Storm {
    fn connect(serving: &Serving) -> Self {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/target/storm");
        let mut java = Command::new("java");
        java.args([
            "-XX:TieredStopAtLevel=1",
            "-cp",
            &format!("{folder}/classes:{folder}/libs/*"),
            "StormClient",
        ]);
        java.arg(serving.thrift.port().to_string()).stdin(Stdio::piped()).stdout(Stdio::piped());
        Self(java.spawn().unwrap())
    }

    fn call(&mut self, function: &str, args: &str) -> String {
        writeln!(self.0.stdin.as_mut().unwrap(), "{function} {args}").unwrap();
        BufReader::new(self.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap()
    }
}

impl Drop for Storm {
    fn drop(&mut self) {
        _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs Storm's jars: run .ci/storm-client"]
fn storms_client_gets_answers_and_exceptions_and_may_be_idle_between_them() {
    let serving = serve(quick_to_idle());
    let mut storm = Storm::connect(&serving);
    assert_eq!(storm.call("echo", "żółw cat"), "żółw cat");
    let_idle(&serving);
    assert_eq!(storm.call("echo", "later"), "later");
    for (function, begins) in
        [("timeout", "SERVER_TIMEOUT: Timed Out"), ("missing", "FAILED_REQUEST: Request failed")]
    {
        let outcome = storm.call(function, "");
        assert!(outcome.starts_with(begins), "{outcome}");
    }
}

#[test]
#[ignore = "needs Storm's jars: run .ci/storm-client"]
fn storms_client_fails_after_an_idle_timeout_that_the_user_has_set() {
    let serving = serve(ServerConfig::new().idle_timeout(Duration::from_millis(200)));
    let mut storm = Storm::connect(&serving);
    // Once this has returned, the client has connected.
    storm.call("echo", "first");
    let_idle(&serving);
    assert_eq!(storm.call("echo", "later"), "TTransportException");
}
