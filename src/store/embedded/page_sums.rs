//! Checksums of the pages that redb has read or written since it opened the file, kept in memory.
//!
//! redb checks every page when it opens, and trusts them from then on. A page that is damaged later can make
//! it panic twice over, which aborts the process. So it must never see one.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

const PAGE: usize = 4096;
const UNKNOWN: u32 = 0;

#[derive(Debug, Default)]
pub struct PageSums {
    sums: Mutex<Vec<u32>>,
    damaged: AtomicBool,
}

impl PageSums {
    pub fn written(&self, offset: u64, bytes: &[u8]) {
        self.each(offset, bytes, |known, sum| *known = sum);
    }

    pub fn check_read(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut intact = true;
        self.each(offset, bytes, |known, sum| match *known {
            UNKNOWN => *known = sum,
            known => intact &= known == sum || sum == UNKNOWN,
        });
        if !intact {
            self.damaged.store(true, Ordering::SeqCst);
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(())
    }

    pub fn found_damage(&self) -> bool {
        self.damaged.load(Ordering::SeqCst)
    }

    pub fn resized(&self, len: u64) {
        self.sums.lock().truncate((len / PAGE as u64) as usize);
    }

    /// Pairs the known checksum of each page with that of these bytes. redb's accesses start at a page, and
    /// only those to its header end inside one.
    fn each(&self, offset: u64, bytes: &[u8], mut visit: impl FnMut(&mut u32, u32)) {
        for (page, bytes) in ((offset / PAGE as u64) as usize..).zip(bytes.chunks(PAGE)) {
            let is_whole = bytes.len() == PAGE && offset.is_multiple_of(PAGE as u64);
            let sum = if is_whole { (xxh3_64(bytes) as u32).max(1) } else { UNKNOWN };
            let mut sums = self.sums.lock();
            if page >= sums.len() {
                sums.resize(page + 1, UNKNOWN);
            }
            visit(&mut sums[page], sum);
        }
    }
}
