//! A job of SQL in a program's own topology.

use std::fmt;
use std::sync::Arc;

use leister::{Change, Config, Error, ErrorKind, Stream, Topology};
use serde::Serialize;

use crate::build::build;
use crate::edits::{Description, Placements, declare};
use crate::functions::ScalarFunction;
use crate::logical::Planner;
use crate::mistake::{self, Mistake};
use crate::read::Reader;
use crate::script::Script;
use crate::syntax::limits::with_large_stack;
use crate::table::{Mode, of_stream};
use crate::views::Views;

/// Statements of SQL, and the streams and functions that a program gives them.
///
/// A mistake is an [`Error`] that shows its line and a caret. The states are kept with the batch log.
pub struct Job {
    topology: Topology,
    pub(crate) script: Script,
    pub(crate) mode: Mode,
    /// Names the text in mistakes and dead letters.
    pub(crate) file: String,
    /// Each with the number of lines in those before it.
    texts: Vec<(u64, String)>,
}

fn on_large_stack<T: Send>(run: impl FnOnce() -> T + Send) -> Result<T, Error> {
    with_large_stack(run)
        .map_err(|cause| Error::new(ErrorKind::Failed, format!("cannot start a thread: {cause}")))
}

impl Job {
    /// A job with no statements, which is to be a part of this topology. A topology has one at most.
    pub fn new(topology: &Topology) -> Result<Self, Error> {
        let script =
            on_large_stack(|| Script::new(Planner::default()))?.map_err(|mistake| mistake.show("sql", ""))?;
        Ok(Self {
            topology: topology.clone(),
            script,
            mode: Mode::default(),
            file: "sql".to_owned(),
            texts: Vec::new(),
        })
    }

    /// Makes a stream a table. `columns` is what stands between the brackets of a `CREATE TABLE`, and a tuple's fields go to
    /// them by name. A `DECIMAL` is given as text. A tuple that does not fit is a dead letter.
    pub fn table<T: Serialize + Send + 'static>(
        &mut self,
        name: &str,
        columns: &str,
        rows: Stream<T>,
    ) -> Result<&mut Self, Error> {
        self.declare(name, columns, rows.map(Change::Insert), true)
    }

    /// The same for rows that can be taken back.
    pub fn changing_table<T: Serialize + Send + 'static>(
        &mut self,
        name: &str,
        columns: &str,
        changes: Stream<Change<T>>,
    ) -> Result<&mut Self, Error> {
        self.declare(name, columns, changes, false)
    }

    fn declare<T: Serialize + Send + 'static>(
        &mut self,
        name: &str,
        columns: &str,
        changes: Stream<Change<T>>,
        appends: bool,
    ) -> Result<&mut Self, Error> {
        self.script.given = Some(of_stream(changes, appends));
        self.execute(&format!("CREATE TABLE `{}` ({columns})", name.replace('`', "``")))
    }

    /// Lets later statements call a closure. It must depend on its arguments alone, since a row is taken back by calling it
    /// again. It replaces a built-in function of that name.
    pub fn function<Arguments>(&mut self, name: &str, function: impl ScalarFunction<Arguments>) -> &mut Self {
        self.script.planner.functions.register(&name.to_lowercase(), function);
        self
    }

    /// Checks and adds statements. Nothing runs until the topology starts.
    pub fn execute(&mut self, sql: &str) -> Result<&mut Self, Error> {
        let sql = sql.trim_start_matches('\u{feff}');
        // Lines are counted on, so that a place says which text it is in.
        let before = self.texts.last().map_or(0, |(before, text)| before + text.lines().count() as u64 + 1);
        self.texts.push((before, sql.to_owned()));
        let (script, text) = (&mut self.script, "\n".repeat(before as usize) + sql);
        let added = on_large_stack(|| script.add(&text));
        self.script.given = None;
        added?.map_err(|mistake| self.show(mistake))?;
        Ok(self)
    }

    /// Whether the end of the input leaves open the windows that the watermark has not passed. By default it closes them.
    pub fn resumable(&mut self, resumable: bool) -> &mut Self {
        self.mode.resumable = resumable;
        self
    }

    /// Whether files, topics and databases are followed. By default they are read to their end.
    pub fn follow(&mut self, follow: bool) -> &mut Self {
        self.mode.follow = follow;
        self
    }

    /// Adds the job to its topology. Its data must be new, or of a job with the same states that has never been edited.
    pub fn build(self) -> Result<Views, Error> {
        self.build_over(None)
    }

    /// The same, for a job that may have been edited since it ran with this configuration.
    pub fn build_for(self, config: &Config) -> Result<Views, Error> {
        // The start meets the same obstacle, says more about it, and refuses data whose description was not read.
        let stored = config.stored_description(&self.topology.name()).ok().flatten();
        self.build_over(stored.as_deref())
    }

    fn build_over(self, stored: Option<&str>) -> Result<Views, Error> {
        let description = stored.map(Description::decode).transpose()?;
        let Self { topology, script, mode, file, .. } = &self;
        let built = on_large_stack(|| -> mistake::Result<_> {
            let placements = Placements::new(script, description.as_ref())?;
            let built = build(script, file, topology, *mode, &|output| placements.of(&output.name))?;
            let parts = (&built.builder.states[..], &built.builder.spouts[..]);
            declare(topology, script, &placements, parts, description.as_ref().zip(stored))?;
            Ok(built)
        });
        let built = built?.map_err(|mistake| self.show(mistake))?;
        let reader = Arc::new(Reader::new(script, &built.views, topology));
        Ok(Views { script: self.script, built, reader })
    }

    fn show(&self, mut mistake: Mistake) -> Error {
        let line = mistake.span.map_or(u64::MAX, |span| span.start.line);
        let Some((before, text)) = self.texts.iter().rfind(|(before, _)| *before < line) else {
            return mistake.show(&self.file, "");
        };
        if let Some(span) = &mut mistake.span {
            span.start.line -= before;
            span.end.line = span.end.line.saturating_sub(*before);
        }
        mistake.show(&self.file, text)
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("topology", &self.topology).finish_non_exhaustive()
    }
}
