//! A real Kerberos KDC on loopback, for the realm `TEST`.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::server::output;
use crate::{eventually, free_port};

pub struct Kdc {
    folder: PathBuf,
    port: u16,
    child: Option<Child>,
}

/// What a process needs to use the realm in `folder`, with the ticket cache `tickets` there.
pub fn environment(folder: &Path) -> [(&'static str, PathBuf); 3] {
    [
        ("KRB5_CONFIG", folder.join("krb5.conf")),
        ("KRB5_KDC_PROFILE", folder.join("krb5.conf")),
        ("KRB5CCNAME", folder.join("tickets")),
    ]
}

impl Kdc {
    /// Makes the realm in `folder` with these requests to `kadmin`, and starts. A ticket is still taken for
    /// `skew_seconds` after its end.
    pub fn start(folder: &Path, skew_seconds: u32, requests: &[&str]) -> Self {
        let (path, port) = (folder.display(), free_port());
        let profile = format!(
            "[libdefaults]\n default_realm = TEST\n dns_lookup_kdc = false\n dns_lookup_realm = false\n rdns = false\n \
             dns_canonicalize_hostname = false\n udp_preference_limit = 1\n clockskew = {skew_seconds}\n\
             [realms]\n TEST = {{\n kdc = 127.0.0.1:{port}\n kdc_listen = 127.0.0.1:{port}\n \
             kdc_tcp_listen = 127.0.0.1:{port}\n database_name = {path}/principals\n key_stash_file = {path}/stash\n }}\n\
             [logging]\n kdc = FILE:{path}/kdc.log\n"
        );
        fs::write(folder.join("krb5.conf"), profile).unwrap();
        let mut kdc = Self { folder: folder.to_owned(), port, child: None };
        kdc.run("kdb5_util", &["create", "-s", "-P", "for-tests"]);
        for request in requests {
            kdc.run("kadmin.local", &["-q", request]);
        }
        kdc.resume();
        kdc
    }

    /// What one of Kerberos's programs prints, when run in the realm's folder.
    pub fn run(&self, program: &str, args: &[&str]) -> String {
        output(self.command(program).args(args))
    }

    pub fn resume(&mut self) {
        self.child = Some(self.command("krb5kdc").arg("-n").stderr(Stdio::null()).spawn().unwrap());
        eventually("the KDC listens", || TcpStream::connect(("127.0.0.1", self.port)).is_ok());
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
        command.env("PATH", path).envs(environment(&self.folder)).current_dir(&self.folder);
        command
    }
}

impl Drop for Kdc {
    fn drop(&mut self) {
        self.kill();
    }
}
