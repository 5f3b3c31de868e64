use std::net::TcpListener;

use leister::ErrorKind;

use crate::*;

#[test]
fn http_gives_what_the_library_gives() {
    let input = pets();
    let serving = serve(word_count(&input), |config| config);
    input.flow_until(10);
    wait_for_cats(serving.addr, 20);
    let direct = serving.running.execute("counts", "dog emu").unwrap();
    let reply = get(serving.addr, "/drpc/counts/dog%20emu");
    assert_eq!(reply.ok(), direct.value);
    assert!(direct.value.contains(r#"["dog",10]"#) && direct.value.contains(r#"["emu",null]"#));
    assert_eq!(reply.header("Leister-Txid"), Some(&*direct.txid.to_string()));
    get(serving.addr, "/drpc/wrods").assert_failed(404, "FAILED_REQUEST", "words");
}

#[test]
fn a_query_that_fails_or_panics_fails_alone() {
    let input = pets();
    let topology = word_count(&input);
    topology
        .new_drpc_stream("share")
        .try_each(|args, out| {
            out.emit(12 / args.parse::<u32>()?);
            Ok(())
        })
        .reply();
    let serving = serve(topology, |config| config);
    input.flow_until(1000);
    let mut clients = ["x", "0", "4"].map(|args| (Client::new(serving.addr), format!("/drpc/share/{args}")));
    for _ in 0..3 {
        clients.iter_mut().for_each(|(client, path)| _ = client.begin_get(path));
        let [failed, panicked, fine] = clients.each_mut().map(|(client, _)| client.reply());
        failed.assert_failed(400, "FAILED_REQUEST", "invalid digit");
        panicked.assert_failed(400, "FAILED_REQUEST", "divide by zero");
        assert_eq!(fine.ok(), "[[3]]");
    }
    wait_for_cats(serving.addr, 2000);
    assert_eq!(serving.running.client().metrics().replays, 0);
}

#[test]
fn a_port_in_use_stops_the_start_before_a_store_is_touched() {
    let taken = TcpListener::bind(ANY_PORT).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("data");
    let config = Config::new().data_dir(&data).http(taken.local_addr().unwrap().to_string());
    let error = word_count(&pets()).start(config).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(error.to_string().contains("in use") && !data.exists(), "{error}");
}
