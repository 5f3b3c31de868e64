//! Kerberos and OAuth, on a broker of their own.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use harness::kdc::{self, Kdc};
use harness::sinks::{Log, assert_fails, child, child_argument};
use harness::{eventually, free_address};
use leister::ErrorKind;
use leister::sink::KafkaSink;
use leister::spout::{KafkaSpout, Positions};

use crate::cluster::Topic;
use crate::feeder::{Feeder, values};
use crate::node::Node;
use crate::tokens::{self, CLIENT, SECRET};

/// A name that a shell or librdkafka would act on, were it not quoted.
const KEYTAB: &str = "it's \"$HOME\" %{x}.keytab";

struct Site {
    folder: PathBuf,
    node: Node,
    kerberos_address: String,
    oauth_address: String,
}

/// How a client reaches the broker.
struct Access {
    address: String,
    properties: Vec<(&'static str, String)>,
}

impl Access {
    fn with(mut self, name: &'static str, value: &str) -> Self {
        self.properties.push((name, value.to_owned()));
        self
    }

    fn open(&self, topic: &str) -> anyhow::Result<Feeder> {
        let spout = KafkaSpout::new(&self.address, [topic]).group(topic);
        let spout = self.properties.iter().fold(spout, |spout, (name, value)| spout.property(*name, value));
        Feeder::open(spout, &Positions::new())
    }

    /// Sends numbers through a new topic with one sink and one spout, for at least this long.
    fn relay(&self, site: &Site, duration: Duration) -> anyhow::Result<()> {
        let topic = Topic::replicated(&site.node.address, &[1], &[("max.message.bytes", "2000")]);
        let sink = KafkaSink::json(&self.address, &topic.name);
        let mut sink = self.properties.iter().fold(sink, |sink, (name, value)| sink.property(*name, value));
        let mut log = Log::new();
        log.recover(&mut sink)?;
        // Only the admin client can have learnt the topic's limit.
        let too_large = log.stage(&mut sink, vec!["x".repeat(3000)]);
        assert_fails(too_large, ErrorKind::Input, &["max.message.bytes"]);
        let mut feeder = self.open(&topic.name)?;
        let end = Instant::now() + duration;
        for number in 0.. {
            let is_last = Instant::now() >= end;
            log.write(&mut sink, vec![number.to_string()])?;
            assert_eq!(values(&feeder.read_until(1)?), [format!("\"{number}\"")]);
            if is_last {
                break;
            }
            std::thread::sleep(Duration::from_millis(200));
        }
        Ok(())
    }
}

impl Site {
    fn start(folder: &Path) -> Self {
        let [address, kerberos_address, oauth_address, controller] = [(); 4].map(|()| free_address());
        let listeners =
            format!("PLAINTEXT://{address},KERBEROS://{kerberos_address},OAUTH://{oauth_address}");
        let properties = format!(
            "process.roles=broker,controller
             controller.quorum.voters=1@{controller}
             listeners={listeners},CONTROLLER://{controller}
             advertised.listeners={listeners}
             listener.security.protocol.map=PLAINTEXT:PLAINTEXT,KERBEROS:SASL_PLAINTEXT,OAUTH:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
             sasl.kerberos.service.name=kafka
             listener.name.kerberos.sasl.enabled.mechanisms=GSSAPI
             listener.name.kerberos.gssapi.sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required \
                 useKeyTab=true storeKey=true isInitiator=false keyTab=\"{folder}/broker.keytab\" \
                 principal=\"kafka/127.0.0.1@TEST\";
             listener.name.oauth.sasl.enabled.mechanisms=OAUTHBEARER
             listener.name.oauth.oauthbearer.sasl.jaas.config=\
                 org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;
             listener.name.oauth.oauthbearer.connections.max.reauth.ms=3600000
             offsets.topic.replication.factor=1
             transaction.state.log.replication.factor=1
             transaction.state.log.min.isr=1
             transaction.state.log.num.partitions=1
            ",
            folder = folder.display(),
        );
        let node = Node::new(1, &address, &properties);
        node.format_as_controller(&[]);
        node.start();
        node.wait_until_it_knows(1);
        Self { folder: folder.to_owned(), node, kerberos_address, oauth_address }
    }

    fn by_ticket(&self) -> Access {
        Access { address: self.kerberos_address.clone(), properties: Vec::new() }
            .with("security.protocol", "sasl_plaintext")
            .with("sasl.mechanism", "GSSAPI")
    }

    fn by_keytab(&self, file: &str) -> Access {
        self.by_ticket()
            .with("sasl.kerberos.principal", "app@TEST")
            .with("sasl.kerberos.keytab", self.folder.join(file).to_str().unwrap())
    }

