//! One throw-away broker on loopback, which the tests share.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};

use crate::support::eventually;

pub const USER: &str = "tester";
pub const PASSWORD: &str = "correct-horse-battery";

/// Runs the broker until a line comes or the pipe closes, which it does however the tests end.
const KEEPER: &str = r#"trap '' INT TERM HUP
folder=$1; shift
"$@" & broker=$!
read -r order
kill -9 $broker; wait $broker
[ "$order" = keep ] || rm -rf "$folder""#;

pub static BROKER: LazyLock<Broker> = LazyLock::new(Broker::create);

pub struct Broker {
    pub address: String,
    /// Takes TLS, with a SASL login.
    pub secure_address: String,
    pub certificate: PathBuf,
    /// Each test that is using the broker holds a clone.
    users: Mutex<Arc<()>>,
    folder: PathBuf,
    keeper: Mutex<Option<Child>>,
}

fn libs() -> PathBuf {
    let libs = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/kafka/libs");
    assert!(libs.is_dir(), "these tests need a Kafka broker: run .ci/install-kafka");
    libs
}

fn java_arguments(class: &str) -> Vec<String> {
    let options = ["-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp"];
    options
        .into_iter()
        .map(String::from)
        .chain([libs().join("*").display().to_string(), class.into()])
        .collect()
}

fn run(command: &mut Command) {
    let output =
        command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}; run .ci/install-kafka"));
    assert!(output.status.success(), "{command:?}: {output:?}");
}

impl Broker {
    fn create() -> Self {
        let (format, folder) = (java_arguments("kafka.tools.StorageTool"), tempfile::tempdir().unwrap());
        let ports = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [address, secure_address, controller] =
            ports.each_ref().map(|port| port.local_addr().unwrap().to_string());

        let keytool = |arguments: &str| {
            let store = ["-alias", "broker", "-keystore", "broker.p12", "-storepass", PASSWORD];
            run(Command::new("keytool").current_dir(&folder).args(arguments.split(' ')).args(store));
        };
        keytool("-genkeypair -keyalg EC -dname CN=broker -ext san=ip:127.0.0.1");
        keytool("-exportcert -rfc -file broker.pem");

        let properties = format!(
            "process.roles=broker,controller
             node.id=1
             log.dirs=log
             controller.quorum.voters=1@{controller}
             controller.listener.names=CONTROLLER
             listeners=PLAINTEXT://{address},SASL_SSL://{secure_address},CONTROLLER://{controller}
             advertised.listeners=PLAINTEXT://{address},SASL_SSL://{secure_address}
             listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
             ssl.keystore.type=PKCS12
             ssl.keystore.location=broker.p12
             ssl.keystore.password={PASSWORD}
             sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256
             listener.name.sasl_ssl.plain.sasl.jaas.config={SECURITY}.plain.PlainLoginModule required user_{USER}=\"{PASSWORD}\";
             listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config={SECURITY}.scram.ScramLoginModule required;
             offsets.topic.replication.factor=1
             offsets.topic.num.partitions=1
             transaction.state.log.replication.factor=1
             transaction.state.log.min.isr=1
             transaction.state.log.num.partitions=1
             log.retention.ms=-1
             log.index.size.max.bytes=65536
             log.cleaner.backoff.ms=200
             log.cleaner.dedupe.buffer.size=4194304
            ",
            SECURITY = "org.apache.kafka.common.security",
        );
        fs::write(folder.path().join("server.properties"), properties).unwrap();
        let login = format!("SCRAM-SHA-256=[name={USER},password={PASSWORD}]");
        let arguments = ["format", "-c", "server.properties", "-t", "TGVpc3RlclRlc3RCcm9rZQ", "-S", &login];
        run(Command::new("java").current_dir(&folder).args(format).args(arguments));

        drop(ports);
        let folder = folder.keep();
        let certificate = folder.join("broker.pem");
        let broker = Self {
            address,
            secure_address,
            certificate,
            users: Mutex::default(),
            folder,
            keeper: Mutex::new(None),
        };
        broker.start();
        broker
    }

    fn start(&self) {
        let log = File::create(self.folder.join("broker.log")).unwrap();
        let mut keeper = Command::new("sh");
        keeper.current_dir(&self.folder).args(["-c", KEEPER, "sh"]).arg(&self.folder);
        keeper.arg("java").args(java_arguments("kafka.Kafka")).arg("server.properties");
        keeper.stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log);
        *self.keeper.lock() = Some(keeper.spawn().unwrap());

        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.address).set("reconnect.backoff.max.ms", "200");
        let client: BaseConsumer = config.create().unwrap();
        eventually(&format!("the broker in {} answers", self.folder.display()), || {
            client.fetch_metadata(None, Duration::from_secs(1)).is_ok_and(|found| !found.brokers().is_empty())
        });
    }

    /// Keeps the broker up for as long as the result lives.
    pub fn share(&self) -> Arc<()> {
        self.users.lock().clone()
    }

    /// Waits until no test is using the broker, and keeps them out.
    pub fn reserve(&self) -> MutexGuard<'_, Arc<()>> {
        loop {
            if let Some(users) = Some(self.users.lock()).filter(|users| Arc::strong_count(users) == 1) {
                return users;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Kills the broker, and starts it again after `meanwhile`.
    pub fn outage(&self, meanwhile: impl FnOnce()) {
        let mut keeper = self.keeper.lock().take().unwrap();
        keeper.stdin.as_mut().unwrap().write_all(b"keep\n").unwrap();
        keeper.wait().unwrap();
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(meanwhile));
        self.start();
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    }
}
