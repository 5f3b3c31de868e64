use std::fmt;

use crate::{Error, ErrorKind};

const MAX_PROCESSES: usize = 1024;
const MIN_SECRET_BYTES: usize = 16;

/// What [`Config::cluster`](crate::Config::cluster) was told.
#[derive(Clone, Default)]
pub(crate) struct Membership {
    pub addresses: Vec<String>,
    pub secret: Vec<u8>,
}

impl Membership {
    pub(crate) fn check(&self, process: usize) -> Result<(), Error> {
        let count = self.addresses.len();
        let repeated =
            self.addresses.iter().enumerate().find(|(at, address)| self.addresses[..*at].contains(address));
        let problem = if !(1..=MAX_PROCESSES).contains(&count) {
            format!("a cluster has 1 to {MAX_PROCESSES} addresses, and this one has {count}")
        } else if process >= count {
            format!(
                "this is process {process}, but the {count} addresses are of processes 0 to {}",
                count - 1
            )
        } else if let Some((_, address)) = repeated {
            format!("the address {address} is given twice; each process needs its own")
        } else if self.secret.len() < MIN_SECRET_BYTES {
            format!(
                "a cluster needs a secret of at least {MIN_SECRET_BYTES} bytes, the same in every process"
            )
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Config, problem))
    }

    pub(crate) fn name(&self, process: usize) -> String {
        format!("process {process} at {}", self.addresses[process])
    }
}

impl fmt::Debug for Membership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Membership").field("addresses", &self.addresses).finish_non_exhaustive()
    }
}
