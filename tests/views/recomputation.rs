//! Random writes, failures, restarts and worker counts. After each step, every view must be what its states imply.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::testing::{Driver, Fault, TestSpout};
use leister::view::View;
use leister::{Key, Value};

use crate::support::{sorted, table};

const CASES: u32 = 12;
const STEPS: usize = 12;
const TOP: usize = 3;
const FAULTS: [Fault; 4] =
    [Fault::ErrorBeforeCommit, Fault::ErrorAfterCommit, Fault::CrashBeforeCommit, Fault::CrashAfterCommit];

type Player = u8;
type Team = u8;
/// Every view as text, under its name and key.
type Tables = BTreeMap<(String, String), String>;
type Change = ((String, String), Option<String>);

#[derive(Clone, Default)]
struct Batch {
    scores: Vec<(Player, Option<i64>)>,
    teams: Vec<(Player, Option<Team>)>,
}

#[derive(Clone, Default)]
struct Job {
    input: TestSpout<Batch>,
    changes: CollectSink<Change>,
    /// What each batch read of the view "sum".
    reads: CollectSink<(Team, i64)>,
    panic_once: Arc<AtomicBool>,
}

impl Job {
    /// The function that it returns gives every row of every view.
    fn build(&self, topology: &Topology) -> leister::Function<(), ((String, String), String)> {
        let batches = topology.new_stream("batches", self.input.clone());
        let scores = table("scores", batches.clone().flat_map(|batch| batch.scores)).view();
        let teams = table("teams", batches.clone().flat_map(|batch| batch.teams)).view();
        let both = scores.clone().join(teams.clone());
        let by_team = both.clone().regroup(|_, (score, team)| (team, score));
        let sum = by_team.clone().sum().materialize("sum");
        let panic_once = self.panic_once.clone();
        let median = move |_: &Team, scores: &[&i64]| {
            // Unwinds without a message, which would only clutter the output.
            if panic_once.swap(false, Ordering::Relaxed) {
                std::panic::resume_unwind(Box::new("injected"));
            }
            *scores[scores.len() / 2]
        };
        let members = teams.clone().regroup(|player, team| (team, player));
        let rank = |_: &Player, ranked: leister::view::Ranked<_>| ranked.rank;

        let views = [
            self.publish("doubled", scores.clone().filter(|_, score| *score > 0).map(|_, score| score * 2)),
            self.publish(
                "steps",
                scores.clone().flat_map(|_, score| (0..score).map(|step| (step, ()))).count(),
            ),
            self.publish("join", both.clone()),
            self.publish("left_join", scores.clone().left_join(teams)),
            self.publish("median", by_team.clone().reduce(median)),
            self.publish("best", by_team.clone().top(TOP, |score| *score)),
            self.publish(
                "pairs",
                members.left_join(by_team).regroup(|team, (_, score)| ((team, score), ())).count(),
            ),
            self.publish(
                "top",
                scores.top(TOP, |_, score| *score).map(|_, ranked| (ranked.rank, ranked.value)),
            ),
            self.publish(
                "team_top",
                both.top_per_group(TOP, |_, (_, team)| *team, |_, (score, _)| *score).map(rank),
            ),
            self.publish("sum_again", sum.view()),
        ];
        batches
            .map(|_| ())
            .state_query(&sum, MapScan)
            .map(|((), team, sum)| (team, sum))
            .sink("reads", self.reads.clone());
        views
            .iter()
            .map(MapState::changes_stream)
            .reduce(Stream::merge)
            .unwrap()
            .sink("changes", self.changes.clone());
        topology.new_function("all", |call| {
            let rows = views.iter().map(|view| call.clone().state_query(view, MapScan));
            rows.reduce(Stream::merge).unwrap().map(|((), key, value)| (key, value))
        })
    }

    fn publish<K: Key + std::fmt::Debug, V: Value + std::fmt::Debug>(
        &self,
        name: &'static str,
        view: View<K, V>,
    ) -> MapState<(String, String), String> {
        let text = view.regroup(move |key, value| row(name, key, value));
        text.reduce(|_, values| values.iter().copied().cloned().collect::<String>()).materialize(name)
    }
}

fn row(name: &str, key: impl std::fmt::Debug, value: impl std::fmt::Debug) -> ((String, String), String) {
    ((name.to_owned(), format!("{key:?}")), format!("{value:?}"))
}

#[derive(Default)]
struct Model {
    scores: BTreeMap<Player, i64>,
    teams: BTreeMap<Player, Team>,
}

impl Model {
    /// Each team's scores and players, best first.
    fn line_ups(&self) -> BTreeMap<Team, Vec<(i64, Player)>> {
        let mut line_ups = BTreeMap::<_, Vec<_>>::new();
        for (score, player) in self.ranking() {
            self.teams
                .get(&player)
                .into_iter()
                .for_each(|team| line_ups.entry(*team).or_default().push((score, player)));
        }
        line_ups
    }

