//! One client's statements, in the simple protocol and in the extended one.

use std::collections::HashMap;
use std::sync::Arc;

use leister::Client;
use pgwire::api::Type;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, CloseComplete, Describe, Parse, ParseComplete, PortalSuspended,
    TARGET_TYPE_BYTE_STATEMENT,
};
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::startup::{ParameterStatus, Startup};
use pgwire::messages::{PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};
use tokio::sync::Notify;

use super::decode::parameter;
use super::encode::{Formats, data_row, row_description};
use super::error::{
    CANCELLED, Error, FAILED_TRANSACTION, LIMIT, NO_SUCH_PORTAL, NO_SUCH_STATEMENT, PROTOCOL, Result,
};
use super::settings::{REPORTED, Settings, check_isolation};
use super::statement::Statement;
use super::wire::Wire;
use crate::read::{Failure, Parameter, Service, postgres_type, type_of_parameter};
use crate::row::{Cell, Row};
use crate::syntax;

const STATEMENTS: usize = 1000;
/// Of the texts of all prepared statements. A plan takes far more than its text.
const STATEMENT_BYTES: usize = 2 << 20;
const PORTALS: usize = 16;

/// A prepared statement.
struct Parsed {
    text: Arc<str>,
    statement: Statement,
    parameters: Vec<Type>,
}

/// A statement with its values.
struct Portal {
    parsed: Arc<Parsed>,
    values: Vec<Parameter>,
    formats: Formats,
    /// Once it has run, those that the client has not taken.
    rows: Option<std::vec::IntoIter<Row>>,
    /// Of all its rows.
    bytes: usize,
}

pub(super) struct Session<'a> {
    wire: &'a mut Wire,
    service: &'a Service,
    client: &'a Client,
    cancelled: &'a Notify,
    settings: Settings,
    /// After a `SET LOCAL`, those that hold once the transaction has ended.
    lasting: Option<Settings>,
    status: TransactionStatus,
    statements: HashMap<String, Arc<Parsed>>,
    portals: HashMap<String, Portal>,
}

impl<'a> Session<'a> {
    pub(super) fn new(
        wire: &'a mut Wire,
        service: &'a Service,
        client: &'a Client,
        cancelled: &'a Notify,
        startup: &Startup,
    ) -> Self {
        let mut settings = Settings::default();
        for (name, value) in &startup.parameters {
            // What cannot be set is reported as it is.
            let _ = settings.set(name, Some(value));
        }
        let (statements, portals) = (HashMap::new(), HashMap::new());
        Self {
            wire,
            service,
            client,
            cancelled,
            settings,
            lasting: None,
            status: TransactionStatus::Idle,
            statements,
            portals,
        }
    }

    pub(super) async fn run(mut self) -> Result<()> {
        for (name, value) in REPORTED {
            self.wire.send(Backend::ParameterStatus(ParameterStatus::new(name.into(), value.into()))).await?;
        }
        self.ready().await?;
        let mut awaits_sync = false;
        loop {
            let message = self.wire.receive().await?;
            let ends =
                matches!(message, Frontend::Sync(_)) || matches!(message, Frontend::Query(_) if !awaits_sync);
            let done = match message {
                Frontend::Terminate(_) => return Ok(()),
                _ if awaits_sync => Ok(()),
                message => self.handle(message).await,
            };
            if let Err(error) = done {
                if error.is_fatal {
                    return Err(error);
                }
                self.wire.send(error.message()).await?;
                if self.status == TransactionStatus::Transaction {
                    self.status = TransactionStatus::Error;
                }
                awaits_sync = true;
            }
            if ends {
                awaits_sync = false;
                self.ready().await?;
            }
        }
    }

    async fn ready(&mut self) -> Result<()> {
        if self.status == TransactionStatus::Idle {
            self.end_transaction();
        }
        self.wire.send(Backend::ReadyForQuery(ReadyForQuery::new(self.status))).await
    }

