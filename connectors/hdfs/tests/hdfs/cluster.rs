//! A real HDFS with two name nodes, and a real KDC, on loopback.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use harness::free_port;
use harness::kdc::{self, Kdc};

const BUILT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/hdfs");

/// The superuser, whose keys are in `server.keytab`.
pub const ADMIN: &str = "hdfs/localhost@TEST";

/// A user whose keys are in `brief.keytab`, and whose tickets last so many seconds.
pub const BRIEF: &str = "brief@TEST";
pub const TICKET_SECONDS: u64 = 15;

pub struct Cluster {
    folder: PathBuf,
    pub kdc: Kdc,
    java: Child,
    replies: BufReader<ChildStdout>,
    /// The RPC ports of the name nodes `a` and `b`.
    pub ports: [u16; 2],
}

/// What a process needs to find the cluster in `folder`, and to log in as its superuser.
pub fn environment(folder: &Path) -> impl Iterator<Item = (&'static str, PathBuf)> {
    let own = [("HADOOP_CONF_DIR", folder.to_owned()), ("KRB5_CLIENT_KTNAME", folder.join("admin.keytab"))];
    kdc::environment(folder).into_iter().chain(own)
}

fn start_kdc(folder: &Path) -> Kdc {
    let requests = [
        "addprinc -randkey hdfs/localhost",
        "addprinc -randkey HTTP/localhost",
        &format!("addprinc -randkey -maxlife {TICKET_SECONDS}s brief"),
        "ktadd -norandkey -k server.keytab hdfs/localhost HTTP/localhost",
        "ktadd -norandkey -k admin.keytab hdfs/localhost",
        "ktadd -norandkey -k brief.keytab brief",
    ];
    Kdc::start(folder, 10, &requests)
}

fn write_site(folder: &Path, ports: [u16; 2], is_secure: bool) {
    let (path, [a, b]) = (folder.display(), ports);
    let [http_a, http_b, data, data_ipc, data_http, proxy] = [(); 6].map(|()| free_port());
    let mut core =
        format!("fs.defaultFS=hdfs://pair hadoop.tmp.dir={path}/tmp ipc.client.connect.max.retries=0");
    let mut hdfs = format!(
        "dfs.nameservices=pair dfs.ha.namenodes.pair=a,b dfs.namenode.shared.edits.dir=file://{path}/edits \
         dfs.namenode.rpc-address.pair.a=localhost:{a} dfs.namenode.http-address.pair.a=localhost:{http_a} \
         dfs.namenode.rpc-address.pair.b=localhost:{b} dfs.namenode.http-address.pair.b=localhost:{http_b} \
         dfs.datanode.address=127.0.0.1:{data} dfs.datanode.ipc.address=127.0.0.1:{data_ipc} \
         dfs.datanode.http.address=127.0.0.1:{data_http} dfs.datanode.http.internal-proxy.port={proxy} \
         dfs.datanode.hostname=localhost dfs.replication=1 dfs.blocksize=1572864 dfs.heartbeat.interval=1 \
         dfs.ha.log-roll.period=-1 dfs.ha.standby.checkpoints=false dfs.namenode.safemode.extension=0 \
         dfs.namenode.redundancy.considerLoad=false dfs.ls.limit=300"
    );
    if is_secure {
        core += " hadoop.security.authentication=kerberos hadoop.rpc.protection=privacy";
        hdfs += &format!(
            " dfs.data.transfer.protection=privacy dfs.block.access.token.enable=true \
             ignore.secure.ports.for.testing=true dfs.web.authentication.kerberos.principal=HTTP/localhost@TEST \
             dfs.namenode.keytab.file={path}/server.keytab dfs.namenode.kerberos.principal={ADMIN} \
             dfs.datanode.keytab.file={path}/server.keytab dfs.datanode.kerberos.principal={ADMIN}"
        );
    }
    for (file, properties) in [("core-site.xml", core), ("hdfs-site.xml", hdfs)] {
        let pairs = properties.split(' ').map(|pair| pair.split_once('=').unwrap());
        let xml = pairs
            .map(|(name, value)| format!("<property><name>{name}</name><value>{value}</value></property>"));
        fs::write(
            folder.join(file),
            format!("<configuration>{}</configuration>", Vec::from_iter(xml).concat()),
        )
        .unwrap();
    }
}

impl Cluster {
    /// Name node `a` is active.
    pub fn start(folder: &Path) -> Self {
        assert!(
            Path::new(BUILT).join("classes").exists(),
            "HDFS is not installed; `.ci/test hdfs` installs it"
        );
        let (kdc, ports) = (start_kdc(folder), [free_port(), free_port()]);
        write_site(folder, ports, true);
        let mut java = Command::new("java")
            .args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx384m"])
            .args(["--add-opens=java.base/java.lang=ALL-UNNAMED", "-Djava.net.preferIPv4Stack=true"])
            .arg(format!("-Djava.security.krb5.conf={}", folder.join("krb5.conf").display()))
            .arg(format!("-Djava.io.tmpdir={}", folder.display()))
            .args(["-cp", &format!("{BUILT}/classes:{BUILT}/libs/*"), "Cluster"])
            .arg(folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(folder.join("java.log")).unwrap())
            .spawn()
            .unwrap();
        let replies = BufReader::new(java.stdout.take().unwrap());
        let mut cluster = Self { folder: folder.to_owned(), kdc, java, replies, ports };
        cluster.tell(&["format all", "start a", "start b", "activate a", "start data", "await a"]);
        cluster
    }

    /// Restarts with Kerberos off, and only name node `b` must be running.
    pub fn drop_security(&mut self) {
        self.tell(&["stop data", "stop b"]);
        write_site(&self.folder, self.ports, false);
        self.tell(&["start a", "start b", "activate b", "start data", "await b"]);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Gives commands to `Cluster.java`.
    pub fn tell(&mut self, commands: &[&str]) {
        for command in commands {
            writeln!(self.java.stdin.as_ref().unwrap(), "{command}").unwrap();
            let is_done = (&mut self.replies).lines().any(|line| line.unwrap() == "done");
            assert!(is_done, "`{command}` failed:\n{}", fs::read_to_string(self.path("java.log")).unwrap());
        }
    }

    /// Puts a new ticket of [`BRIEF`] in a cache, and returns the cache's name.
    pub fn kinit(&self) -> String {
        let cache = format!("FILE:{}", self.path("brief.tickets").display());
        self.kdc.run("kinit", &["-k", "-t", "brief.keytab", "-c", &cache, BRIEF]);
        cache
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.java.kill().unwrap();
        self.java.wait().unwrap();
    }
}
