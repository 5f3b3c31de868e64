use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use leister::store::{BackingMap, Capabilities, EmbeddedStore, MapSpec, Store};

use crate::*;

/// A store that is slow to come up.
struct Gated(EmbeddedStore, Gate);

impl Store for Gated {
    fn location(&self) -> String {
        self.0.location()
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = self.0.capabilities();
        capabilities.transactions = false;
        capabilities
    }

    fn open(&self, map: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>> {
        self.1.pass();
        self.0.open(map)
    }

    fn delete(&self, map: &MapSpec) -> anyhow::Result<()> {
        self.0.delete(map)
    }
}

#[test]
fn a_query_during_a_restore_waits_and_finds_its_key() {
    let data = tempfile::tempdir().unwrap();
    let gate = Gate::default();
    let input = pets();
    let first = word_count(&input).start(Config::new().data_dir(data.path()).http(ANY_PORT)).unwrap();
    input.flow_until(10);
    wait_for_cats(first.http_addr().unwrap(), 20);
    first.shutdown().unwrap();

    // The start has not returned when the address is needed.
    let addr = TcpListener::bind(ANY_PORT).unwrap().local_addr().unwrap();
    let store = Gated(EmbeddedStore::open(data.path()).unwrap(), gate.clone());
    let starting = word_count(&pets()).start_async(Config::new().store(store).http(addr.to_string()));
    eventually("the restore has begun", || gate.arrivals() > 0 && TcpStream::connect(addr).is_ok());
    let mut early = Client::new(addr);
    early.begin_get("/drpc/counts/cat");
    let ready = get(addr, "/readyz");
    assert_eq!((ready.status, &*ready.body), (503, "starting"));
    assert_eq!(get(addr, "/healthz").status, 200);

    gate.open();
    let _running = starting.wait().unwrap();
    assert_eq!(early.reply().ok(), r#"[["cat",20]]"#);
    eventually("it is ready", || get(addr, "/readyz").status == 200);
}
