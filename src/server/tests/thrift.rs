use std::io::Read;

use super::*;
use crate::server::thrift::tests::{arguments, old_header, strict_header, string};

const REPLY: &[u8] = b"\x80\x01\x00\x02\0\0\0\x07execute\0\0\0\x07";

/// A frame is written as a string is.
fn framed(header: Vec<u8>, fields: &[u8]) -> Vec<u8> {
    string(&[&header, fields].concat())
}

pub fn call(function: &str, args: &str) -> Vec<u8> {
    framed(strict_header("execute"), &arguments(function.as_bytes(), args.as_bytes()))
}

fn next_frame(client: &mut Client) -> Vec<u8> {
    let mut length = [0; 4];
    client.0.read_exact(&mut length).unwrap();
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    client.0.read_exact(&mut frame).unwrap();
    frame
}

pub fn success(value: &str) -> Vec<u8> {
    [REPLY, b"\x0b\0\0", &string(value.as_bytes()), b"\0"].concat()
}

#[track_caller]
pub fn assert_thrown(frame: &[u8], storm_type: u8, saying: &str) {
    let message = frame
        .strip_prefix(&*[REPLY, b"\x0c\0\x01\x0b\0\x01"].concat())
        .and_then(|rest| rest.strip_suffix(&[8, 0, 2, 0, 0, 0, storm_type, 0, 0]))
        .unwrap();
    assert_eq!(string(&message[4..]), message);
    assert!(String::from_utf8_lossy(message).contains(saying), "{}", message.escape_ascii());
}

#[test]
fn strict_and_old_calls_share_a_connection_however_they_are_split() {
    let serving = serve(ServerConfig::new());
    let mut client = Client::new(serving.thrift);
    client.send([call("echo", "é"), framed(old_header("execute"), &arguments(b"echo", b"old"))].concat());
    assert_eq!(next_frame(&mut client), success("é"));
    assert_eq!(next_frame(&mut client), success("old"));
    for byte in framed(strict_header("execute"), b"\x0b\0\x01\0\0\0\x06length\0") {
        client.send([byte]);
    }
    assert_eq!(next_frame(&mut client), success("0"));
}

#[test]
fn failures_are_typed_exceptions() {
    let serving = serve(ServerConfig::new());
    let mut client = Client::new(serving.thrift);
    let types =
        [("corrupt", 0), ("stopped", 1), ("overloaded", 1), ("timeout", 2), ("failed", 3), ("missing", 3)];
    for (function, storm_type) in types {
        assert_thrown(&next_frame(client.send(call(function, ""))), storm_type, "said no");
    }
}

#[test]
fn a_bad_call_fails_alone() {
    let serving = serve(ServerConfig::new());
    let mut client = Client::new(serving.thrift);
    for (bad, application_error) in [
        (framed(strict_header("fetchRequest"), b"\0"), 1),
        (framed(REPLY.to_vec(), b"\0"), 2),
        (framed(strict_header("execute"), b"\x0b\0\x01\x7f\xff\xff\xff"), 7),
    ] {
        let frame = next_frame(client.send(bad));
        assert!(frame.starts_with(b"\x80\x01\x00\x03") && frame.ends_with(&[application_error, 0]));
    }
    assert_eq!(next_frame(client.send(call("echo", "a"))), success("a"));
}

#[test]
fn what_is_not_framed_thrift_is_closed() {
    let serving = serve(ServerConfig::new());
    let unframed = [strict_header("execute"), arguments(b"echo", b"")].concat();
    for bytes in [&*unframed, b"GET / HTTP/1.1\r\n\r\n", b"\0\0\0\0"] {
        assert_eq!(Client::new(serving.thrift).send(bytes).rest(), b"");
    }
}

#[test]
fn limits_are_exceptions_too() {
    let serving = serve(ServerConfig::new().max_argument_bytes(4).max_frame_bytes(100).max_connections(1));
    let mut client = Client::new(serving.thrift);
    assert_thrown(&next_frame(client.send(call("echo", "abcde"))), 3, "argument is over the limit of 4");
    assert_thrown(&next_frame(Client::new(serving.thrift).send(call("echo", ""))), 1, "connections");
    assert_thrown(&next_frame(client.send(call("echo", &"a".repeat(1 << 20)))), 3, "frame is over the limit");
    assert_eq!(client.rest(), b"");
}

#[test]
fn an_idle_connection_is_kept_while_there_is_room() {
    let serving = serve(quick_to_idle());
    let [mut used, mut unused] = [(); 2].map(|()| Client::new(serving.thrift));
    assert_eq!(next_frame(used.send(call("echo", "a"))), success("a"));
    let_idle(&serving);
    for client in [&mut used, &mut unused] {
        assert_eq!(next_frame(client.send(call("echo", "b"))), success("b"));
    }
}

#[test]
fn an_idle_connection_gives_its_place_to_a_new_one_and_a_busy_one_does_not() {
    let serving = serve(quick_to_idle().max_connections(2));
    let [mut busy, mut idle] = [(); 2].map(|()| Client::new(serving.thrift));
    busy.send(call("hold", ""));
    eventually("it is held", || serving.service.held.lock().len() == 1);
    assert_eq!(next_frame(idle.send(call("echo", "a"))), success("a"));

    eventually("a new connection is served", || {
        next_frame(Client::new(serving.thrift).send(call("echo", "b"))) == success("b")
    });
    assert_eq!(idle.rest(), b"");
    serving.service.held.lock().remove(0).keep(Ok(Answer { value: "late".into(), txid: 1 }));
    assert_eq!(next_frame(&mut busy), success("late"));
}