    fn ranking(&self) -> Vec<(i64, Player)> {
        let mut ranking: Vec<_> = self.scores.iter().map(|(&player, &score)| (score, player)).collect();
        ranking.sort_by_key(|&(score, player)| (Reverse(score), player));
        ranking
    }

    fn sums(&self) -> Vec<(Team, i64)> {
        self.line_ups().iter().map(|(&team, rows)| (team, rows.iter().map(|row| row.0).sum())).collect()
    }

    fn tables(&self) -> Tables {
        let mut rows = Vec::new();
        let line_ups = self.line_ups();
        let mut steps = BTreeMap::<i64, u64>::new();
        let mut pairs = BTreeMap::<_, u64>::new();
        for (player, &score) in &self.scores {
            let team = self.teams.get(player);
            rows.extend((score > 0).then(|| row("doubled", player, score * 2)));
            rows.extend(team.map(|team| row("join", player, (score, team))));
            rows.push(row("left_join", player, (score, team)));
            (0..score).for_each(|step| *steps.entry(step).or_default() += 1);
        }
        for team in self.teams.values() {
            let scores =
                line_ups.get(team).map_or(vec![None], |rows| rows.iter().map(|row| Some(row.0)).collect());
            scores.into_iter().for_each(|score| *pairs.entry((team, score)).or_default() += 1);
        }
        for (team, line_up) in &line_ups {
            let scores: Vec<i64> = line_up.iter().map(|row| row.0).collect();
            rows.push(row("median", team, sorted(scores.clone())[scores.len() / 2]));
            rows.push(row("best", team, &scores[..TOP.min(scores.len())]));
            rows.extend((1..=TOP).zip(line_up).map(|(rank, (_, player))| row("team_top", player, rank)));
        }
        rows.extend(
            (1..=TOP).zip(self.ranking()).map(|(rank, (score, player))| row("top", player, (rank, score))),
        );
        rows.extend(steps.iter().map(|(step, count)| row("steps", step, count)));
        rows.extend(pairs.iter().map(|(key, count)| row("pairs", key, count)));
        rows.extend(self.sums().iter().map(|(team, sum)| row("sum_again", team, sum)));
        rows.into_iter().collect()
    }
}

fn write<K: Ord + Clone, V: Clone>(table: &mut BTreeMap<K, V>, writes: &[(K, Option<V>)]) {
    for (key, value) in writes {
        match value {
            Some(value) => table.insert(key.clone(), value.clone()),
            None => table.remove(key),
        };
    }
}

fn differences(before: &Tables, after: &Tables) -> Vec<Change> {
    let removed = before.keys().filter(|key| !after.contains_key(key)).map(|key| (key.clone(), None));
    let written = after.iter().filter(|(key, value)| before.get(key) != Some(value));
    sorted(removed.chain(written.map(|(key, value)| (key.clone(), Some(value.clone())))).collect())
}

fn writes<V>(rng: &mut Rng, players: Player, value: fn(&mut Rng) -> V) -> Vec<(Player, Option<V>)> {
    (0..rng.u8(..players)).map(|_| (rng.u8(..players), (rng.u8(..3) > 0).then(|| value(rng)))).collect()
}

fn config(rng: &mut Rng) -> Config {
    let config = Driver::config().workers(rng.usize(1..=4)).general_path(rng.bool());
    // The smallest cache makes old values come from the store.
    if rng.bool() { config.cache_bytes(1) } else { config }
}

fn run_case(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let job = Job::default();
    let mut model = Model::default();
    let players = rng.u8(2..40);
    let (mut driver, mut all) = Driver::start_with(config(&mut rng), |topology| job.build(topology)).unwrap();
    for step in 0..STEPS {
        let before = model.tables();
        let sums_before = model.sums();
        let changes_seen = job.changes.rows().len();
        let reads_seen = job.reads.rows().len();
        let batch = Batch {
            scores: writes(&mut rng, players, |rng| rng.i64(-4..=4)),
            teams: writes(&mut rng, players, |rng| rng.u8(..4)),
        };
        write(&mut model.scores, &batch.scores);
        write(&mut model.teams, &batch.teams);

        job.input.push([batch]);
        match rng.u8(..6) {
            0 => driver.inject(FAULTS[rng.usize(..FAULTS.len())]),
            1 => job.panic_once.store(true, Ordering::Relaxed),
            2 => all = driver.restart_with(config(&mut rng), |topology| job.build(topology)).unwrap(),
            _ => {}
        }
        driver.run().unwrap();

        let after = model.tables();
        let place = format!("seed {seed}, step {step}");
        assert_eq!(driver.call(&all, ()).unwrap().into_iter().collect::<Tables>(), after, "{place}");
        assert_eq!(
            sorted(job.changes.rows().split_off(changes_seen)),
            differences(&before, &after),
            "{place}"
        );
        assert_eq!(sorted(job.reads.rows().split_off(reads_seen)), sums_before, "{place}");
    }
}

#[test]
fn views_their_changes_and_reads_of_them_match_a_recomputation() {
    (0..harness::scaled(CASES).into()).for_each(run_case);
}
