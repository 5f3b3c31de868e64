//! What every store promises.

use std::time::Duration;

use leister::testing::check_store;

use crate::support::*;

struct Server {
    mongo: Mongo,
}

impl store_suite::StoreServer for Server {
    type Store = MongoStore;

    const COMMIT_OF_COUNTS: &[&str] = &["txid\0", "commitTransaction"];

    fn start() -> Self {
        let options = "--replSet rs --wiredTigerCacheSizeGB 0.25 --setParameter enableTestCommands=1";
        Self { mongo: Mongo::with_options(options) }
    }

    fn port(&self) -> u16 {
        self.mongo.server.port
    }

    fn crash(&mut self) {
        self.mongo.crash();
    }

    fn resume(&mut self) {
        self.mongo.resume();
    }

    fn is_empty(&self) -> bool {
        let reply = self.mongo.run(doc! { "listCollections": 1 });
        reply.get_document("cursor").unwrap().get_array("firstBatch").unwrap().is_empty()
    }

    fn raise_format(&self) {
        let raise = doc! { "q": { "_id": "counts/fence" }, "u": { "$set": { "format": 2 } } };
        self.mongo.run(doc! { "update": "leister.maps", "updates": [raise] });
    }

    /// The server closes the connection that next asks it to `find`.
    fn hang_up(&self) {
        let data = doc! { "failCommands": ["find"], "closeConnection": true, "appName": "leister" };
        self.mongo.admin(doc! { "configureFailPoint": "failCommand", "mode": { "times": 1 }, "data": data });
    }

    fn store_at(port: u16) -> MongoStore {
        store_at(port)
    }

    fn with_timeout(store: MongoStore, timeout: Duration) -> MongoStore {
        store.timeout(timeout)
    }
}

store_suite::tests!(Server);

#[test]
fn mongodb_conforms_and_leaves_nothing_behind() {
    let mongo = Mongo::start();
    check_store(|| anyhow::Ok(store(&mongo))).unwrap();
    for collection in ["leister.maps", "leister.parts", "leister.writers"] {
        assert_eq!(mongo.find(collection, doc! {}), []);
    }
}
