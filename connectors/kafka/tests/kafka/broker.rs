//! One throw-away broker on loopback, which the tests share.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

use harness::free_address;
use parking_lot::{Mutex, MutexGuard};

use crate::node::Node;

pub const USER: &str = "tester";
pub const PASSWORD: &str = "correct-horse-battery";

pub static BROKER: LazyLock<Broker> = LazyLock::new(Broker::create);

pub struct Broker {
    pub address: String,
    /// Takes TLS, with a SASL login. Only here do ACLs apply.
    pub secure_address: String,
    /// Takes at most 200 kB a second.
    pub slow_address: String,
    pub certificate: PathBuf,
    /// Each test that is using the broker holds a clone.
    users: Mutex<Arc<()>>,
    node: Node,
}

/// Starts a proxy that limits what clients send, and returns its address.
fn slow_link_to(address: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(broker) = TcpStream::connect(&address) else { continue };
            let mut replies = broker.try_clone().unwrap();
            let mut to_client = client.try_clone().unwrap();
            thread::spawn(move || {
                _ = io::copy(&mut replies, &mut to_client);
                _ = to_client.shutdown(Shutdown::Both);
            });
            thread::spawn(move || {
                let mut bytes = [0; 2000];
                while let Ok(count @ 1..) = (&client).read(&mut bytes)
                    && (&broker).write_all(&bytes[..count]).is_ok()
                {
                    thread::sleep(Duration::from_millis(10));
                }
                _ = broker.shutdown(Shutdown::Both);
            });
        }
    });
    own_address
}

impl Broker {
    fn create() -> Self {
        let [address, secure_address, behind_slow_link, controller] = [(); 4].map(|()| free_address());
        let slow_address = slow_link_to(behind_slow_link.clone());
        let properties = format!(
            "process.roles=broker,controller
             controller.quorum.voters=1@{controller}
             listeners=PLAINTEXT://{address},SASL_SSL://{secure_address},SLOW://{behind_slow_link},CONTROLLER://{controller}
             advertised.listeners=PLAINTEXT://{address},SASL_SSL://{secure_address},SLOW://{slow_address}
             listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SLOW:PLAINTEXT,CONTROLLER:PLAINTEXT
             ssl.keystore.type=PKCS12
             ssl.keystore.location=broker.p12
             ssl.keystore.password={PASSWORD}
             sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256
             listener.name.sasl_ssl.plain.sasl.jaas.config={SECURITY}.plain.PlainLoginModule required user_{USER}=\"{PASSWORD}\";
             listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config={SECURITY}.scram.ScramLoginModule required;
             authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
             allow.everyone.if.no.acl.found=true
             super.users=User:ANONYMOUS
             offsets.topic.replication.factor=1
             transaction.state.log.replication.factor=1
             transaction.state.log.min.isr=1
             transaction.state.log.num.partitions=1
             transaction.abort.timed.out.transaction.cleanup.interval.ms=500
             log.cleaner.backoff.ms=200
            ",
            SECURITY = "org.apache.kafka.common.security",
        );
        let node = Node::new(1, &address, &properties);
        let keytool = |arguments: &str| {
            let store = ["-alias", "broker", "-keystore", "broker.p12", "-storepass", PASSWORD];
            node.run(Command::new("keytool").args(arguments.split(' ')).args(store));
        };
        keytool("-genkeypair -keyalg EC -dname CN=broker -ext san=ip:127.0.0.1");
        keytool("-exportcert -rfc -file broker.pem");
        node.format_as_controller(&["-S", &format!("SCRAM-SHA-256=[name={USER},password={PASSWORD}]")]);
        node.start();
        node.wait_until_it_knows(1);

        let certificate = node.folder.join("broker.pem");
        Self { address, secure_address, slow_address, certificate, users: Mutex::default(), node }
    }

    /// The properties with which a client logs in at the secure address.
    pub fn login<'a>(&'a self, mechanism: &'a str, password: &'a str) -> [(&'a str, &'a str); 5] {
        [
            ("security.protocol", "sasl_ssl"),
            ("sasl.mechanism", mechanism),
            ("sasl.username", USER),
            ("sasl.password", password),
            ("ssl.ca.location", self.certificate.to_str().unwrap()),
        ]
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
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// Kills the broker, and starts it again after `meanwhile`.
    pub fn outage(&self, meanwhile: impl FnOnce()) {
        self.node.kill();
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(meanwhile));
        self.node.start();
        self.node.wait_until_it_knows(1);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    }
}
