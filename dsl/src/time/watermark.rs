//! The watermark of one state. Every worker works out the same one from the same news, and the first saves it in
//! the batch log, under the state's name.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};

use super::progress::{News, Patience, Progress};
use crate::exec::{Env, Step, Wiring};
use crate::plan::{Draft, NodeId, NodeRole, Plan};
use crate::state::{Dues, MapState};
use crate::{Error, ErrorKind, Key, Stream, Txid, Value};

/// A node that gives tuples their times.
#[derive(Clone)]
pub(super) struct Source {
    pub news: Stream<News>,
    pub patience: Patience,
}

/// Where a batch leaves time.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub time: i64,
    /// The latest time of any tuple so far.
    pub latest: i64,
    /// Where `time` would be if no end of an input had pushed it on.
    unforced: i64,
    /// What ended by this time has been let go.
    gone: i64,
    /// How far the clock is ahead, if the watermark moves with it.
    lag: Option<i64>,
    ended: bool,
}

impl Mark {
    pub fn has_ended(self) -> bool {
        self.ended
    }

    /// What is due by this time must be dealt with.
    pub fn through(self) -> i64 {
        if self.ended { i64::MAX } else { self.time }
    }

    /// Asks for a batch when the watermark will reach `due`, if it gets there without input.
    pub fn wake_for(self, due: Option<i64>, env: &Env) {
        if let (Some(due), Some(lag)) = (due, self.lag) {
            env.report.borrow_mut().wake_at(due.saturating_add(lag));
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Saved {
    shape: String,
    watermark: i64,
    /// The watermark, but for the ends of inputs.
    unforced: i64,
    /// What ended by this time has been let go, so a longer retention cannot reopen it.
    gone: i64,
    /// The latest time of any tuple.
    latest: Option<i64>,
    /// By the names of their spouts.
    sources: BTreeMap<String, Progress>,
}

/// One worker's marks of the batches that can still be asked about, oldest first.
#[derive(Clone)]
pub(super) struct Marks(Rc<RefCell<VecDeque<(Txid, Mark)>>>);

impl Marks {
    pub fn after(&self, txid: Txid) -> Mark {
        let marks = self.0.borrow();
        marks[marks.partition_point(|&(batch, _)| batch <= txid).saturating_sub(1)].1
    }

    /// Whether a tuple of this time, in this batch, keeps within the stated lateness.
    pub fn is_punctual(&self, txid: Txid, time: i64) -> bool {
        time >= self.after(txid - 1).unforced
    }

    /// The watermark that decides which tuples of a batch are late.
    pub fn before(&self, txid: Txid) -> i64 {
        self.after(txid - 1).time
    }

    /// Windows that end by this time take none of the batch's tuples.
    pub fn horizon(&self, txid: Txid, retention: i64) -> i64 {
        let before = self.after(txid - 1);
        before.gone.max(before.time.saturating_sub(retention))
    }
}

/// The node that tracks a watermark, for the verb that adds the state.
#[derive(Clone)]
pub(super) struct Watermark {
    node: NodeId,
    name: String,
}

/// A [`Watermark`] that waits for its state.
pub(super) struct Tracker {
    node: Draft,
    /// The node and the patience of each source.
    sources: Vec<(NodeId, Patience)>,
    pub watermark: Watermark,
    /// How long the state keeps what the watermark has passed.
    pub retention: i64,
}

impl Watermark {
    pub fn marks(&self, wiring: &Wiring<'_>) -> Marks {
        Marks(wiring.resources.of(self.node, || {
            // If it cannot be read, the tracker fails the first batch.
            let saved = self.saved(wiring).ok().flatten();
            let [time, unforced, gone] =
                saved.map_or([i64::MIN; 3], |saved| [saved.watermark, saved.unforced, saved.gone]);
            VecDeque::from([(0, Mark { time, latest: time, unforced, gone, lag: None, ended: false })])
        }))
    }

    fn saved(&self, wiring: &Wiring<'_>) -> Result<Option<Saved>, Error> {
        wiring.resources.saved.get(&self.name)
    }
}

impl Tracker {
    /// Call it before the state's node is added, so that within a stage it runs first.
    #[track_caller]
    pub fn new(sources: &[Source], name: &str) -> Self {
        let numbered = sources
            .iter()
            .enumerate()
            .map(|(number, source)| source.news.clone().map(move |news| (number, news)).hidden());
        let all = numbered.reduce(|all, more| all.merge(more).hidden()).expect("a timed stream has a source");
        let node = all.post_to_all("watermark").receiver("watermark").role(NodeRole::Hidden);
        let watermark = Watermark { node: node.id, name: name.to_owned() };
        let sources = sources.iter().map(|source| (source.news.source.id, source.patience)).collect();
        Self { node, sources, watermark, retention: 0 }
    }

    /// The node to refuse if the verb's arguments are wrong.
    pub fn node_for(&self, verb: &'static str) -> &Draft {
        self.node.edit(|node| (node.verb, node.name) = (verb, Some(self.watermark.name.clone())));
        &self.node
    }

    /// `shape` says how the state's records are cut. It is stored and compared, so its wording must never change.
    /// At the end of the input, the watermark goes at least to `finish` of the latest time.
    pub fn serve<K: Key, V: Value>(self, state: &MapState<K, V>, shape: String, finish: impl Finish) {
        let Self { node, sources, watermark, retention } = self;
        node.edit(|node| node.settings = format!("{shape} {retention} {sources:?}"));
        let id = state.id();
        let senders = node.edit(|node| node.mail_from.clone());
        state.node().edit(|state| state.after.extend(senders));
        state.set_dues("watermark", Dues::Timers);
        node.build(move |wiring| {
            let marks = watermark.marks(wiring);
            let mailbox = wiring.mailbox::<(usize, News)>();
            let env = wiring.env();
            let floor = wiring.resources.bindings[id].floor.clone();
            let name = watermark.name.clone();
            let sources = named(wiring.plan, &sources);
            let finish = finish.clone();
            let mut saved = restore(watermark.saved(wiring), &shape, &sources)
                .map_err(|error| error.at(format_args!("state \"{name}\"")));
            wiring.operator(move || {
                let saved = saved.as_mut().map_err(|error| error.clone())?;
                let mut news = vec![Vec::new(); sources.len()];
                while let Some(chunk) = mailbox.next()? {
                    chunk.into_iter().for_each(|(source, item)| news[source].push(item));
                }
                let mark = advance(saved, news, &sources, retention, &finish, &env);
                let mut marks = marks.0.borrow_mut();
                marks.push_back((env.txid(), mark));
                while marks.get(1).is_some_and(|&(txid, _)| txid <= floor.load(Ordering::Acquire)) {
                    marks.pop_front();
                }
                if env.site.worker == 0 {
                    env.report.borrow_mut().saved.set(&name, saved)?;
                }
                Ok(Step::Done)
            });
        });
    }
}

pub(super) trait Finish: Fn(i64) -> i64 + Clone + Send + Sync + 'static {}
impl<F: Fn(i64) -> i64 + Clone + Send + Sync + 'static> Finish for F {}

/// For a state that remembers by key what the end of the input has closed.
pub(super) fn stay(_latest: i64) -> i64 {
    i64::MIN
}

/// Names each source after its spouts, so that its progress does not depend on its place in the graph.
fn named(plan: &Plan, sources: &[(NodeId, Patience)]) -> Vec<(String, Patience)> {
    let mut named = Vec::<(String, Patience)>::new();
    for &(node, patience) in sources {
        let above = plan.ancestors(node);
        let spouts = plan.spouts.iter().filter(|spout| above.contains(&spout.node));
        let mut spouts: Vec<&str> = spouts.map(|spout| &*spout.name).collect();
        spouts.sort_unstable();
        let mut name = spouts.join("+");
        while named.iter().any(|(taken, _)| *taken == name) {
            name.push('\'');
        }
        named.push((name, patience));
    }
    named
}

fn restore(
    saved: Result<Option<Saved>, Error>,
    shape: &str,
    sources: &[(String, Patience)],
) -> Result<Saved, Error> {
    let fresh = || Saved {
        shape: shape.to_owned(),
        watermark: i64::MIN,
        unforced: i64::MIN,
        gone: i64::MIN,
        latest: None,
        sources: BTreeMap::new(),
    };
    let mut saved = saved?.unwrap_or_else(fresh);
    if saved.shape != shape {
        let message = format!(
            "it was stored as {} and is now {shape}; change it back, or drop it and add another state",
            saved.shape
        );
        return Err(Error::new(ErrorKind::Mismatch, message));
    }
    saved.sources.retain(|name, _| sources.iter().any(|(kept, _)| kept == name));
    Ok(saved)
}

fn advance(
    saved: &mut Saved,
    news: Vec<Vec<News>>,
    sources: &[(String, Patience)],
    retention: i64,
    finish: &impl Finish,
    env: &Env,
) -> Mark {
    let clock = env.header.borrow().clock;
    let ended = env.header.borrow().end_of_input && !sources.iter().any(|(_, patience)| patience.resumable);
    let mut votes = Vec::new();
    for ((name, patience), news) in sources.iter().zip(news) {
        let progress = saved.sources.entry(name.clone()).or_default();
        progress.learn(news, patience.idle_after, clock);
        votes.push(progress.vote(*patience, clock));
        saved.latest = saved.latest.max(progress.latest);
    }
    votes.iter().filter_map(|vote| vote.review_at).for_each(|at| env.report.borrow_mut().wake_at(at));
    let held = votes.iter().filter_map(|vote| vote.holds).min();
    let reached = held.or_else(|| votes.iter().filter_map(|vote| vote.allows).max());
    let latest = saved.latest;
    saved.unforced = saved.unforced.max(reached.map_or(i64::MIN, |reached| reached.time));
    saved.watermark =
        saved.watermark.max(saved.unforced).max(latest.filter(|_| ended).map_or(i64::MIN, finish));
    saved.gone = saved.gone.max(saved.watermark.saturating_sub(retention));
    let lag = reached.filter(|reached| reached.moving).map(|reached| clock - reached.time);
    let &mut Saved { watermark: time, unforced, gone, .. } = saved;
    Mark { time, latest: latest.unwrap_or(i64::MIN), unforced, gone, lag, ended }
}
