//! A database that an earlier version left must open, whole, and carry on.

use harness::fixtures::{unpacked, written};
use harness::programs::Folder;
use store_suite::journaled;
use test_mongodb::Document;

use crate::support::*;

/// The commands that make the database again, one after the other.
const DUMP: &str = "commands.bson";

fn all(mongo: &Mongo, command: Document) -> Vec<Document> {
    let reply = mongo.run(command);
    let cursor = reply.get_document("cursor").unwrap();
    assert_eq!(cursor.get_i64("id").unwrap(), 0, "there is another page");
    cursor.get_array("firstBatch").unwrap().iter().map(|found| found.as_document().unwrap().clone()).collect()
}

fn dump(mongo: &Mongo, folder: &Folder) {
    for collection in all(mongo, doc! { "listCollections": 1, "nameOnly": true }) {
        let name = collection.get_str("name").unwrap();
        folder.append(DUMP, doc! { "create": name }.to_vec().unwrap());
        let documents = all(mongo, doc! { "find": name, "batchSize": 10_000 });
        if !documents.is_empty() {
            folder.append(DUMP, doc! { "insert": name, "documents": documents }.to_vec().unwrap());
        }
    }
}

fn carries_on(folder: &Folder) {
    let mongo = Mongo::start();
    let dump = std::fs::read(folder.path(DUMP)).unwrap();
    let mut rest = &dump[..];
    while !rest.is_empty() {
        mongo.run(Document::from_reader(&mut rest).unwrap());
    }
    assert_eq!(mongo.count("counts", doc! { "value": 0 }), 1, "the journal has been applied already");
    journaled::carry_on(&folder.path(""), store(&mongo));
}

#[test]
fn version_2_opens_and_carries_on() {
    carries_on(&unpacked("../../tests/format/v2/mongodb.tar.gz"));
}

#[test]
fn what_is_written_today_opens_and_carries_on() {
    carries_on(&written("mongodb", |folder| {
        let mongo = Mongo::start();
        let words = ["commitTransaction"; 2];
        journaled::stop_halfway(&folder.path(""), (mongo.server.port, store_at), &words, || {
            dump(&mongo, folder)
        });
    }));
}
