//! Kerberos, and its absence.

use std::time::Duration;

use harness::sinks::assert_fails;
use leister::{Error, ErrorKind};
use leister_hdfs::Hdfs;
use leister_lake::Place;

use crate::cluster::{BRIEF, Cluster, TICKET_SECONDS};

fn root(hdfs: &Hdfs) -> Place {
    hdfs.place("hdfs://pair/").unwrap()
}

fn look(place: &Place) -> Result<(), Error> {
    place.storage().head("tree/a").map(|found| assert!(found.is_some()))
}

pub fn refusals_name_their_cause(cluster: &mut Cluster) {
    let refused = |hdfs: Hdfs, words: &[&str]| {
        let message = assert_fails(look(&root(&hdfs)), ErrorKind::Config, words);
        assert!(!message.contains('\n'), "{message}");
    };
    let no_ticket = format!("FILE:{}", cluster.path("none").display());
    refused(Hdfs::new().ticket_cache(BRIEF, &no_ticket), &["hdfs://pair/tree/a", "cannot log in"]);
    refused(Hdfs::new().keytab(BRIEF, cluster.path("admin.keytab")), &["cannot log in"]);
    refused(Hdfs::new().keytab(BRIEF, cluster.path("none")), &["keytab", "cannot be read"]);

    let guest = root(&Hdfs::new().keytab(BRIEF, cluster.path("brief.keytab")));
    let message =
        assert_fails(guest.storage().create("tree/new", Vec::new()), ErrorKind::Config, &["user=brief"]);
    assert!(!message.contains('\n'), "{message}");
}

pub fn a_keytab_outlasts_its_ticket_and_a_cache_waits_for_a_new_one(cluster: &mut Cluster) {
    let by_keytab = root(&Hdfs::new().keytab(BRIEF, cluster.path("brief.keytab")));
    look(&by_keytab).unwrap();
    let by_ticket = root(&Hdfs::new().ticket_cache(BRIEF, &cluster.kinit()));
    look(&by_ticket).unwrap();
    std::thread::sleep(Duration::from_secs(TICKET_SECONDS + 11));
    look(&by_ticket).expect("a connection that is open stays so");

    cluster.tell(&["stop a", "start a", "activate a"]);
    cluster.kdc.kill();
    assert_fails(look(&by_keytab), ErrorKind::Unavailable, &["cannot log in"]);
    cluster.kdc.resume();
    cluster.tell(&["await a"]);
    harness::eventually("the keytab gives a new ticket", || look(&by_keytab).is_ok());
    assert_fails(look(&by_ticket), ErrorKind::Unavailable, &["cannot log in"]);
    cluster.kinit();
    look(&by_ticket).unwrap();
}

pub fn without_kerberos_the_user_is_taken_at_their_word(cluster: &mut Cluster) {
    cluster.drop_security();
    let as_user =
        |name| Hdfs::new().user(name).place(&format!("hdfs://localhost:{}", cluster.ports[1])).unwrap();
    let create = |name| as_user(name).storage().create("tree/plain", b"text".to_vec());
    assert_fails(create("guest"), ErrorKind::Config, &["user=guest"]);
    assert!(create("hdfs").unwrap());
    let storage = as_user("guest").storage().clone();
    assert_eq!(storage.read(&storage.head("tree/plain").unwrap().unwrap(), 0..4).unwrap().unwrap(), b"text");
}
