//! Streams that no longer hold what the spout has to read.

use harness::sinks::assert_fails;
use leister::ErrorKind;
use leister::spout::Spout;

use crate::support::{Feeder, RABBIT, numbers, roll, short_stream, stream};

#[test]
fn offsets_that_retention_has_dropped_stop_it_unless_they_may_be_skipped() {
    let stream = short_stream();
    stream.write([0]);
    let mut feeder = Feeder::start(numbers(&stream).transactional());
    feeder.read(1).unwrap();
    let saved = feeder.positions;
    stream.write([1]);
    roll(&stream, [2, 3]);

    let lost = Feeder::open(numbers(&stream), &saved).unwrap().read(1);
    assert_fails(lost, ErrorKind::Input, &[&stream.name, "offsets 1 to 2", "skip_lost_offsets"]);
    assert_eq!(Feeder::open(numbers(&stream).skip_lost_offsets().bounded(), &saved).unwrap().read_all(), [3]);

    let mut feeder = Feeder::start(numbers(&stream).transactional().skip_lost_offsets());
    let repeated = feeder.spout.repeat_batch(&saved, &mut feeder.batch(0));
    assert_fails(repeated, ErrorKind::Input, &["batch 1 cannot be repeated"]);
}

#[test]
fn dropping_only_what_was_read_is_no_loss() {
    let stream = short_stream();
    let mut feeder = Feeder::start(numbers(&stream));
    // The second segment starts with a record of the broker's own.
    roll(&stream, [0, 1]);
    assert_eq!(feeder.read(1).unwrap(), [0]);
    assert_eq!(Feeder::open(numbers(&stream).bounded(), &feeder.positions).unwrap().read_all(), [1]);
}

#[test]
fn a_stream_that_was_deleted_or_made_again_is_noticed() {
    let stream = stream();
    (0..3).for_each(|number| stream.write([number]));
    let mut feeder = Feeder::start(numbers(&stream));
    feeder.read(3).unwrap();
    let saved = feeder.positions.clone();
    stream.delete();
    assert_fails(feeder.read(1), ErrorKind::Unavailable, &[&stream.name]);
    assert_fails(feeder.reopen(1, &saved), ErrorKind::Input, &["has been deleted"]);

    let stream = RABBIT.stream(&stream.name);
    assert_fails(feeder.reopen(1, &saved), ErrorKind::Input, &["created again", "offset 3"]);
    // The same chunks at the same offsets.
    (0..5).for_each(|number| stream.write([number]));
    assert_fails(feeder.reopen(1, &saved), ErrorKind::Input, &["created again", "offset 3"]);
    let skipping = Feeder::open(numbers(&stream).skip_lost_offsets().bounded(), &saved);
    assert_eq!(skipping.unwrap().read_all(), [0, 1, 2, 3, 4]);
}
