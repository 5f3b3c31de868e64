//! A real S3 server on loopback, with one bucket, called `bucket`. `.ci/test s3` installs it.

use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::s3::use_endpoint;
use crate::{eventually, free_port};

pub struct SeaweedFs {
    pub address: SocketAddr,
    master_port: u16,
    weed: Command,
    child: Child,
    _folder: tempfile::TempDir,
}

impl SeaweedFs {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
        let installed = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/seaweedfs/bin/weed");
        let mut weed = Command::new(if installed.exists() { &installed } else { Path::new("weed") });
        weed.current_dir(&folder).env("TMPDIR", folder.path()).stdout(Stdio::null()).stderr(Stdio::null());
        let fixed = "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none -s3 \
                     -s3.port.iceberg=0 -master.volumeSizeLimitMB=768 -volume.max=64 -filer.localSocket=filer.socket \
                     -s3.localSocket=s3.socket";
        weed.args(fixed.split_whitespace());
        let master_port = free_port();
        let ports = [
            ("master", master_port),
            ("volume", free_port()),
            ("filer", free_port()),
            ("s3", address.port()),
        ];
        for (part, port) in ports {
            weed.args([format!("-{part}.port={port}"), format!("-{part}.port.grpc={}", free_port())]);
        }
        // The server takes its keys from the same variables as a client.
        let child =
            use_endpoint(&mut weed, address).spawn().expect("`weed` is not installed; run `.ci/test s3`");
        let server = Self { address, master_port, weed, child, _folder: folder };
        eventually("the bucket is made", || server.request("PUT", "").is_some());
        eventually("it takes objects", || server.try_put("ready", b"."));
        server
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Starts it again, with the same data and ports.
    pub fn restart(&mut self) {
        self.kill();
        self.child = self.weed.spawn().unwrap();
        eventually("it is back", || self.has("ready") && self.try_put("ready", b"."));
    }

    /// Frees the space of deleted objects. By itself it does so only after many minutes without a restart, and it
    /// refuses every put once its volumes hold 48 GB.
    pub fn vacuum(&self) {
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--fail", "--noproxy", "*"]).stdout(Stdio::null());
        curl.arg(format!("http://127.0.0.1:{}/vol/vacuum", self.master_port));
        eventually("it is vacuumed", || curl.status().unwrap().success());
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    /// A signed request about a path in the bucket.
    pub fn curl(&self, method: &str, path: &str) -> Command {
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--fail", "--noproxy", "*", "--request", method]);
        curl.args(["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", "dummy:dummy"]);
        curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
        curl.arg(format!("{}/bucket{path}", self.endpoint()));
        curl
    }

    /// The reply, if the request succeeds.
    pub fn request(&self, method: &str, path: &str) -> Option<String> {
        let reply = self.curl(method, path).output().expect("`curl` is not installed");
        reply.status.success().then(|| String::from_utf8_lossy(&reply.stdout).into_owned())
    }

    pub fn has(&self, key: &str) -> bool {
        self.request("GET", &format!("/{key}")).is_some()
    }

    /// Creates or replaces an object.
    pub fn put(&self, key: &str, bytes: impl AsRef<[u8]>) {
        assert!(self.try_put(key, bytes.as_ref()), "{key} was refused");
    }

    fn try_put(&self, key: &str, bytes: &[u8]) -> bool {
        let mut curl = self.curl("PUT", &format!("/{key}"));
        let mut curl = curl.args(["--data-binary", "@-"]).stdin(Stdio::piped()).spawn().unwrap();
        curl.stdin.take().unwrap().write_all(bytes).unwrap();
        curl.wait().unwrap().success()
    }
}

impl Drop for SeaweedFs {
    fn drop(&mut self) {
        self.kill();
    }
}
