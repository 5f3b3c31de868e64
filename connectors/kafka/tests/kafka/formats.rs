//! Values in JSON and Avro. The registry is a stub of its documented API.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use harness::eventually;
use leister::format::{Format, Schema, SchemaRegistry};
use leister::prelude::*;
use leister::sink::{CollectSink, KafkaSink};
use leister::spout::Spout;
use leister::testing::check_spout;
use leister::{ErrorKind, Rejected, Running};
use rdkafka::Message;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::broker::BROKER;
use crate::cluster::{Topic, config};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Ride {
    fare: i64,
    tip: Option<i64>,
}

#[derive(Default)]
struct Stub {
    /// Each is the answer for its id, from 1.
    schemas: Vec<Value>,
    subjects: Vec<String>,
    /// The statuses of the next answers. With 0 it hangs up.
    failures: Vec<u16>,
}

impl Stub {
    fn start(self) -> (Arc<Mutex<Self>>, SchemaRegistry) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let registry = SchemaRegistry::new(format!("http://{}/", listener.local_addr().unwrap()));
        let stub = Arc::new(Mutex::new(self));
        let served = stub.clone();
        std::thread::spawn(move || {
            listener.incoming().for_each(|peer| served.lock().unwrap().serve(&peer.unwrap()))
        });
        (stub, registry.basic_auth("job", "hunter2"))
    }

    fn serve(&mut self, mut peer: &TcpStream) {
        let mut input = BufReader::new(peer);
        let head: Vec<_> =
            (&mut input).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let header = |name| head.iter().find_map(|line| line.strip_prefix(name));
        let mut body = vec![0; header("content-length: ").map_or(0, |len| len.parse().unwrap())];
        input.read_exact(&mut body).unwrap();
        let refusal = |code: u32| json!({ "error_code": code, "message": "refused" });
        let (status, answer) =
            match (self.failures.pop(), &head[0].split([' ', '/', '?']).collect::<Vec<_>>()[..]) {
                (Some(0), _) => return,
                (Some(status), _) => (status, refusal(status.into())),
                _ if header("authorization: ") != Some("Basic am9iOmh1bnRlcjI=") => (401, refusal(401)),
                (
                    _,
                    ["GET", "", "schemas", "ids", id, ..]
                    | ["GET", "", "subjects", "money%2Fv", "versions", id, ..],
                ) => {
                    let schema = self.schemas.get(id.parse::<usize>().unwrap() - 1);
                    schema.map_or((404, refusal(40403)), |schema| (200, schema.clone()))
                }
                (_, ["POST", "", "subjects", subject, "versions", ..]) => {
                    self.subjects.push((*subject).to_owned());
                    self.schemas.push(serde_json::from_slice(&body).unwrap());
                    (200, json!({ "id": self.schemas.len() }))
                }
                _ => (404, refusal(404)),
            };
        let (len, close) = (answer.to_string().len(), "connection: close");
        write!(peer, "HTTP/1.1 {status} X\r\ncontent-length: {len}\r\n{close}\r\n\r\n{answer}").unwrap();
    }
}

fn produce(topic: &Topic, values: &[Option<&[u8]>]) {
    let producer: BaseProducer = config().create().unwrap();
    for value in values {
        let record = BaseRecord::<str, [u8]> { payload: *value, ..BaseRecord::to(&topic.name).key("k") };
        producer.send(record).map_err(|(error, _)| error).unwrap();
    }
    producer.flush(std::time::Duration::from_secs(30)).unwrap();
}

fn start(topology: Topology) -> Running {
    topology.start(Config::new().workers(1)).unwrap()
}

fn run(spout: impl Spout<Item = Ride>) -> Result<(Vec<Ride>, Vec<Rejected<String>>), leister::Error> {
    let topology = Topology::new("rides");
    let (rides, rejected) = topology.new_stream_with_rejects("in", spout);
    let (good, bad) = (CollectSink::new(), CollectSink::new());
    rides.sink("good", good.clone());
    rejected.sink("bad", bad.clone());
    topology.start(Config::new().workers(1))?.client().drained().wait()?;
    Ok((good.rows(), bad.rows()))
}

