//! The operator that works out a watermark.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::Ordering;

use super::{Saved, Shift, Source, Watermark, WatermarkId};
use crate::draft::Draft;
use crate::exec::{Context, Local, Operator, Step, WatermarkReport};
use crate::ids::{NodeId, StateId};
use crate::plan::{Dues, NodeRole, Plan, Verb};
use crate::state::StateHandle;
use crate::time::held::HeldWatermark;
use crate::time::progress::{ProgressUpdate, Reached, Vote, WatermarkStrategy};
use crate::time::standing;
use crate::tuples::Tuples;
use crate::{Error, ErrorKind, Stream};

/// How many milliseconds a sink may have to wait to hear that the watermark has moved.
const SINK_DELAY: i64 = 1000;

/// The node that tracks a watermark, while its state is being added.
pub(in crate::time) struct Tracker {
    node: Draft,
    /// The node and the strategy of each source.
    sources: Vec<(NodeId, WatermarkStrategy)>,
    shifts: Vec<Shift>,
    pub watermark: WatermarkId,
    /// How long the state keeps what the watermark has passed.
    pub retention: i64,
}

impl Tracker {
    /// Call it before the state's node is added, so that within a stage it runs first.
    #[track_caller]
    pub fn new(sources: &[Source], name: &str) -> Self {
        Self::with_limits(sources, name, None)
    }

    /// The workers can hold the watermark back with [`ProgressUpdate::Limit`]s.
    #[track_caller]
    pub fn with_limits(sources: &[Source], name: &str, limits: Option<Stream<ProgressUpdate>>) -> Self {
        let streams = sources.iter().map(|source| source.updates.clone()).enumerate();
        let numbered = (streams.chain(limits.map(|limits| (0, limits))))
            .map(|(number, updates)| updates.map(move |update| (number, update)).internal());
        let all =
            numbered.reduce(|all, more| all.union(more).internal()).expect("a timed stream has a source");
        let node = all.exchange_to_all(Verb::Watermark).receiver(Verb::Watermark).internal();
        node.lock().name = Some(name.to_owned());
        sources.iter().filter_map(|source| source.refusal).for_each(|refusal| node.misuse(refusal));
        let watermark = WatermarkId { node: node.id, name: name.to_owned() };
        let shifts = sources.iter().map(|source| source.shift).collect();
        let sources = sources.iter().map(|source| (source.updates.source.id, source.strategy)).collect();
        Self { node, sources, shifts, watermark, retention: 0 }
    }

    /// `shape` says how the state's records are cut. It is stored and compared, so its wording must never change.
    /// At the end of the input, the watermark goes at least to `finish` of the latest time.
    pub fn serve(self, state: &StateHandle, dues: Dues, shape: String, finish: Finish) {
        let sender = self.node.lock().inbound.map(|inbound| inbound.sender);
        sender.into_iter().for_each(|sender| state.node.after(sender));
        state.set_dues("watermark", dues);
        self.run(Some(state.id), shape, finish);
    }

    /// A sink does not wait for the tracker. It takes the latest watermark that it finds, and forgets the older ones.
    pub fn serve_sink(self) {
        self.node.topology.plan().timed = true;
        self.run(None, "a sink".to_owned(), unforced_end());
    }

    fn run(self, state: Option<StateId>, shape: String, finish: Finish) {
        let Self { node, sources, shifts, watermark, retention } = self;
        node.lock().parameters = format!("{shape} {retention} {sources:?}");
        let source_nodes = sources.iter().map(|&(node, _)| node).collect();
        let sources = named(&node.topology.plan(), &sources);
        node.run(Box::new(Track {
            watermark,
            state,
            shape,
            sources,
            source_nodes,
            shifts,
            retention,
            finish,
        }));
    }
}

pub(in crate::time) type Finish = Box<dyn Fn(i64) -> i64 + Send + Sync>;

