//! A server that stops, freezes or hangs up.

use leister::ErrorKind;
use leister::store::{MapSpec, Store, Write};

use crate::support::*;

#[test]
fn a_transaction_cut_at_commit_is_whole_or_absent_and_never_applies_twice() {
    let postgres = Postgres::start();
    let proxy = Proxy::to(postgres.server.port);
    let store = proxy.store();
    let specs = [MapSpec::log("job"), counts()];
    let maps = [fenced(&store, &specs[0]), fenced(&store, &specs[1])];
    let changes = puts(&[("1", "1")]);
    let commit = || store.transact(&specs.each_ref().map(|spec| (spec, Write::new(1, 0, 0, &changes))));

    proxy.arm("COMMIT\0", Fault::CutBefore);
    assert_fails(commit(), ErrorKind::Unavailable, "");
    maps.iter().for_each(|map| assert_holds(map, &[]));

    proxy.arm("COMMIT\0", Fault::CutAfter);
    assert_fails(commit(), ErrorKind::Unavailable, "");
    maps.iter().for_each(|map| assert_holds(map, &[("1", "1")]));
    assert_fails(commit(), ErrorKind::Failed, "is at write 1");
}

#[test]
fn synchronous_commit_is_raised_from_off_and_never_lowered() {
    let postgres = Postgres::start();
    fenced(&postgres.store(), &counts());
    postgres.sql("ALTER TABLE counts ADD setting text DEFAULT current_setting('synchronous_commit')");
    for (sequence, setting) in (0..).zip(["off", "remote_apply"]) {
        postgres.sql(&format!("ALTER DATABASE postgres SET synchronous_commit = {setting}"));
        put(&postgres.store().open(&counts()).unwrap(), sequence, &[(&sequence.to_string(), "1")]).unwrap();
    }
    assert_eq!(postgres.sql("SELECT setting FROM counts ORDER BY key"), "on\nremote_apply");
}

#[test]
fn a_fatal_error_is_known_in_any_language() {
    let postgres = Postgres::start();
    let proxy = Proxy::to(postgres.server.port);
    // A server translates the field `S`, and not the field `V`.
    proxy.replace("SFATAL\0", "SFEJL!\0");
    let map = fenced(&proxy.store(), &counts());
    proxy.arm("unnest", Fault::Freeze);
    let read = std::thread::spawn(move || get(&map, "1"));
    proxy.wait_until_struck();
    postgres.sql(
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = 'leister'",
    );
    proxy.thaw();
    assert_eq!(read.join().unwrap().unwrap(), None);
}
