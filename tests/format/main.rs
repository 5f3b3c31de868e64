//! Data that earlier versions stored must open, whole, and carry on.
//!
//! Each archive holds a job that stopped halfway through its input, with a batch committed and not yet published.
//! An archive never changes once it is released. `LEISTER_FIXTURES_TO=DIR` writes a new set.
#![allow(clippy::unwrap_used)]

mod job;
mod migration;
mod places;

use std::path::Path;
use std::process::Command;

use places::{Embedded, Place};
use tempfile::TempDir;

fn tar(folder: &Path, flags: &str, archive: &Path, members: &[&str]) {
    let mut tar = Command::new("tar");
    assert!(tar.arg("-C").arg(folder).arg(flags).arg(archive).args(members).status().unwrap().success());
}

fn carries_on<P: Place>(archive: &Path) {
    let folder = TempDir::new().unwrap();
    tar(folder.path(), "-oxzf", archive, &[]);
    let place = P::open(folder.path());
    assert_eq!(job::finish(folder.path(), place.config()), job::uninterrupted());
}

fn version_opens<P: Place>(version: u32) {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format");
    carries_on::<P>(&fixtures.join(format!("v{version}/{}.tar.gz", P::NAME)));
}

fn todays_format_opens<P: Place>() {
    let folder = TempDir::new().unwrap();
    let scratch = TempDir::new().unwrap();
    let place = P::open(folder.path());
    job::stop_halfway(folder.path(), place.config());
    place.save();
    let archives =
        std::env::var_os("LEISTER_FIXTURES_TO").map_or(scratch.path().into(), std::path::PathBuf::from);
    let archive = std::path::absolute(archives).unwrap().join(format!("{}.tar.gz", P::NAME));
    tar(folder.path(), "-czf", &archive, &["."]);
    // While the input's original remains, its copy would count as another file.
    drop(folder);
    carries_on::<P>(&archive);
}

macro_rules! tests {
    ($module:ident, $place:ty) => {
        mod $module {
            #[test]
            fn version_1_opens_and_carries_on() {
                crate::version_opens::<$place>(1);
            }

            #[test]
            fn version_2_opens_and_carries_on() {
                crate::version_opens::<$place>(2);
            }

            #[test]
            fn what_is_written_today_opens_and_carries_on() {
                crate::todays_format_opens::<$place>();
            }
        }
    };
}

tests!(embedded, crate::Embedded);
#[cfg(feature = "postgres")]
tests!(postgres, crate::places::InPostgres);
#[cfg(feature = "redis")]
tests!(redis, crate::places::InRedis);

#[cfg(feature = "checkpoints")]
mod checkpoints {
    use crate::places::{Embedded, InCheckpoints, Moved};

    #[test]
    fn version_2_opens_and_carries_on() {
        crate::version_opens::<InCheckpoints>(2);
    }

    #[test]
    fn what_is_written_today_opens_and_carries_on() {
        crate::todays_format_opens::<InCheckpoints>();
    }

    #[test]
    fn a_data_folder_of_any_version_moves_and_carries_on() {
        (1..=2).for_each(crate::version_opens::<Moved<Embedded>>);
    }

    #[cfg(feature = "postgres")]
    #[test]
    fn a_job_in_postgres_moves_and_carries_on() {
        crate::version_opens::<Moved<crate::places::InPostgres>>(2);
    }
}
