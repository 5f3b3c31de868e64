//! Transactions, and ending those of a writer that has frozen.
//!
//! An open transaction holds its documents for a minute, so a new run must end an older one's. The server does not say
//! who holds a document. So each session first records which maps it is about to write.

use std::time::{Duration, Instant};

use leister_core::{Error, ErrorKind};
use mongodb::bson::{RawArrayBuf, RawDocumentBuf, rawdoc};
use mongodb::options::{ReadConcern, WriteConcern};
use mongodb::{ClientSession, Database};

use crate::client::Client;
use crate::error::{Failure, LOCK_TIMEOUT, WRITE_CONFLICT};
use crate::names::{Names, WRITERS};

/// How long an older run may take to finish its transaction.
const PATIENCE: Duration = Duration::from_millis(500);

/// How often a transaction is tried if what fails it is neither a conflict nor a busy lock.
const TRIES: u32 = 5;

pub(crate) struct Transaction<'a> {
    client: &'a Client,
    database: Database,
    /// A command takes it along, and keeps it if it fails. Dropping it aborts the transaction.
    session: Option<ClientSession>,
}

/// Whose transaction it is.
pub(crate) struct Writer<'a> {
    pub maps: Vec<&'a Names>,
    pub epoch: u64,
}

impl Writer<'_> {
    /// Runs `body` in a transaction and commits that, again after a conflict or a lost connection.
    pub fn transact(
        &self,
        client: &Client,
        mut body: impl FnMut(&mut Transaction<'_>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let began = Instant::now();
        let mut failures = 0;
        loop {
            let failure = match self.attempt(client, &mut body) {
                Err(failure) if failure.is_transient => failure,
                outcome => return outcome,
            };
            failures += u32::from(!matches!(failure.code, Some(LOCK_TIMEOUT | WRITE_CONFLICT)));
            if failures == TRIES || began.elapsed() > client.timeout {
                return Err(failure);
            }
            if failure.code == Some(WRITE_CONFLICT) && began.elapsed() > PATIENCE {
                self.end_older_sessions(client)?;
            }
            std::thread::sleep((began.elapsed() / 4).min(PATIENCE).mul_f64(fastrand::f64()));
        }
    }

    fn attempt(
        &self,
        client: &Client,
        body: &mut impl FnMut(&mut Transaction<'_>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let database = client.database()?;
        let driver = database.client().clone();
        let session = client.wait(async move {
            let mut session = driver.start_session().await?;
            let mut durable = WriteConcern::majority();
            durable.journal = Some(true);
            session.start_transaction().read_concern(ReadConcern::local()).write_concern(durable).await?;
            Ok(session)
        })?;
        // A failover ends the transaction too, so this need not be durable.
        client.run(rawdoc! {
            "update": WRITERS,
            "updates": [{
                "q": { "_id": RawDocumentBuf::try_from(session.id())? },
                "u": { "maps": self.collections(), "epoch": self.epoch as i64 },
                "upsert": true,
            }],
            "writeConcern": { "w": 1, "j": false },
        })?;
        let mut transaction = Transaction { client, database, session: Some(session) };
        body(&mut transaction)?;
        let mut session = transaction.take_session()?;
        // The driver repeats a commit whose outcome is unknown. If it stays so, the transaction must not run again.
        client.wait(async move { session.commit_transaction().await }).map_err(|failure| Failure {
            is_transient: failure.is_transient && failure.code.is_some(),
            ..failure
        })
    }

    fn collections(&self) -> RawArrayBuf {
        self.maps.iter().map(|names| names.collection.as_str()).collect()
    }

    /// A run that froze while it raised the fence has the same epoch as this one, so that counts too.
    fn end_older_sessions(&self, client: &Client) -> Result<(), Failure> {
        let older = rawdoc! { "maps": { "$in": self.collections() }, "epoch": { "$lte": self.epoch as i64 } };
        let found = client.find(WRITERS, older, 10_000)?;
        let sessions = found.documents()?.into_iter().map(|writer| writer.get_document("_id"));
        let sessions = sessions.collect::<Result<RawArrayBuf, _>>()?;
        // An empty list would mean every session of this user.
        if sessions.is_empty() {
            return Ok(());
        }
        let admin = client.database()?.client().database("admin");
        match client.run_on(&admin, rawdoc! { "killSessions": sessions }) {
            // Where that is not allowed, the server ends the transaction in its own time.
            Err(failure) if failure.code.is_some() => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// Forgets the sessions of older runs, which the fence now keeps out.
    pub fn forget_older_sessions(&self, client: &Client) -> Result<(), Failure> {
        client.delete(WRITERS, rawdoc! { "maps": self.collections(), "epoch": { "$lt": self.epoch as i64 } })
    }
}

impl Transaction<'_> {
    fn take_session(&mut self) -> Result<ClientSession, Error> {
        self.session.take().ok_or_else(|| Error::new(ErrorKind::Failed, "the transaction has failed"))
    }

    pub fn run(&mut self, command: RawDocumentBuf) -> Result<RawDocumentBuf, Failure> {
        let (database, mut session) = (self.database.clone(), self.take_session()?);
        let (reply, session) = self.client.wait(async move {
            let reply = database.run_raw_command(command).session(&mut session).as_raw().await?;
            Ok((reply, session))
        })?;
        self.session = Some(session);
        Failure::check_reply(&reply).map(|()| reply)
    }

    /// Runs one statement of an `update`, and tells whether it matched or added a document.
    pub fn update(&mut self, collection: &str, statement: RawDocumentBuf) -> Result<bool, Failure> {
        Ok(self.run(rawdoc! { "update": collection, "updates": [statement] })?.get_i32("n")? > 0)
    }
}