    fn by_token(&self, endpoint: &str, secret: &str) -> Access {
        Access { address: self.oauth_address.clone(), properties: Vec::new() }
            .with("security.protocol", "sasl_plaintext")
            .with("sasl.mechanism", "OAUTHBEARER")
            .with("sasl.oauthbearer.token.endpoint.url", endpoint)
            .with("sasl.oauthbearer.client.id", CLIENT)
            .with("sasl.oauthbearer.client.secret", secret)
    }
}

#[test]
fn kerberos_and_oauth_log_every_client_in() {
    // Kerberos takes its settings from the environment, so the steps need a process of their own.
    let Some(folder) = child_argument().map(PathBuf::from) else {
        let folder = tempfile::tempdir().unwrap();
        let mut steps = child(folder.path().to_str().unwrap());
        let java = format!("-Djava.security.krb5.conf={}", folder.path().join("krb5.conf").display());
        let output =
            steps.envs(kdc::environment(folder.path())).env("JAVA_TOOL_OPTIONS", java).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stderr);
        return assert!(output.status.success() && printed.is_empty(), "{printed}");
    };
    let requests = [
        "modprinc -maxrenewlife 1d krbtgt/TEST",
        "addprinc -randkey kafka/127.0.0.1",
        "addprinc -randkey -maxrenewlife 1d app",
        "ktadd -norandkey -k broker.keytab kafka/127.0.0.1",
        "ktadd -k outdated.keytab app",
        "ktadd -k app.keytab app",
    ];
    let mut kdc = Kdc::start(&folder, 300, &requests);
    fs::copy(folder.join("app.keytab"), folder.join(KEYTAB)).unwrap();
    let site = Site::start(&folder);
    std::thread::scope(|scope| {
        scope.spawn(|| tokens_are_replaced_before_they_expire(&site));
        scope.spawn(|| a_missing_token_is_explained(&site));
        tickets_are_used_and_renewed(&site, &kdc);
        a_missing_ticket_is_explained(&site, &mut kdc);
    });
}

fn tokens_are_replaced_before_they_expire(site: &Site) {
    // The broker ends a session when its token expires. A slow machine may need longer tokens to keep up.
    let mut outcome = Ok(());
    for lifetime in [12, 40, 120] {
        let access = site.by_token(&tokens::endpoint(lifetime), SECRET);
        outcome = access.relay(site, Duration::from_secs(lifetime + 1));
        if outcome.is_ok() {
            break;
        }
    }
    outcome.unwrap();
}

fn a_missing_token_is_explained(site: &Site) {
    let refused = site.by_token(&tokens::endpoint(3600), "wrong-sesame").open("any");
    let message = assert_fails(refused, ErrorKind::Config, &["invalid_client", "sasl.oauthbearer"]);
    assert!(!message.contains("sesame"), "{message}");

    let hangs_up = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = hangs_up.local_addr().unwrap();
    std::thread::spawn(move || hangs_up.incoming().for_each(drop));
    let down = site.by_token(&format!("http://{address}/token"), SECRET).open("any");
    assert!(!assert_fails(down, ErrorKind::Unavailable, &["token endpoint"]).contains(SECRET));

    let in_url = site.by_token(&format!("http://me:{SECRET}x@{address}/token"), "other").open("any");
    assert!(!assert_fails(in_url, ErrorKind::Config, &["takes no login"]).contains(SECRET));
    let nowhere = site.by_ticket().with("sasl.mechanism", "OAUTHBEARER").open("any");
    assert_fails(nowhere, ErrorKind::Config, &["token.endpoint.url"]);
}

fn tickets_are_used_and_renewed(site: &Site, kdc: &Kdc) {
    let topic = Topic::replicated(&site.node.address, &[1], &[]);
    let ticket = || kdc.run("klist", &[]).lines().find(|line| line.contains("krbtgt")).map(String::from);
    let assert_renews = |how: &str, access: Access| {
        let _feeder = access.with("sasl.kerberos.min.time.before.relogin", "1000").open(&topic.name).unwrap();
        // Twice, since each client also renews when it is made.
        for _ in 0..2 {
            let old = ticket();
            eventually(&format!("the ticket is {how}"), || {
                std::thread::sleep(Duration::from_millis(200));
                ticket() != old
            });
        }
    };
    kdc.run("kinit", &["-r", "1d", "-l", "1h", "-k", "-t", "app.keytab", "app"]);
    site.by_ticket().relay(site, Duration::ZERO).unwrap();
    assert_renews("renewed", site.by_ticket());

    // These come last: a client that is slow to close would put a ticket in the cache that cannot be renewed.
    kdc.run("kdestroy", &[]);
    site.by_keytab(KEYTAB).relay(site, Duration::ZERO).unwrap();
    assert_renews("replaced", site.by_keytab(KEYTAB));
}

fn a_missing_ticket_is_explained(site: &Site, kdc: &mut Kdc) {
    // The cache holds a good ticket, which must not hide these.
    for file in ["outdated.keytab", "broker.keytab", "missing.keytab"] {
        assert_fails(site.by_keytab(file).open("any"), ErrorKind::Config, &["app@TEST", file, "kinit: "]);
    }
    let unnamed = site.by_ticket().with("sasl.kerberos.keytab", "app.keytab").open("any");
    assert_fails(unnamed, ErrorKind::Config, &["sasl.kerberos.principal"]);

    kdc.run("kinit", &["-k", "-t", "app.keytab", "app"]);
    kdc.kill();
    assert_fails(site.by_keytab(KEYTAB).open("any"), ErrorKind::Unavailable, &["KDC"]);
    assert_fails(site.by_ticket().open("any"), ErrorKind::Unavailable, &["KDC"]);
    kdc.run("kdestroy", &[]);
    assert_fails(site.by_ticket().open("any"), ErrorKind::Config, &["No Kerberos credentials", "klist"]);
}
