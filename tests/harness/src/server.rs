//! A throw-away server on loopback, in a folder of its own.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::{eventually, free_port};

fn program(name: &str) -> PathBuf {
    let debian =
        fs::read_dir("/usr/lib/postgresql").into_iter().flatten().map(|it| it.unwrap().path().join("bin"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = debian.max().into_iter().chain(std::env::split_paths(&path)).chain(["/usr/sbin".into()]);
    let found = folders.map(|folder| folder.join(name)).find(|path| path.exists());
    found.unwrap_or_else(|| panic!("`{name}` is not installed; `.ci/test` installs it"))
}

/// What a command prints. It must succeed.
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// A folder, a port, and the process that uses them.
pub struct Server {
    pub port: u16,
    folder: TempDir,
    /// PostgreSQL and PgBouncer refuse to run as root.
    user: Option<(u32, u32)>,
    child: Option<Child>,
}

impl Server {
    #[expect(clippy::new_without_default, reason = "it makes a folder and takes a port")]
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let id = |flag| output(Command::new("id").args([flag, "nobody"])).parse().unwrap();
        let user = (folder.path().metadata().unwrap().uid() == 0).then(|| (id("-u"), id("-g")));
        chown(&folder, user.map(|ids| ids.0), user.map(|ids| ids.1)).unwrap();
        Self { port: free_port(), folder, user, child: None }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, name: &str) -> Command {
        let mut command = Command::new(program(name));
        command.current_dir(&self.folder).env_clear().env("LC_ALL", "C").stdin(Stdio::null());
        if let Some((user, group)) = self.user {
            command.uid(user).gid(group);
        }
        command
    }

    pub fn launch(&mut self, name: &str, args: &[impl AsRef<OsStr>], ready: &str) {
        let path = self.path("log");
        let log = File::create(&path).unwrap();
        let child =
            self.command(name).args(args).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let child = self.child.insert(child);
        eventually("the server is ready", || {
            let log = fs::read_to_string(&path).unwrap();
            assert!(child.try_wait().unwrap().is_none(), "{name} stopped:\n{log}");
            log.contains(ready)
        });
    }

    /// Hands over the process, for a server that is stopped some other way.
    pub fn take_child(&mut self) -> Option<Child> {
        self.child.take()
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    /// Runs `openssl` in the server's folder.
    pub fn openssl(&self, args: &str) {
        output(self.command("openssl").args(args.split_whitespace()));
    }

    /// Makes `server.pem` and `server.key` for 127.0.0.1, signed by `ca.pem` and not by `other.pem`.
    pub fn make_certificates(&self) {
        let leaf =
            "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        for (name, extra) in [("ca", ""), ("other", ""), ("server", leaf)] {
            self.openssl(&format!(
                "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN={name} \
                 -keyout {name}.key -out {name}.pem {extra}"
            ));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
