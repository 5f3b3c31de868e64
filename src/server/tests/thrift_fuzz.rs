//! Whole Thrift connections, fed random calls that are split at random and damaged.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::watch;

use super::thrift::{assert_thrown, success};
use super::{Arc, Scripted, ServerConfig};
use crate::server::access::Access;
use crate::server::connection::{Connection, Stopping};
use crate::server::context::Context;
use crate::server::thrift::serve;
use crate::server::thrift::tests::{call, seeded, string};

/// The frames that come back for some bytes, of which the server gets at most `sip` at a time.
fn replies(config: &ServerConfig, input: &[u8], sip: usize) -> Vec<Vec<u8>> {
    let context =
        Context::new(Arc::new(Scripted::default()), Access::new(config, true).unwrap(), config.limits);
    let stop = watch::Sender::new(false);
    let mut connection = Connection {
        context: Arc::new(context),
        stopping: Stopping::new(&stop),
        admitted: true,
        evicted: false,
    };
    let (client, server) = tokio::io::duplex(sip);
    let (mut from_server, mut to_server) = tokio::io::split(client);
    let mut output = Vec::new();
    let send = async {
        to_server.write_all(input).await?;
        to_server.shutdown().await
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    _ = runtime.block_on(async {
        tokio::join!(serve(server, &mut connection), send, from_server.read_to_end(&mut output))
    });

    let mut frames = Vec::new();
    let mut rest = &*output;
    while let Some((length, after)) = rest.split_first_chunk() {
        let frame;
        (frame, rest) = after.split_at(u32::from_be_bytes(*length) as usize);
        assert!(matches!(frame, [0x80, 1, 0, 2 | 3, .., 0]), "{}", frame.escape_ascii());
        frames.push(frame.to_vec());
    }
    assert_eq!(rest, b"");
    frames
}

/// A call in its frame, and what its reply must be if that is known.
fn exchange() -> impl Strategy<Value = (Vec<u8>, Option<Vec<u8>>)> {
    call().prop_map(|(frame, args)| (string(&frame), str::from_utf8(&args).ok().map(success)))
}

fn assert_answered(exchanges: &[(Vec<u8>, Option<Vec<u8>>)], replies: &[Vec<u8>]) {
    assert_eq!(replies.len(), exchanges.len());
    for ((_, expected), reply) in exchanges.iter().zip(replies) {
        match expected {
            Some(expected) => assert_eq!(reply, expected),
            None => assert_thrown(reply, 3, "not UTF-8"),
        }
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn calls_are_answered_in_turn_however_they_are_split(calls in vec(exchange(), 0..5), sip in 1..100usize) {
        let input: Vec<u8> = calls.iter().flat_map(|(frame, _)| frame.clone()).collect();
        assert_answered(&calls, &replies(&ServerConfig::new(), &input, sip));
    }

    #[test]
    fn damage_to_a_calls_fields_fails_no_other_call(
        calls in vec(exchange(), 3),
        damage in vec(any::<(Index, u8)>(), 1..4),
        sip in 1..100usize,
    ) {
        // The length and the longer kind of header take 23 bytes.
        let mut damaged = calls[1].0.clone();
        damage.into_iter().for_each(|(at, byte)| *at.get_mut(&mut damaged[23..]) = byte);
        let mut replies = replies(&ServerConfig::new(), &[&*calls[0].0, &damaged, &calls[2].0].concat(), sip);
        replies.remove(1);
        assert_answered(&[calls[0].clone(), calls[2].clone()], &replies);
    }

    #[test]
    fn damage_anywhere_gets_whole_replies_and_spares_earlier_calls(
        calls in vec(exchange(), 3),
        damage in vec(any::<(Index, u8)>(), 0..4),
        cut in any::<Index>(),
        sip in 1..100usize,
    ) {
        let mut rest = [&*calls[1].0, &calls[2].0].concat();
        damage.into_iter().for_each(|(at, byte)| *at.get_mut(&mut rest) = byte);
        rest.truncate(cut.index(2 * rest.len()));
        let replies = replies(&ServerConfig::new(), &[&*calls[0].0, &rest].concat(), sip);
        assert_answered(&calls[..1], &replies[..1]);
    }

    #[test]
    fn a_frame_over_the_limit_gets_its_exception_however_it_is_split((frame, _) in exchange(), sip in 1..30usize) {
        let replies = replies(&ServerConfig::new().max_frame_bytes(20), &frame, sip);
        prop_assert_eq!(replies.len(), 1);
        assert_thrown(&replies[0], 3, "frame is over the limit of 20");
    }
}
