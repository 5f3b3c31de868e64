//! The replication slot, for which the server keeps its log.

use std::sync::Arc;
use std::time::{Duration, Instant};

use leister_core::ErrorKind;
use leister_database::{Sender, cells};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::event::Event;
use super::position::Lsn;
use crate::client::{Failure, ONLY_READS, Pool, TEXT_SETTINGS, Wire};
use crate::schema::quote;

const SLOT: &str = "
    SELECT confirmed_flush_lsn::text, wal_status IS NOT DISTINCT FROM 'lost',
           (plugin, database) IS NOT DISTINCT FROM ('pgoutput'::name, current_database())
    FROM pg_replication_slots WHERE slot_name = $1";

const PAUSE: Duration = Duration::from_millis(20);
const WARN_AFTER: Duration = Duration::from_secs(3);

pub(super) struct Slot<'a> {
    pub pool: &'a Arc<Pool>,
    /// It needs no escaping.
    pub name: &'a str,
    pub sender: &'a Sender<Event>,
}

enum State {
    Missing,
    /// The server has removed log that it needed.
    Lost,
    Confirmed(Lsn),
}

impl Slot<'_> {
    /// A connection that takes the commands of replication, and SQL too.
    pub fn connect(&self) -> Result<Wire, Failure> {
        let mut wire = Wire::open(self.pool, true).map_err(|failure| {
            match failure.is(&SqlState::INSUFFICIENT_PRIVILEGE) {
                true => failure.advise("run `ALTER ROLE … REPLICATION` for the job's role"),
                false => failure,
            }
        })?;
        // A server that is busy with changes of other tables answers after half of this.
        let timeout = format!("SET wal_sender_timeout = {}", self.pool.settings.timeout.as_millis());
        wire.run(&(TEXT_SETTINGS.map(|setting| format!("SET {setting}; ")).concat() + &timeout))?;
        Ok(wire)
    }

    /// For a job that has read nothing: makes the slot unless it is there, and gives its position.
    pub fn prepare(&self) -> Result<Lsn, Failure> {
        self.when_free(|| match self.state()? {
            State::Confirmed(lsn) => Ok(lsn),
            state => {
                let mut wire = self.connect()?;
                if matches!(state, State::Lost) {
                    wire.run(&format!("DROP_REPLICATION_SLOT \"{}\"", self.name))?;
                }
                self.create(&mut wire, &format!("\"{}\" LOGICAL pgoutput NOEXPORT_SNAPSHOT", self.name))
            }
        })
    }

    /// Refuses a slot that no longer has every change after `lsn`. The server would start later without a word.
    pub fn check(&self, lsn: Lsn) -> Result<(), Failure> {
        let cause = match self.state()? {
            State::Confirmed(confirmed) if confirmed <= lsn => return Ok(()),
            State::Confirmed(confirmed) => format!(
                "is at {confirmed}, past this job's {lsn}: another job uses it, or this one's data is from a backup"
            ),
            State::Missing => "is gone: it was dropped, or the server has failed over".to_owned(),
            State::Lost => {
                "has lost its log, as it fell behind by more than `max_slot_wal_keep_size`".to_owned()
            }
        };
        let message = format!(
            "the replication slot {} {cause}. Changes are missing, so start the job afresh with empty states, and \
             it copies the tables again",
            self.name
        );
        Err(Failure::new(ErrorKind::Input, message))
    }

    /// A connection on which the changes after `lsn` arrive.
    pub fn stream(&self, lsn: Lsn, publication: &str) -> Result<Wire, Failure> {
        let publication = quote(publication).replace('\'', "''");
        let options = format!("proto_version '1', publication_names '{publication}'");
        self.when_free(|| {
            self.check(lsn)?;
            let mut wire = self.connect()?;
            wire.run(&format!("START_REPLICATION SLOT \"{}\" LOGICAL {lsn} ({options})", self.name))?;
            Ok(wire)
        })
    }

    /// Begins a transaction that sees exactly what committed before the position that it gives.
    pub fn begin_snapshot(&self, wire: &mut Wire) -> Result<Lsn, Failure> {
        let name = format!("leister_copy_{:016x}", fastrand::u64(..));
        wire.run("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")?;
        let lsn = self.create(wire, &format!("{name} TEMPORARY LOGICAL pgoutput USE_SNAPSHOT"))?;
        wire.run(&format!("DROP_REPLICATION_SLOT {name}"))?;
        wire.run(ONLY_READS)?;
        Ok(lsn)
    }

    fn create(&self, wire: &mut Wire, slot: &str) -> Result<Lsn, Failure> {
        let patience = |silence| {
            let warning =
                "a new replication slot waits for the transactions that are open; see pg_stat_activity";
            self.sender.warn((silence > WARN_AFTER).then(|| warning.to_owned()));
            Ok(self.sender.check()?)
        };
        let mut consistent_point = None;
        let created =
            wire.query_patiently(&format!("CREATE_REPLICATION_SLOT {slot}"), &patience, &mut |row| {
                consistent_point = cells::pick(row, &[1]).pop();
                Ok(())
            });
        self.sender.warn(None);
        created.map_err(|failure| match failure.is(&SqlState::CONFIGURATION_LIMIT_EXCEEDED) {
            true => failure.advise(
                "a copy needs a second slot for a moment; drop one, or raise `max_replication_slots`",
            ),
            false => failure,
        })?;
        Lsn::parse(consistent_point.as_deref())
    }

    fn state(&self) -> Result<State, Failure> {
        let Some(row) = self.pool.query(SLOT, &[(&self.name, Type::TEXT)])?.pop() else {
            return Ok(State::Missing);
        };
        match (row.get::<_, Option<&str>>(0), row.get(1), row.get(2)) {
            (_, _, false) => {
                let message = format!(
                    "the replication slot {} belongs to another database or plugin; name another with `slot`",
                    self.name
                );
                Err(Failure::new(ErrorKind::Config, message))
            }
            (_, true, _) => Ok(State::Lost),
            // Another session is still making it.
            (None, ..) => Ok(State::Missing),
            (confirmed, ..) => Lsn::parse(confirmed).map(State::Confirmed),
        }
    }

    /// Tries again while the slot is held, since the server takes a moment to notice that a run has ended.
    fn when_free<T>(&self, attempt: impl Fn() -> Result<T, Failure>) -> Result<T, Failure> {
        let began = Instant::now();
        loop {
            match attempt() {
                Err(failure)
                    if failure.is(&SqlState::OBJECT_IN_USE) || failure.is(&SqlState::DUPLICATE_OBJECT) =>
                {
                    if began.elapsed() > self.pool.settings.timeout {
                        let message =
                            format!("{failure}; stop the other run, or name another slot with `slot`");
                        return Err(Failure::new(ErrorKind::Unavailable, message));
                    }
                    self.sender.sleep(PAUSE.max(began.elapsed() / 4))?;
                }
                outcome => return outcome,
            }
        }
    }
}
