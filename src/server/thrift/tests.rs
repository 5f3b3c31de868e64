//! Random, damaged and truncated input.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::codes::field;
use super::read_frame;
use super::reader::{Malformed, Reader};

pub fn string(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

pub fn strict_header(method: &str) -> Vec<u8> {
    [b"\x80\x01\x00\x01", &*string(method.as_bytes()), b"\0\0\0\x07"].concat()
}

pub fn old_header(method: &str) -> Vec<u8> {
    [&*string(method.as_bytes()), b"\x01\0\0\0\x07"].concat()
}

pub fn arguments(function: &[u8], args: &[u8]) -> Vec<u8> {
    [b"\x0b\0\x01", &*string(function), b"\x0b\0\x02", &string(args), b"\0"].concat()
}

fn read(frame: &[u8]) -> Result<(&[u8], &[u8]), Malformed> {
    let mut reader = Reader::new(frame);
    reader.header()?;
    reader.execute_arguments()
}

/// A type and a well-formed value of it.
fn value() -> impl Strategy<Value = (u8, Vec<u8>)> {
    let sizes = vec![(2, 1), (3, 1), (4, 8), (6, 2), (8, 4), (10, 8), (16, 16)];
    let fixed =
        prop::sample::select(sizes).prop_flat_map(|(kind, size)| (Just(kind), vec(any::<u8>(), size)));
    let text = vec(any::<u8>(), 0..8).prop_map(|bytes| (field::STRING, string(&bytes)));
    prop_oneof![fixed, text].prop_recursive(4, 16, 3, |inner| {
        (inner.clone(), inner, 0..3u8, field::STRUCT..=field::LIST).prop_map(
            |((a, x), (b, y), count, kind)| {
                let bytes = match kind {
                    field::STRUCT => [&[a, 0, 1], &*x, &[b, 0, 2], &y, &[field::STOP]].concat(),
                    field::MAP => [vec![a, b, 0, 0, 0, count], [x, y].concat().repeat(count.into())].concat(),
                    _ => [vec![a, 0, 0, 0, count], x.repeat(count.into())].concat(),
                };
                (kind, bytes)
            },
        )
    })
}

/// A call with a field that a newer client might add, and the argument in it.
pub fn call() -> impl Strategy<Value = (Vec<u8>, Vec<u8>)> {
    (any::<bool>(), value(), vec(any::<u8>(), 0..20)).prop_map(|(strict, (kind, extra), args)| {
        let header = if strict { strict_header("execute") } else { old_header("execute") };
        ([header, vec![kind, 0, 9], extra, arguments(b"echo", &args)].concat(), args)
    })
}

/// What is read lies within the frame, so reading it took no memory.
fn assert_borrows(frame: &[u8]) {
    for part in read(frame).into_iter().flat_map(<[_; 2]>::from) {
        assert!(part.is_empty() || frame.as_ptr_range().contains(&part.as_ptr()));
    }
}

/// `LEISTER_SEED` picks other cases, and `LEISTER_TEST_SCALE` more.
pub fn seeded(cases: u32) -> ProptestConfig {
    let seed = std::env::var("LEISTER_SEED").map_or(0, |seed| seed.parse().unwrap());
    ProptestConfig {
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..ProptestConfig::with_cases(harness::scaled(cases))
    }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_whole_call_is_read_and_no_part_of_one_is((frame, args) in call()) {
        prop_assert_eq!(read(&frame), Ok((&b"echo"[..], &*args)));
        for cut in 0..frame.len() {
            prop_assert!(read(&frame[..cut]).is_err());
        }
    }

    #[test]
    fn a_damaged_call_is_read_or_refused((mut frame, _) in call(), damage in vec(any::<(Index, u8)>(), 1..4)) {
        for (at, byte) in damage {
            *at.get_mut(&mut frame) = byte;
        }
        assert_borrows(&frame);
    }

    #[test]
    fn random_bytes_are_read_or_refused(bytes in vec(prop_oneof![0..17u8, any::<u8>()], 0..200)) {
        assert_borrows(&bytes);
        assert_borrows(&[strict_header("execute"), bytes].concat());
    }

    #[test]
    fn a_false_frame_length_takes_no_memory(length in 100..=u32::MAX, bytes in vec(any::<u8>(), 0..100)) {
        let mut frame = Vec::new();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        prop_assert!(runtime.block_on(read_frame(&*bytes, length as usize, &mut frame)).is_err());
        prop_assert!(frame.capacity() <= 4096);
    }
}

#[test]
fn deep_nesting_and_false_counts_are_refused() {
    let after_header = |fields: &[u8]| read(&[&strict_header("execute"), fields].concat()).unwrap_err().0;
    assert!(after_header(&[field::STRUCT, 0, 9].repeat(300_000)).contains("nested"));
    assert!(
        after_header(&[field::LIST, 0, 9, field::STRUCT, 0x7f, 0xff, 0xff, 0xff, 0]).contains("past the end")
    );
    assert!(after_header(&[field::STRING, 0, 1, 0xff, 0xff, 0xff, 0xff]).contains("negative"));
}
