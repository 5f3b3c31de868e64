//! One Kafka process, in a folder of its own.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use harness::eventually;
use parking_lot::Mutex;
use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};

const CLUSTER_ID: &str = "TGVpc3RlclRlc3RCcm9rZQ";

const PROPERTIES: &str = "log.dirs=log
    controller.listener.names=CONTROLLER
    offsets.topic.num.partitions=1
    log.retention.ms=-1
    log.index.size.max.bytes=65536
    log.cleaner.dedupe.buffer.size=4194304
";

/// Passes on signals, until another line comes or the pipe closes, which it does however the tests end.
const SUPERVISOR: &str = r#"trap '' INT TERM HUP
folder=$1; shift
"$@" & broker=$!
while read -r order && [ "$order" != keep ]; do kill -s "$order" $broker; done
kill -9 $broker; wait $broker
[ "$order" = keep ] || rm -rf "$folder""#;

pub struct Node {
    pub address: String,
    pub folder: PathBuf,
    supervisor: Mutex<Option<Child>>,
}

fn java_arguments(class: &str) -> Vec<String> {
    let mut places = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().map(|it| it.join("target/kafka/libs"));
    let libs =
        places.find(|it| it.is_dir()).expect("these tests need a Kafka broker: run connectors/kafka/install");
    let options = ["-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp"];
    options
        .into_iter()
        .map(String::from)
        .chain([libs.join("*").display().to_string(), class.into()])
        .collect()
}

impl Node {
    pub fn new(id: i32, address: &str, properties: &str) -> Self {
        let folder = tempfile::tempdir().unwrap().keep();
        fs::write(folder.join("server.properties"), format!("node.id={id}\n{PROPERTIES}{properties}"))
            .unwrap();
        Self { address: address.to_owned(), folder, supervisor: Mutex::default() }
    }

    pub fn run(&self, command: &mut Command) {
        let output = command.current_dir(&self.folder).output();
        let output =
            output.unwrap_or_else(|cause| panic!("{command:?}: {cause}; run connectors/kafka/install"));
        assert!(output.status.success(), "{command:?}: {output:?}");
    }

    pub fn format_as_controller(&self, options: &[&str]) {
        let format = ["format", "-c", "server.properties", "-t", CLUSTER_ID];
        self.run(
            Command::new("java").args(java_arguments("kafka.tools.StorageTool")).args(format).args(options),
        );
    }

    /// A plain broker needs only this file, which is not worth starting Java for.
    pub fn format_as_broker(&self, id: i32) {
        fs::create_dir(self.folder.join("log")).unwrap();
        let properties = format!("version=1\ncluster.id={CLUSTER_ID}\nnode.id={id}\n");
        fs::write(self.folder.join("log/meta.properties"), properties).unwrap();
    }

    /// Starts the process, unless it runs.
    pub fn start(&self) {
        self.supervisor.lock().get_or_insert_with(|| {
            let log = File::create(self.folder.join("broker.log")).unwrap();
            let mut supervisor = Command::new("sh");
            supervisor.current_dir(&self.folder).args(["-c", SUPERVISOR, "sh"]).arg(&self.folder);
            supervisor.arg("java").args(java_arguments("kafka.Kafka")).arg("server.properties");
            supervisor.stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap()
        });
    }

    pub fn wait_until_it_knows(&self, brokers: usize) {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.address).set("reconnect.backoff.max.ms", "200");
        let client: BaseConsumer = config.create().unwrap();
        eventually(&format!("the broker in {} answers", self.folder.display()), || {
            let found = client.fetch_metadata(None, Duration::from_secs(1));
            found.is_ok_and(|found| found.brokers().len() == brokers) || {
                std::thread::sleep(Duration::from_millis(100));
                false
            }
        });
    }

    pub fn freeze(&self) {
        self.order("STOP");
    }

    pub fn thaw(&self) {
        self.order("CONT");
    }

    pub fn kill(&self) {
        self.order("keep");
        self.supervisor.lock().take().unwrap().wait().unwrap();
    }

    fn order(&self, order: &str) {
        writeln!(self.supervisor.lock().as_mut().unwrap().stdin.as_mut().unwrap(), "{order}").unwrap();
    }
}
