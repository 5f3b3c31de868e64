//! Data that earlier versions stored must open, whole, and carry on.
//!
//! Each archive holds a job that stopped halfway through its input. The test that is named after today writes it anew.
#![allow(clippy::unwrap_used)]

#[cfg(feature = "views")]
mod later_verbs;
mod migration;
mod object_sink;
mod places;
#[cfg(feature = "checkpoints")]
mod roots;

use harness::fixtures::{unpacked, written};
use harness::programs::Folder;
use places::{Embedded, Place};
use store_suite::stopped;

fn carries_on<P: Place>(folder: &Folder) {
    let folder = folder.path("");
    let place = P::open(&folder);
    assert_eq!(stopped::finish(&folder, place.config()), stopped::uninterrupted());
}

fn version_opens<P: Place>(version: u32) {
    carries_on::<P>(&unpacked(format!("tests/format/v{version}/{}.tar.gz", P::NAME)));
}

fn todays_format_opens<P: Place>() {
    carries_on::<P>(&written(P::NAME, |folder| {
        let place = P::open(&folder.path(""));
        stopped::stop_halfway(&folder.path(""), place.config());
        place.save();
    }));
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
