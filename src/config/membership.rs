use std::fmt;
use std::net::SocketAddr;

use crate::{Error, ErrorKind};

pub(crate) const MAX_PROCESSES: usize = 1024;
const MIN_SECRET_BYTES: usize = 16;
const MAX_ADDRESS_BYTES: usize = 300;

/// What [`Config::cluster`](crate::Config::cluster) or `Config::join` was told.
#[derive(Clone, Default)]
pub(crate) struct Membership {
    pub addresses: Vec<String>,
    /// This process's address in an elastic cluster.
    pub join: Option<String>,
    pub secret: Vec<u8>,
}

impl Membership {
    pub(crate) fn check(&self, process: usize, has_checkpoints: bool) -> Result<(), Error> {
        let problem = match &self.join {
            Some(_) if !self.addresses.is_empty() => {
                Some("give either `cluster` or `join`, and not both".to_owned())
            }
            Some(_) if !has_checkpoints => {
                Some("`join` needs `checkpoints`, where the processes find each other".to_owned())
            }
            Some(address) => wrong_own_address(address),
            None => self.wrong_addresses(process),
        };
        let short_secret = (self.secret.len() < MIN_SECRET_BYTES).then(|| {
            format!(
                "a cluster needs a secret of at least {MIN_SECRET_BYTES} bytes, the same in every process"
            )
        });
        problem.or(short_secret).map_or(Ok(()), |problem| Err(Error::new(ErrorKind::Config, problem)))
    }

    fn wrong_addresses(&self, process: usize) -> Option<String> {
        let count = self.addresses.len();
        if !(1..=MAX_PROCESSES).contains(&count) {
            return Some(format!("a cluster has 1 to {MAX_PROCESSES} addresses, and this one has {count}"));
        }
        if process >= count {
            let last = count - 1;
            return Some(format!(
                "this is process {process}, but the {count} addresses are of processes 0 to {last}"
            ));
        }
        let (_, address) = self
            .addresses
            .iter()
            .enumerate()
            .find(|(at, address)| self.addresses[..*at].contains(address))?;
        Some(format!("the address {address} is given twice; each process needs its own"))
    }
}

fn wrong_own_address(address: &str) -> Option<String> {
    let port = address.rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
    let is_unspecified = address.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_unspecified());
    (address.len() > MAX_ADDRESS_BYTES || port.is_none_or(|port| port == 0) || is_unspecified).then(|| {
        format!(
            "the other processes could not call `{address:.MAX_ADDRESS_BYTES$}`; join with a HOST:PORT by which they \
             reach this one"
        )
    })
}

impl fmt::Debug for Membership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Membership")
            .field("addresses", &self.addresses)
            .field("join", &self.join)
            .finish_non_exhaustive()
    }
}
