//! Helpers for the tests of how records are written.

use leister::Rejected;
use leister::spout::FileSpout;

use crate::driver::{Driver, Folder};

/// The tuples and the rejected records of one file.
pub fn read<T: Send + 'static>(
    content: impl AsRef<[u8]>,
    spout: impl Fn(&Folder) -> FileSpout<T>,
) -> (Vec<T>, Vec<Rejected<String>>) {
    let folder = Folder::new();
    folder.write("input", content);
    let mut driver = Driver::new(spout(&folder));
    (driver.drain(), driver.rejected)
}

#[track_caller]
pub fn assert_causes(rejected: &[Rejected<String>], expected: &[&str]) {
    assert_eq!(rejected.len(), expected.len(), "{rejected:?}");
    for (rejected, expected) in rejected.iter().zip(expected) {
        assert!(rejected.to_string().contains(expected), "{rejected}");
    }
}