struct Track {
    watermark: WatermarkId,
    /// `None` for a sink.
    state: Option<StateId>,
    shape: String,
    sources: Vec<(String, WatermarkStrategy)>,
    source_nodes: Vec<NodeId>,
    shifts: Vec<Shift>,
    retention: i64,
    finish: Finish,
}

#[derive(Default)]
struct Tracking {
    /// `None` before the attempt's first batch.
    saved: Option<Saved>,
    /// With the number of each one's source.
    updates: Vec<(usize, ProgressUpdate)>,
    held: HeldWatermark,
}

impl Operator for Track {
    fn push(&self, _: &Rc<Context>, local: &mut Local, updates: &mut dyn Tuples) -> Result<(), Error> {
        local.get::<Tracking>().updates.append(updates.typed());
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        let name = &self.watermark.name;
        let tracking = local.get::<Tracking>();
        let saved = match &mut tracking.saved {
            Some(saved) => saved,
            unread => unread.insert(
                restore(self.watermark.saved(cx), &self.shape, &self.sources)
                    .map_err(|error| error.at(format_args!("state \"{name}\"")))?,
            ),
        };
        let mut updates = vec![Vec::new(); self.sources.len()];
        tracking.updates.drain(..).for_each(|(source, update)| updates[source].push(update));
        let mut reached = advance(saved, updates, self, cx);

        let recent = self.watermark.on(cx);
        let before = recent.after(cx.txid() - 1);
        if !reached.ended {
            reached.swept = before.swept;
        }
        recent.0.borrow_mut().push_back((cx.txid(), reached));
        match self.state {
            Some(state) => recent.forget_before(cx.resources.bindings[state].floor.load(Ordering::Acquire)),
            None => wake_sink(before, reached, cx),
        }
        if cx.site.worker == 0 {
            tracking.held.watch(name, reached.time, &Vec::from_iter(saved.sources.values()), cx);
            cx.report.borrow_mut().saved.set(name, saved)?;
            if let Some(state) = self.state {
                cx.report.borrow_mut().observed().watermarks.push(self.report(cx, state, saved, reached));
            }
        }
        Ok(Step::Done)
    }
}

impl Track {
    fn report(&self, cx: &Context, state: StateId, saved: &Saved, reached: Watermark) -> WatermarkReport {
        let holder = reached.holder.filter(|_| reached.lag.is_none() && !reached.ended);
        let progress = holder.and_then(|source| saved.sources.get(&self.sources[source].0));
        let mut report = standing::report(reached.time, saved.latest, &saved.sources, progress);
        if let Some(source) = holder.filter(|_| progress.is_none()) {
            let earlier = cx.plan.nodes[self.source_nodes[source]].name.as_deref();
            report.holder = earlier.map(|name| format!("state {name}"));
        }
        WatermarkReport { state, node: reached.node, follows_clock: reached.lag.is_some(), ..report }
    }
}

/// Asks for the batch in which a sink hears of this one's watermark.
fn wake_sink(before: Watermark, reached: Watermark, cx: &Context) {
    let mut report = cx.report.borrow_mut();
    let is_final = reached.ended || cx.header.borrow().end_of_input && reached.lag.is_none();
    report.unfinished |= is_final && reached.through() > before.through();
    if reached.time > before.time || reached.lag.is_some() {
        report.wake_at(cx.clock().saturating_add(SINK_DELAY));
    }
}

/// For a state that remembers by key what the end of the input has closed.
pub(in crate::time) fn unforced_end() -> Finish {
    Box::new(|_| i64::MIN)
}