#[test]
fn json_values_conform_and_bad_ones_are_rejected_with_their_offsets() {
    let topic = Topic::new(1);
    produce(&topic, &[Some(br#"{"fare":1}"#), None, Some(br#"{"fare":2}"#), Some(br#"{"fare":3}"#)]);
    let spout = || topic.spout().bounded().transactional();
    let fare =
        |(record, ride): (leister::spout::KafkaRecord, Option<Ride>)| (record.offset, ride.map(|r| r.fare));
    let expected = [(0, Some(1)), (1, None), (2, Some(2)), (3, Some(3))];
    check_spout(|| spout().decode_records(Format::json()), fare, expected).unwrap();

    produce(&topic, &[Some(br#"{"fare":"much"}"#)]);
    let (rides, rejected) = run(spout().decode(Format::json())).unwrap();
    assert_eq!((rides.len(), rejected.len()), (3, 1));
    assert!(rejected[0].to_string().starts_with(&format!("{}-0:4: invalid type", topic.name)));
}

#[test]
fn avro_of_each_version_is_read_through_an_outage_of_the_registry() {
    let record = |fields: Value| json!({ "type": "record", "name": "Ride", "fields": fields }).to_string();
    let schemas = vec![
        json!({ "schema": record(json!([{ "name": "fare", "type": "int" }])) }),
        json!({ "schema": r#"{"type":"fixed","name":"Currency","size":1}"# }),
        json!({
            "schema": record(json!([
                { "name": "tip", "type": ["null", "long"] },
                { "name": "currency", "type": "Currency" },
                { "name": "fare", "type": "long" },
            ])),
            "references": [{ "name": "Currency", "subject": "money/v", "version": 2 }],
        }),
        json!({ "schema": "message Ride {}", "schemaType": "PROTOBUF" }),
    ];
    let (stub, registry) = Stub { schemas, failures: vec![503, 429, 0], ..Stub::default() }.start();
    let topic = Topic::new(1);
    let values: [&[u8]; 5] =
        [b"\0\0\0\0\x01\x0e", b"\0\0\0\0\x03\x02\x04$\x10", b"\0\0\0\0\x04", b"\0\0\0\0\x09", b"{}"];
    produce(&topic, &values.map(Some));
    let spout = || topic.spout().bounded().decode(Format::avro());

    let (rides, rejected) = run(spout().registry(registry.clone())).unwrap();
    assert_eq!(rides, [Ride { fare: 7, tip: None }, Ride { fare: 8, tip: Some(2) }]);
    let causes: Vec<_> = rejected.iter().map(|row| (row.line.unwrap(), &*row.cause)).collect();
    let expected = [
        (2, "schema 4: it is of type PROTOBUF, and not Avro"),
        (3, "schema 9: the registry does not have it"),
        (4, "the message does not start with a zero and the id of a schema"),
    ];
    assert_eq!(causes, expected);
    assert_eq!(stub.lock().unwrap().failures, [0; 0]);

    let in_url = SchemaRegistry::new("http://job:swordfish@127.0.0.1:1");
    for spout in
        [spout(), spout().registry(registry.basic_auth("job", "swordfish")), spout().registry(in_url)]
    {
        let error = run(spout).unwrap_err();
        assert!(error.kind() == ErrorKind::Config && !error.to_string().contains("swordfish"), "{error}");
    }
}

#[test]
fn the_sink_registers_its_schema_and_the_spout_reads_its_rows() {
    let (stub, registry) = Stub::default().start();
    let topic = Topic::new(1);
    let rides = [Ride { fare: 7, tip: None }, Ride { fare: -1, tip: Some(2) }];
    let topology = Topology::new("writer");
    let sink =
        KafkaSink::avro(&*BROKER.address, &*topic.name, registry.clone(), Schema::of::<Ride>().unwrap());
    topology.new_stream("in", FixedBatchSpout::new(2, rides.clone())).sink("out", sink);
    let running = start(topology);
    running.client().drained().wait().unwrap();
    eventually("the rows show", || topic.stable_end(0) > 2);

    assert_eq!(topic.read(0, 2)[1].payload(), Some(&b"\0\0\0\0\x01\x01\x02\x04"[..]));
    assert_eq!(stub.lock().unwrap().subjects, [format!("{}-value", topic.name)]);
    assert_eq!(run(topic.spout().bounded().decode(Format::avro()).registry(registry)).unwrap().0, rides);
}
