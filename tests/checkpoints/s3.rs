//! The S3 client. The ignored tests need SeaweedFS, which `.ci/test s3` installs.

use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use harness::programs::Run;
use harness::s3::{MockS3, use_endpoint};
use harness::{eventually, free_port};

use crate::support::Words;

const PLACE: &str = "--checkpoints s3://bucket/a/job";

#[test]
fn a_store_that_ignores_conditions_is_refused() {
    let s3 = MockS3::start();
    s3.bucket.lock().unwrap().ignores_conditions = true;
    let mut words = Words::new();
    words.add(1, 1);
    use_endpoint(&mut words.count(PLACE), s3.address).refused("If-None-Match");
    assert!(s3.bucket.lock().unwrap().objects.keys().all(|key| key.starts_with("a/job/claims/")));
}

#[test]
fn a_process_fetches_only_the_key_groups_that_it_lacks() {
    let s3 = MockS3::start();
    let mut words = Words::new();
    words.add(25_000, u32::MAX);
    let fetched = |disks: &[&str]| {
        words.is_exact_on(disks, PLACE, |command| _ = use_endpoint(command, s3.address));
        s3.requests().bytes_got as f64
    };
    fetched(&["a"]);
    let all = fetched(&["b"]);
    let none = fetched(&["a"]);
    let share = |disks| (fetched(disks) - none) / (all - none);
    assert!(none < all / 4.0, "{none} of {all} bytes were read with a whole cache");
    let half = share(&["a", "c"]);
    assert!((0.4..0.75).contains(&half), "{half} of the state was read for one half");
    let third = share(&["a", "d", "c"]);
    assert!((0.25..0.6).contains(&third), "{third} of the state was read for one third");
}

struct SeaweedFs {
    address: SocketAddr,
    child: Child,
    _folder: tempfile::TempDir,
}

impl SeaweedFs {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
        let mut weed = Command::new("weed");
        weed.current_dir(&folder).env("TMPDIR", folder.path()).stdout(Stdio::null()).stderr(Stdio::null());
        let fixed = "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none -s3 \
                     -s3.port.iceberg=0 -master.volumeSizeLimitMB=64 -volume.max=64 -filer.localSocket=filer.socket \
                     -s3.localSocket=s3.socket";
        weed.args(fixed.split_whitespace());
        for part in ["master", "volume", "filer", "s3"] {
            let port = if part == "s3" { address.port() } else { free_port() };
            weed.args([format!("-{part}.port={port}"), format!("-{part}.port.grpc={}", free_port())]);
        }
        // The server takes its keys from the same variables as a client.
        let child =
            use_endpoint(&mut weed, address).spawn().expect("`weed` is not installed; run `.ci/test s3`");
        let server = Self { address, child, _folder: folder };
        eventually("the bucket is made", || server.request("PUT", "").is_some());
        eventually("it takes objects", || server.request("PUT", "/ready").is_some());
        server
    }

    /// The reply about a path in the bucket, if the request succeeds.
    fn request(&self, method: &str, path: &str) -> Option<String> {
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--fail", "--noproxy", "*", "--request", method]);
        curl.args(["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", "dummy:dummy"]);
        curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
        let reply = curl
            .arg(format!("http://{}/bucket{path}", self.address))
            .output()
            .expect("`curl` is not installed");
        reply.status.success().then(|| String::from_utf8_lossy(&reply.stdout).into_owned())
    }

    fn has(&self, name: &str) -> bool {
        self.request("GET", &format!("/a/job/{name}")).is_some()
    }
}

impl Drop for SeaweedFs {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
#[ignore = "needs SeaweedFS"]
fn seaweedfs_keeps_a_job_through_kills_rivals_collections_and_rescaling() {
    let s3 = SeaweedFs::start();
    let mut words = Words::new();
    let count = |words: &Words, flags: &str| {
        let mut command = words.count(&format!("{PLACE} {flags}"));
        use_endpoint(&mut command, s3.address);
        command
    };

    // Enough commits for a snapshot and several collections. The first run is killed, and the second fenced.
    words.add(3000, 5000);
    let killed = count(&words, "--batch-lines 1 --data-dir a").start();
    eventually("it commits", || s3.has("log/0000000000000030"));
    drop(killed);
    let fenced =
        count(&words, "--batch-lines 1 --data-dir a --serve --http 127.0.0.1:0 --thrift off").start();
    eventually("garbage goes", || !s3.has("log/0000000000000030"));
    assert!(count(&words, "--data-dir b").ok() == words.table());
    let outcome = fenced.finish();
    assert!(outcome.code == Some(1) && outcome.stderr.contains("taken over"), "{outcome:?}");
    assert!(s3.has("log/0000000000000001"));

    // Large enough for parts of objects to be read.
    words.add(20_000, u32::MAX);
    for disks in [&["a", "c"][..], &["d", "b", "a"]] {
        words.is_exact_on(disks, PLACE, |command| _ = use_endpoint(command, s3.address));
    }
    words.forget_input();
    assert!(count(&words, "").ok() == words.table());

    let listing = s3.request("GET", "?list-type=2&prefix=a%2Fjob%2Fdata%2F").unwrap();
    for key in listing.split("<Key>").skip(1).map(|rest| rest.split_once('<').unwrap().0) {
        s3.request("DELETE", &format!("/{key}")).unwrap();
    }
    count(&words, "").refused("is missing");
}
