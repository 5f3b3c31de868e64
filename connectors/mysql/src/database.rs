use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use leister_core::Error;
use leister_core::remote::clamp_timeout;
use leister_database::{Connection, Database};

use crate::client::Client;
use crate::import::Importer;
use crate::settings::{Settings, SslMode};

/// A database of MySQL or MariaDB, for a `TableSpout` to import from.
///
/// ```
/// use leister::spout::{MySql, TableSpout};
///
/// let shop = MySql::new("mysql://app:secret@127.0.0.1/shop")?;
/// assert_eq!(format!("{shop:?}"), "MySql(mysql://127.0.0.1:3306/shop)");
/// let orders = TableSpout::<serde_json::Value>::new(shop, "orders").rising("id");
/// # Ok::<(), leister::Error>(())
/// ```
#[derive(Clone)]
pub struct MySql {
    settings: Settings,
}

impl MySql {
    /// The database at `mysql://user[:password]@host[:port]/database[?ssl-mode=…]`. It connects when it is first used.
    pub fn new(url: impl AsRef<str>) -> Result<Self, Error> {
        Ok(Self { settings: Settings::parse(url.as_ref().trim())? })
    }

    /// How long to wait for a connection, or for the next row: from 1 ms to a day, and 30 s by default.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = clamp_timeout(timeout);
        self
    }

    /// Requires TLS, and a certificate for the host from an authority in this PEM file, or from a public one.
    #[must_use]
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        (self.settings.ssl_mode, self.settings.ca_file) = (SslMode::VerifyIdentity, Some(path.into()));
        self
    }
}

impl Database for MySql {
    fn connect(&self) -> Result<Box<dyn Connection>, Error> {
        Ok(Box::new(Importer::new(Client::connect(&self.settings)?, self.settings.timeout)))
    }
}

impl fmt::Debug for MySql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MySql({})", self.settings.address())
    }
}
