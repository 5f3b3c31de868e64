//! Blocking commands on the driver.

use std::time::Duration;

use leister_core::bridge::Bridge;
use leister_core::remote::{DEFAULT_TIMEOUT, check_credentials, config_error};
use leister_core::{Error, ErrorKind};
use mongodb::Database;
use mongodb::bson::{RawDocument, RawDocumentBuf, cstr, rawdoc};
use mongodb::options::{ClientOptions, ConnectionString, HostInfo};
use parking_lot::Mutex;

use crate::error::Failure;

static BRIDGE: Bridge = Bridge::new("mongodb");

/// Under the default time-out, so that the error says why no server was found.
const SERVER_SELECTION: Duration = Duration::from_secs(15);

/// The bytes after which a command takes no more documents. With one more, it is within the server's 16 MiB.
pub(crate) const COMMAND_BYTES: usize = 1 << 20;

/// A reply that the server cut short had no room for another document, and so is larger than this.
const SURELY_WHOLE: usize = 1 << 20;

/// One database. It connects when it is first used.
pub(crate) struct Client {
    url: ConnectionString,
    name: String,
    pub location: String,
    pub timeout: Duration,
    connected: Mutex<Option<Database>>,
}

/// The reply to a `find`.
pub(crate) struct Found(RawDocumentBuf);

impl Client {
    pub fn new(url: &str) -> Result<Self, Error> {
        // An option may hold an `@`, as a path or a mechanism's property does.
        let has_options =
            |(before, _): &(&str, &str)| before.contains('@') && before.matches('/').count() == 3;
        check_credentials(url.split_once('?').filter(has_options).map_or(url, |(before, _)| before))?;
        let url = ConnectionString::parse(url).map_err(|error| {
            // The driver repeats an option that it cannot read.
            let has_secret = ["password", "properties"].iter().any(|word| url.to_lowercase().contains(word));
            let cause = if has_secret { "check its options".to_owned() } else { error.kind.to_string() };
            config_error(format_args!("the store's URL is not one of MongoDB's: {cause}"))
        })?;
        let name = url.default_database.clone().ok_or_else(|| {
            config_error("the store's URL names no database; write it as mongodb://HOST:PORT/DATABASE")
        })?;
        let location = match &url.host_info {
            HostInfo::HostIdentifiers(hosts) => {
                let mut hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
                hosts.sort();
                format!("mongodb://{}/{name}", hosts.join(","))
            }
            HostInfo::DnsRecord(host) => format!("mongodb+srv://{host}/{name}"),
            _ => return Err(config_error("the store's URL names no host")),
        };
        Ok(Self { url, name, location, timeout: DEFAULT_TIMEOUT, connected: Mutex::default() })
    }

    pub fn with_timeout(&self, timeout: Duration) -> Self {
        let (url, name, location) = (self.url.clone(), self.name.clone(), self.location.clone());
        Self { url, name, location, timeout, connected: Mutex::default() }
    }

    /// Runs a call of the driver as a task, since dropping one of its futures can corrupt it.
    pub fn wait<T: Send + 'static>(
        &self,
        call: impl Future<Output = mongodb::error::Result<T>> + Send + 'static,
    ) -> Result<T, Failure> {
        let joined = BRIDGE.block_on_timeout(self.timeout, async { tokio::spawn(call).await });
        Ok(joined?.map_err(|error| Error::new(ErrorKind::Failed, error))??)
    }

    pub fn database(&self) -> Result<Database, Failure> {
        let mut connected = self.connected.lock();
        if let Some(database) = &*connected {
            return Ok(database.clone());
        }
        let mut url = self.url.clone();
        // URLs that were written for other drivers have it, and this one refuses it.
        #[allow(deprecated)]
        url.socket_timeout.take();
        let client = self.wait(async move {
            let mut options = ClientOptions::parse(url).await?;
            options.app_name.get_or_insert_with(|| "leister".to_owned());
            options.server_selection_timeout.get_or_insert(SERVER_SELECTION);
            // Whatever the URL says, only the primary is up to date.
            options.selection_criteria = None;
            mongodb::Client::with_options(options)
        })?;
        Ok(connected.insert(client.database(&self.name)).clone())
    }

    /// Runs a command that may safely run twice.
    pub fn run(&self, command: RawDocumentBuf) -> Result<RawDocumentBuf, Failure> {
        self.run_on(&self.database()?, command)
    }

    pub fn run_on(&self, database: &Database, command: RawDocumentBuf) -> Result<RawDocumentBuf, Failure> {
        let once = |command| {
            let database = database.clone();
            let reply = self.wait(async move { database.run_raw_command(command).as_raw().await })?;
            Failure::check_reply(&reply).map(|()| reply)
        };
        match once(command.clone()) {
            Err(failure) if failure.is_transient => once(command),
            outcome => outcome,
        }
    }

    /// Runs a write that may safely run twice, and waits until a failover cannot undo it.
    pub fn write(&self, mut command: RawDocumentBuf) -> Result<(), Failure> {
        command.append(cstr!("writeConcern"), rawdoc! { "w": "majority", "j": true });
        self.run(command).map(drop)
    }

    pub fn delete(&self, collection: &str, filter: RawDocumentBuf) -> Result<(), Failure> {
        self.write(rawdoc! { "delete": collection, "deletes": [{ "q": filter, "limit": 0 }] })
    }

    /// The first documents that match, by id: at most `limit`, and as many as fit in a reply. It leaves no cursor open.
    pub fn find(&self, collection: &str, filter: RawDocumentBuf, limit: usize) -> Result<Found, Failure> {
        let command = rawdoc! {
            "find": collection,
            "filter": filter,
            "sort": { "_id": 1 },
            "limit": limit as i64,
            "batchSize": limit as i64,
            "singleBatch": true,
            "readConcern": { "level": "majority" },
        };
        self.run(command).map(Found)
    }

    /// Visits every document whose id is in the range, in order.
    pub fn each(
        &self,
        collection: &str,
        (start, end): &(String, String),
        mut visit: impl FnMut(&RawDocument) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        const LIMIT: usize = 4096;
        let mut after = Some(start.clone());
        while let Some(start) = after {
            let found =
                self.find(collection, rawdoc! { "_id": { "$gt": start, "$lt": end.as_str() } }, LIMIT)?;
            found.documents()?.into_iter().try_for_each(&mut visit)?;
            after = found.next(LIMIT)?.map(str::to_owned);
        }
        Ok(())
    }
}

impl Found {
    pub fn of(reply: RawDocumentBuf) -> Self {
        Self(reply)
    }

    pub fn documents(&self) -> Result<Vec<&RawDocument>, Failure> {
        let batch = self.0.get_document("cursor")?.get_array("firstBatch")?;
        Ok(batch
            .into_iter()
            .filter_map(|item| item.map(|item| item.as_document()).transpose())
            .collect::<Result<_, _>>()?)
    }

    /// The last id, if more documents may follow it.
    pub fn next(&self, limit: usize) -> Result<Option<&str>, Failure> {
        let documents = self.documents()?;
        let may_go_on = documents.len() >= limit || self.0.as_bytes().len() > SURELY_WHOLE;
        Ok(documents.last().copied().filter(|_| may_go_on).map(|last| last.get_str("_id")).transpose()?)
    }
}