/// Names each source after its spouts, so that its progress does not depend on its place in the graph.
fn named(plan: &Plan, sources: &[(NodeId, WatermarkStrategy)]) -> Vec<(String, WatermarkStrategy)> {
    let mut named = Vec::<(String, WatermarkStrategy)>::new();
    for &(node, strategy) in sources {
        // Nothing is saved of an earlier state's progress.
        if plan.nodes[node].role == NodeRole::State {
            named.push((String::new(), strategy));
            continue;
        }
        let above = plan.ancestors(node);
        let spouts = plan.spouts.iter().filter(|spout| above.contains(&spout.node));
        let mut spouts: Vec<&str> = spouts.map(|spout| &*spout.name).collect();
        spouts.sort_unstable();
        let mut name = spouts.join("+");
        while named.iter().any(|(taken, _)| *taken == name) {
            name.push('\'');
        }
        named.push((name, strategy));
    }
    named
}

fn restore(
    saved: Result<Option<Saved>, Error>,
    shape: &str,
    sources: &[(String, WatermarkStrategy)],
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
    updates: Vec<Vec<ProgressUpdate>>,
    &Track { ref sources, ref shifts, retention, ref finish, .. }: &Track,
    env: &Context,
) -> Watermark {
    let clock = env.header.borrow().clock;
    let mut ended =
        env.header.borrow().end_of_input && !sources.iter().any(|(_, strategy)| strategy.resumable);
    let mut votes = Vec::new();
    // The source of each vote. An earlier state has one from each worker.
    let mut voters = Vec::new();
    let limits = updates[0]
        .iter()
        .map(|update| if let ProgressUpdate::Limit(time) = update { *time } else { i64::MAX });
    let limit = limits.min().unwrap_or(i64::MAX);
    for (source, ((name, strategy), updates)) in sources.iter().zip(updates).enumerate() {
        if name.is_empty() {
            for update in updates {
                let ProgressUpdate::Results(frontier) = update else { continue };
                let reached = Some(Reached { time: frontier.time, moving: frontier.moving });
                votes.push(Vote {
                    holds: reached.filter(|_| frontier.holds),
                    allows: reached,
                    ..Vote::default()
                });
                voters.push(source);
                saved.latest =
                    saved.latest.max(frontier.latest.map(|time| time.saturating_add(shifts[source].later)));
                ended &= frontier.ended;
            }
            continue;
        }
        let progress = saved.sources.entry(name.clone()).or_default();
        progress.learn(updates, strategy.idle_after, clock);
        votes.push(progress.vote(*strategy, clock));
        voters.push(source);
        saved.latest = saved.latest.max(progress.latest.map(|time| time + shifts[source].later));
    }
    for (vote, &source) in votes.iter_mut().zip(&voters) {
        for reached in [&mut vote.holds, &mut vote.allows].into_iter().flatten() {
            reached.time = reached.time.saturating_sub(shifts[source].earlier);
        }
    }
    votes.iter().filter_map(|vote| vote.review_at).for_each(|at| env.report.borrow_mut().wake_at(at));
    let held = votes.iter().filter_map(|vote| vote.holds).min();
    let reached = held.or_else(|| votes.iter().filter_map(|vote| vote.allows).max());
    let latest = saved.latest;
    saved.unforced = saved.unforced.max(reached.map_or(i64::MIN, |reached| reached.time));
    let target = saved.unforced.max(latest.filter(|_| ended).map_or(i64::MIN, finish));
    saved.watermark = saved.watermark.max(target.min(limit));
    let is_limited = saved.watermark < target;
    env.report.borrow_mut().unfinished |= is_limited;
    saved.gone = saved.gone.max(saved.watermark.saturating_sub(retention));
    let lag = reached.filter(|reached| reached.moving).map(|reached| clock.saturating_sub(reached.time));
    let &mut Saved { watermark: time, unforced, gone, .. } = saved;
    Watermark {
        time,
        latest: latest.unwrap_or(i64::MIN),
        unforced,
        swept: latest.unwrap_or(i64::MIN),
        gone,
        lag,
        held: held.is_some() || is_limited,
        holder: votes.iter().position(|vote| held.is_some() && vote.holds == held).map(|vote| voters[vote]),
        node: env.node,
        ended: ended && !is_limited,
    }
}