    fn end_transaction(&mut self) {
        self.portals.clear();
        if let Some(lasting) = self.lasting.take() {
            self.settings = lasting;
        }
    }

    async fn handle(&mut self, message: Frontend) -> Result<()> {
        match message {
            Frontend::Query(query) => self.simple(query.query.into()).await,
            Frontend::Parse(parse) => self.parse(parse).await,
            Frontend::Bind(bind) => self.bind(bind).await,
            Frontend::Describe(describe) => self.describe(describe).await,
            Frontend::Execute(execute) => {
                let name = execute.name.unwrap_or_default();
                let mut portal = self.portals.remove(&name).ok_or_else(|| no_portal(&name))?;
                let most = usize::try_from(execute.max_rows).ok().filter(|&rows| rows > 0);
                self.execute(&mut portal, most.unwrap_or(usize::MAX)).await?;
                self.portals.insert(name, portal);
                Ok(())
            }
            Frontend::Close(close) => {
                let name = close.name.unwrap_or_default();
                match close.target_type {
                    TARGET_TYPE_BYTE_STATEMENT => drop(self.statements.remove(&name)),
                    _ => drop(self.portals.remove(&name)),
                }
                self.wire.send(Backend::CloseComplete(CloseComplete::new())).await
            }
            Frontend::Flush(_) => self.wire.flush().await,
            Frontend::Sync(_) => Ok(()),
            _ => Err(Error::fatal(PROTOCOL, "this message has no place here")),
        }
    }

