//! `leister::inspect::Reader`.

use leister::inspect::Reader;
use leister::prelude::*;
use leister::sink::{Delivery, Publish, Recover, Sink, Stage};
use leister::state::StateSpec;
use leister::store::MemoryStore;
use leister::{Error, ErrorKind};

/// Stops the job between the writing of batch 2's states and its commit.
struct CrashInSecondCommit;

impl<T> Sink<T> for CrashInSecondCommit {
    fn delivery(&self) -> Delivery {
        Delivery::AtLeastOnce
    }

    fn recover(&mut self, _: &Recover<'_>) -> anyhow::Result<()> {
        Ok(())
    }

    fn stage(&mut self, _: Vec<T>, context: &mut Stage) -> anyhow::Result<()> {
        if context.id.txid == 2 { Err(Error::new(ErrorKind::Input, "crash").into()) } else { Ok(()) }
    }

    fn publish(&mut self, _: &Publish<'_>) -> anyhow::Result<()> {
        Ok(())
    }
}

/// The second batch changes key 1, removes key 2, leaves key 3 and adds key 4.
fn crashed(spec: StateSpec) -> Reader {
    let store = MemoryStore::new();
    let topology = Topology::new("job");
    topology.accept_inexact();
    let batches = [[(1, Some(10)), (2, Some(20)), (3, Some(30))], [(1, Some(11)), (2, None), (4, Some(41))]];
    let rows = topology.new_stream("rows", FixedBatchSpout::<(u8, Option<u8>)>::from_batches(batches));
    let (_, nothing) = rows.group_by_key().persistent_each::<u8, ()>("values", spec, |_, slot, value, _| {
        match value {
            Some(value) => slot.set(value),
            None => slot.remove(),
        };
    });
    nothing.sink("crash", CrashInSecondCommit);
    topology.start(Config::new().store(store.clone()).general_path(true)).unwrap().wait().unwrap_err();
    Reader::open(store, "job").unwrap()
}

#[test]
fn a_half_applied_batch_is_taken_back() {
    let reader = crashed(Opaque::with_log());
    let answer = reader.get_many::<u8, u8>("values", [4, 3, 2, 1, 1]).unwrap();
    assert_eq!((answer.txid, answer.value), (1, vec![None, Some(30), Some(20), Some(10), Some(10)]));

    let mut entries = reader.scan::<u8, u8>("values").unwrap().value;
    entries.sort_unstable();
    assert_eq!(entries, [(1, 10), (2, 20), (3, 30)]);
    assert_eq!(reader.scan_where("values", |_: &u8, value: &u8| *value == 20).unwrap().value, [(2, 20)]);

    let log = reader.log().unwrap();
    assert_eq!((log.txid, log.stopped_cleanly, log.states["values"].keys), (1, false, Some(3)));
}

#[test]
fn a_half_applied_batch_without_an_undo_record_is_refused() {
    let error = crashed(NonTransactional::with_log()).get::<u8, u8>("values", &1).unwrap_err();
    assert!(error.to_string().contains("batch 2 is half applied"), "{error}");
}

#[test]
fn mistakes_are_named() {
    assert_eq!(Reader::open(MemoryStore::new(), "job").unwrap_err().kind(), ErrorKind::NotFound);
    let states = MemoryStore::new();
    let reader = crashed(Opaque::in_store(states.clone()));
    assert!(reader.get::<u8, u8>("values", &1).unwrap_err().to_string().contains("state_in"));

    let astray = reader.clone().state_in("values", MemoryStore::new());
    assert_eq!(astray.get::<u8, u8>("values", &1).unwrap_err().kind(), ErrorKind::Mismatch);

    let reader = reader.state_in("values", states);
    assert_eq!(reader.get("values", &1).unwrap().value, Some(10));
    assert_eq!(reader.get::<u8, u8>("valeus", &1).unwrap_err().kind(), ErrorKind::NotFound);
    assert!(reader.get::<u8, String>("values", &1).unwrap_err().to_string().contains("String"));
}

#[test]
fn beside_a_running_job_every_answer_is_of_one_batch_and_the_job_is_not_fenced() {
    const BATCHES: u64 = 200;
    for general_path in [false, true] {
        let store = MemoryStore::new();
        let topology = Topology::new("job");
        let keys = topology.new_stream("keys", FixedBatchSpout::from_batches((0..BATCHES).map(|_| 0..50_u8)));
        keys.group_by(|&key| key).persistent_aggregate("counts", Opaque::with_log(), Count);
        let running = topology.start(Config::new().store(store.clone()).general_path(general_path)).unwrap();

        let reader = Reader::open(store, "job").unwrap();
        let mut txid = 0;
        while txid < BATCHES {
            let answer = match reader.scan::<u8, u64>("counts") {
                Err(error) if error.kind() == ErrorKind::Overloaded => continue,
                answer => answer.unwrap(),
            };
            txid = answer.txid.min(BATCHES);
            let counts: Vec<u64> = answer.value.iter().map(|&(_, count)| count).collect();
            assert_eq!(counts, vec![txid; if txid == 0 { 0 } else { 50 }]);
        }
        running.wait().unwrap();
    }
}
