use std::net::TcpListener;
use std::time::Duration;

use harness::proxy::{Fault, Proxy};
use harness::sinks::{Log, assert_fails};
use leister::ErrorKind::{Config, Unavailable};
use leister::spout::Positions;
use leister_rabbitmq::{RabbitMq, RabbitQueueSpout, RabbitSink, RabbitStreamSpout};

use crate::support::{Feeder, RABBIT, body, name, patient, stream};

fn stream_spout(broker: RabbitMq, name: &str) -> anyhow::Result<Feeder<RabbitStreamSpout>> {
    Feeder::open(RabbitStreamSpout::new(broker, [name]), &Positions::new())
}

fn queue_spout(broker: RabbitMq, name: &str) -> anyhow::Result<Feeder<RabbitQueueSpout>> {
    Feeder::open(RabbitQueueSpout::new(broker, name), &Positions::new())
}

fn sink(broker: RabbitMq, name: &str) -> anyhow::Result<()> {
    Log::new().recover(&mut RabbitSink::new(broker, name))
}

fn logged_in(url: String, login: &str, vhost: &str) -> RabbitMq {
    patient(url.replace("://", &format!("://{login}@")) + vhost)
}

#[test]
fn a_wrong_login_is_refused_and_its_password_is_not_shown() {
    let wrong = |url| logged_in(url, "guest:hunter2", "");
    let messages = [
        assert_fails(stream_spout(wrong(RABBIT.stream_url()), "s"), Config, &["password is wrong"]),
        assert_fails(queue_spout(wrong(RABBIT.amqp_url()), "q"), Config, &["Login was refused"]),
        assert_fails(
            sink(logged_in(RABBIT.stream_url(), "guest:a/hunter2", ""), "s"),
            Config,
            &["ambiguous"],
        ),
        format!("{:?}", RabbitQueueSpout::new(wrong(RABBIT.amqp_url()), "q")),
    ];
    assert!(messages.iter().all(|message| !message.contains("hunter2")), "{messages:?}");
}

#[test]
fn virtual_hosts_and_rights_are_obeyed() {
    let reader = |url, vhost| logged_in(url, "reader:p%40ss%2Fword", vhost);
    stream_spout(reader(RABBIT.stream_url(), "/a%2Fb"), "open").unwrap();
    assert_fails(
        stream_spout(reader(RABBIT.stream_url(), "/a%2Fb"), "closed"),
        Config,
        &["access is refused"],
    );
    assert_fails(sink(reader(RABBIT.stream_url(), "/a%2Fb"), "open"), Config, &["access is refused"]);
    assert_fails(stream_spout(reader(RABBIT.stream_url(), "/"), "open"), Config, &["virtual host"]);
    assert_fails(queue_spout(reader(RABBIT.amqp_url(), "/a%2Fb"), "closed"), Config, &["ACCESS_REFUSED"]);
    assert_fails(queue_spout(reader(RABBIT.amqp_url(), "/none"), "q"), Config, &["vhost none"]);
}

#[test]
fn what_is_missing_or_misnamed_is_refused() {
    let (streams, queues) = (|| patient(RABBIT.stream_url()), || patient(RABBIT.amqp_url()));
    let queue = RABBIT.declare(&name(), "classic", &[]);
    assert_fails(stream_spout(streams(), "none"), Config, &["`none`", "no such stream"]);
    assert_fails(stream_spout(streams(), &queue.name), Config, &["no such stream"]);
    assert_fails(sink(streams(), "none"), Config, &["`none`", "no such stream"]);
    assert_fails(queue_spout(queues(), "none"), Config, &["`none`", "no such queue"]);
    assert_fails(queue_spout(queues(), &"q".repeat(256)), Config, &["255 bytes"]);
    assert_fails(stream_spout(queues(), "s"), Config, &["rabbitmq-stream://"]);
    assert_fails(queue_spout(streams(), "q"), Config, &["amqp://"]);
    assert_fails(sink(streams().ca_file("ca.pem"), "s"), Config, &["rabbitmq-stream+tls://"]);
    let at = |port| patient(format!("rabbitmq-stream://127.0.0.1:{port}"));
    assert_fails(sink(at(RABBIT.amqp_port), "s"), Config, &["AMQP's port"]);
    assert!(sink(at(RABBIT.stream_tls_port), "s").is_err());
}

#[test]
fn tls_checks_the_broker_and_shows_a_certificate() {
    let (stream, queue) = (stream(), RABBIT.declare(&name(), "classic", &[]));
    [&stream, &queue].iter().for_each(|it| it.write(["a"]));
    let path = |name| RABBIT.server.path(name);
    let secured = |url: &str, ca| {
        patient(url).ca_file(path(ca)).client_certificate(path("server.pem"), path("server.key"))
    };
    let streams = format!("rabbitmq-stream+tls://127.0.0.1:{}", RABBIT.stream_tls_port);
    let queues = format!("amqps://127.0.0.1:{}", RABBIT.amqp_tls_port);

    let mut read = stream_spout(secured(&streams, "ca.pem"), &stream.name).unwrap().read(1).unwrap();
    read.extend(queue_spout(secured(&queues, "ca.pem"), &queue.name).unwrap().read(1).unwrap());
    assert_eq!(Vec::from_iter(read.into_iter().map(body)), ["a", "a"]);
    assert_fails(sink(secured(&streams, "other.pem"), &stream.name), Config, &["TLS", "certificate"]);
    assert_fails(queue_spout(secured(&queues, "other.pem"), &queue.name), Config, &["TLS", "certificate"]);
    assert!(sink(patient(&streams).ca_file(path("ca.pem")), &stream.name).is_err());
}

#[test]
fn a_server_that_does_not_answer_is_an_outage() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let at = |scheme| {
        RabbitMq::new(format!("{scheme}://{}", silent.local_addr().unwrap()))
            .timeout(Duration::from_millis(50))
    };
    assert_fails(stream_spout(at("rabbitmq-stream"), "s"), Unavailable, &["did not answer"]);
    assert_fails(sink(at("rabbitmq-stream"), "s"), Unavailable, &["did not answer"]);
    assert_fails(queue_spout(at("amqp"), "q"), Unavailable, &["did not answer"]);
}

#[test]
fn a_connection_that_freezes_is_an_outage() {
    let (stream, proxy) = (stream(), Proxy::to(RABBIT.server.port));
    let broker =
        RabbitMq::new(format!("rabbitmq-stream://127.0.0.1:{}", proxy.port)).timeout(Duration::from_secs(2));
    let mut feeder = None;
    harness::eventually("it has connected", || {
        feeder = stream_spout(broker.clone(), &stream.name).ok();
        feeder.is_some()
    });
    proxy.arm("q", Fault::Freeze);
    assert_fails(feeder.unwrap().read(1), Unavailable, &["did not answer"]);
}

#[test]
fn a_node_that_does_not_lead_the_stream_is_left_for_the_one_that_does() {
    let (stream, proxy, mut log) = (stream(), Proxy::to(RABBIT.server.port), Log::new());
    // Behind the proxy, the node now seems to be another.
    proxy.replace("advertised_port", "advertised_none");
    proxy.arm("12345", Fault::CutBefore);
    let mut sink =
        RabbitSink::json(patient(format!("rabbitmq-stream://127.0.0.1:{}", proxy.port)), &stream.name);
    log.recover(&mut sink).unwrap();
    log.write(&mut sink, vec![12345]).unwrap();
    assert_eq!(stream.bodies(), ["12345"]);
}