    /// Drops the work, which ends it, if the client cancels or leaves.
    async fn wait_for<T>(&mut self, text: &str, work: impl Future<Output = Result<T, Failure>>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.cancelled.notified() => Err(Error::new(CANCELLED, "the query was cancelled")),
            done = work => done.map_err(|failure| Error::of(failure, text)),
            error = self.wire.closed() => Err(error),
        }
    }

    async fn simple(&mut self, text: Arc<str>) -> Result<()> {
        let (service, mut rest) = (self.service, None);
        loop {
            let whole = text.clone();
            // One at a time, so that those before a mistake run.
            let next = service.work(None, move |reader, _| {
                let mut rest: std::vec::IntoIter<_> = match rest {
                    Some(rest) => rest,
                    None => syntax::split(&whole)?.into_iter(),
                };
                Ok((Statement::of(&rest.next().unwrap_or_default(), &[], reader)?, rest))
            });
            let (statement, others) = self.wait_for(&text, next).await?;
            let parsed = Arc::new(Parsed { text: text.clone(), statement, parameters: Vec::new() });
            let mut portal =
                Portal { parsed, values: Vec::new(), formats: Formats::default(), rows: None, bytes: 0 };
            self.start(&mut portal).await?;
            if let Some(columns) = portal.parsed.statement.columns() {
                self.wire.send(row_description(&columns, &portal.formats)).await?;
            }
            self.execute(&mut portal, usize::MAX).await?;
            if others.len() == 0 {
                return Ok(());
            }
            rest = Some(others);
        }
    }

    async fn parse(&mut self, Parse { name, query, type_oids, .. }: Parse) -> Result<()> {
        let (name, text) = (name.unwrap_or_default(), Arc::<str>::from(query));
        self.statements.remove(&name);
        let bytes: usize = self.statements.iter().map(|(name, parsed)| name.len() + parsed.text.len()).sum();
        if self.statements.len() >= STATEMENTS || bytes + name.len() + text.len() > STATEMENT_BYTES {
            let mib = STATEMENT_BYTES >> 20;
            return Err(Error::new(
                LIMIT,
                format_args!("a session can prepare {STATEMENTS} statements, of {mib} MiB in all"),
            ));
        }
        let declared = Vec::from_iter(
            type_oids.iter().map(|&oid| Type::from_oid(oid).filter(|it| *it != Type::UNKNOWN)),
        );
        let types = Vec::from_iter(declared.iter().map(|it| type_of_parameter(it.as_ref()?)));
        let (service, whole) = (self.service, text.clone());
        let parsed = service.work(None, move |reader, _| match &syntax::split(&whole)?[..] {
            [_, second, ..] => {
                Err(crate::mistake::Mistake::new("prepare one statement at a time").at(second[0].span).into())
            }
            statement => Statement::of(&statement.concat(), &types, reader),
        });
        let statement = self.wait_for(&text, parsed).await?;
        let parameters = match &statement {
            Statement::Query(query) => {
                let or_inferred = |(at, data_type)| match declared.get(at) {
                    Some(Some(declared)) => Type::clone(declared),
                    _ => postgres_type(data_type).0,
                };
                query.parameters.iter().enumerate().map(or_inferred).collect()
            }
            _ => Vec::new(),
        };
        self.statements.insert(name, Arc::new(Parsed { text, statement, parameters }));
        self.wire.send(Backend::ParseComplete(ParseComplete::new())).await
    }

    fn statement(&self, name: Option<String>) -> Result<Arc<Parsed>> {
        let name = name.unwrap_or_default();
        let missing =
            || Error::new(NO_SUCH_STATEMENT, format_args!("there is no prepared statement '{name:.64}'"));
        self.statements.get(&name).cloned().ok_or_else(missing)
    }

    async fn bind(&mut self, bind: Bind) -> Result<()> {
        let (parsed, name) = (self.statement(bind.statement_name)?, bind.portal_name.unwrap_or_default());
        self.portals.remove(&name);
        if self.portals.len() >= PORTALS {
            return Err(Error::new(LIMIT, format_args!("a session has at most {PORTALS} open results")));
        }
        let (wanted, given) = (parsed.parameters.len(), bind.parameters.len());
        if wanted != given {
            return Err(Error::new(
                PROTOCOL,
                format_args!("the statement has {wanted} parameters, and {given} values"),
            ));
        }
        let formats = Formats(bind.parameter_format_codes);
        let values = bind.parameters.iter().zip(&parsed.parameters).enumerate();
        let values =
            values.map(|(at, (value, own))| parameter(at, value.as_deref(), own, formats.is_binary(at)));
        let values = values.collect::<Result<_>>()?;
        let formats = Formats(bind.result_column_format_codes);
        self.portals.insert(name, Portal { parsed, values, formats, rows: None, bytes: 0 });
        self.wire.send(Backend::BindComplete(BindComplete::new())).await
    }

    async fn describe(&mut self, describe: Describe) -> Result<()> {
        let (parsed, formats) = if describe.target_type == TARGET_TYPE_BYTE_STATEMENT {
            let parsed = self.statement(describe.name)?;
            let types = parsed.parameters.iter().map(Type::oid).collect();
            self.wire.send(Backend::ParameterDescription(ParameterDescription::new(types))).await?;
            (parsed, Formats::default())
        } else {
            let name = describe.name.unwrap_or_default();
            let portal = self.portals.get(&name).ok_or_else(|| no_portal(&name))?;
            (portal.parsed.clone(), portal.formats.clone())
        };
        let rows = parsed.statement.columns().map(|columns| row_description(&columns, &formats));
        self.wire.send(rows.unwrap_or(Backend::NoData(NoData::new()))).await
    }

    /// Gets its rows, unless it has them or gives none.
    async fn start(&mut self, portal: &mut Portal) -> Result<()> {
        let Parsed { statement, text, .. } = &*portal.parsed;
        let ends =
            matches!(statement, Statement::Commit | Statement::Rollback | Statement::RollbackToSavepoint);
        if self.status == TransactionStatus::Error && !ends {
            return Err(Error::new(FAILED_TRANSACTION, "the transaction has failed; end it with ROLLBACK"));
        }
        let rows = match statement {
            _ if portal.rows.is_some() => return Ok(()),
            Statement::Show(name) => vec![Row::of([Cell::Text(self.settings.get(name)?)])],
            Statement::Query(query) => {
                let (service, client) = (self.service, self.client.clone());
                let (query, values) = (query.clone(), std::mem::take(&mut portal.values));
                let answer = service.work(self.settings.timeout, move |reader, watch| {
                    reader.run(&client, &query, &values, watch)
                });
                self.wait_for(text, answer).await?.value.rows
            }
            _ => return Ok(()),
        };
        portal.bytes = rows.iter().map(|row| size_of::<Row>() + row.bytes().len()).sum();
        if portal.bytes + self.portals.values().map(|open| open.bytes).sum::<usize>()
            > self.service.limits.bytes
        {
            return Err(Error::of(self.service.limits.past_memory(), text));
        }
        portal.rows = Some(rows.into_iter());
        Ok(())
    }

    async fn execute(&mut self, portal: &mut Portal, most: usize) -> Result<()> {
        self.start(portal).await?;
        let statement = &portal.parsed.statement;
        let mut count = 0;
        if let (Some(rows), Some(columns)) = (&mut portal.rows, statement.columns()) {
            let types = Vec::from_iter(columns.iter().map(|column| postgres_type(&column.data_type).0));
            for row in rows.by_ref().take(most) {
                self.wire.send(data_row(&row, &columns, &types, &portal.formats)?).await?;
                count += 1;
            }
            if rows.len() > 0 {
                return self.wire.send(Backend::PortalSuspended(PortalSuspended::new())).await;
            }
            (*rows, portal.bytes) = (Vec::new().into_iter(), 0);
        }
        let done = match statement {
            Statement::Empty => Backend::EmptyQueryResponse(EmptyQueryResponse::new()),
            Statement::Query(_) => Backend::CommandComplete(CommandComplete::new(format!("SELECT {count}"))),
            other => Backend::CommandComplete(CommandComplete::new(self.apply(other)?.to_owned())),
        };
        self.wire.send(done).await
    }

    /// Gives its tag.
    fn apply(&mut self, statement: &Statement) -> Result<&'static str> {
        use TransactionStatus::{Error as Failed, Idle, Transaction};
        Ok(match statement {
            Statement::Begin(words) => {
                check_isolation(words)?;
                self.status = Transaction;
                "BEGIN"
            }
            Statement::Commit | Statement::Rollback => {
                self.end_transaction();
                let has_failed = std::mem::replace(&mut self.status, Idle) == Failed;
                if has_failed || matches!(statement, Statement::Rollback) { "ROLLBACK" } else { "COMMIT" }
            }
            Statement::RollbackToSavepoint => {
                self.status = if self.status == Idle { Idle } else { Transaction };
                "ROLLBACK"
            }
            Statement::Ignored(tag, words) => check_isolation(words).map(|()| *tag)?,
            Statement::Set { name, value, is_local } => {
                if *is_local {
                    self.lasting.get_or_insert_with(|| self.settings.clone());
                } else if let Some(lasting) = &mut self.lasting {
                    lasting.set(name, value.as_deref())?;
                }
                self.settings.set(name, value.as_deref()).map(|()| "SET")?
            }
            Statement::Reset => {
                (self.settings, self.lasting) = Default::default();
                "RESET"
            }
            Statement::Deallocate(name) => {
                self.statements.retain(|own, _| name.as_ref().is_some_and(|name| name != own));
                if name.is_some() { "DEALLOCATE" } else { "DEALLOCATE ALL" }
            }
            Statement::Discard => {
                (self.settings, self.lasting) = Default::default();
                self.statements.clear();
                "DISCARD ALL"
            }
            Statement::Show(_) | Statement::Query(_) | Statement::Empty => "SHOW",
        })
    }
}

fn no_portal(name: &str) -> Error {
    Error::new(NO_SUCH_PORTAL, format_args!("there is no portal '{name:.64}'"))
}
