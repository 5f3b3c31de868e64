//! A job that adds every number to every key, so that a torn batch shows as keys that differ.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use leister::prelude::*;
use leister::spout::{Batch, Next, Open, Positions, Spout};
use leister::state::StateSpec;
use leister::{Guarantee, Running};

use super::eventually;

const PARTITIONS: u64 = 6;
const KEYS: u64 = 32;

pub type Totals = MapState<u64, u64>;

/// Each partition holds the numbers from 1 to the length of a file, which every process can see.
#[derive(Clone)]
pub struct Input(PathBuf);

struct Numbers {
    input: Input,
    /// This process's partitions, and the last number read from each.
    positions: Vec<(String, u64)>,
}

impl Input {
    pub fn in_folder(folder: &Path) -> Self {
        let input = Self(folder.join("length"));
        input.file();
        input
    }

    pub fn grow(&self) {
        self.file().set_len(self.last() + 7).unwrap();
    }

    /// What every key must come to.
    pub fn total(&self) -> u64 {
        PARTITIONS * (1..=self.last()).sum::<u64>()
    }

    pub fn stream(&self, topology: &Topology) -> Stream<u64> {
        topology.new_stream("numbers", Numbers { input: self.clone(), positions: Vec::new() })
    }

    pub fn add_up(&self, topology: &Topology, state: StateSpec) -> Totals {
        Self::totals(self.stream(topology), state)
    }

    /// Also writes each number to the folder twice: from the first worker, and in parts.
    #[cfg(feature = "files")]
    pub fn add_up_and_copy(&self, topology: &Topology, state: StateSpec) -> Totals {
        use leister::sink::FileSink;
        let numbers = self.stream(topology);
        numbers.clone().sink("whole", FileSink::json_lines(self.0.with_file_name("whole")));
        numbers.clone().sink_in_parts("parts", FileSink::json_lines(self.0.with_file_name("parts")));
        Self::totals(numbers, state)
    }

    /// The job must have stopped cleanly.
    #[cfg(feature = "files")]
    pub fn assert_copied_once(&self) {
        let expected = Vec::from_iter((1..=self.last()).flat_map(|number| [number; PARTITIONS as usize]));
        for sink in ["whole", "parts"] {
            let files = self.0.with_file_name(sink).read_dir().unwrap().map(|entry| entry.unwrap().path());
            let text: String = files
                .filter(|file| file.is_file())
                .map(|file| std::fs::read_to_string(file).unwrap())
                .collect();
            let rows = super::sorted(text.lines().map(|row| row.parse::<u64>().unwrap()).collect());
            assert!(rows == expected, "{sink} has {} rows instead of {}", rows.len(), expected.len());
        }
    }

    fn totals(numbers: Stream<u64>, state: StateSpec) -> Totals {
        let to_every_key = numbers.flat_map(|number| (0..KEYS).map(move |key| (key, number)));
        to_every_key.group_by_key().persistent_aggregate("totals", state, Sum)
    }

    pub fn start(&self, config: Config) -> (Running, Totals) {
        let topology = Topology::new("job");
        let totals = self.add_up(&topology, Opaque::with_log());
        (topology.start(config).unwrap(), totals)
    }

    /// Lets more in, and waits until all is counted exactly.
    #[track_caller]
    pub fn count_more(&self, first: &Running, totals: &Totals) {
        self.grow();
        eventually("the input is counted", || {
            let total = assert_whole(&first.client().scan(totals).wait().unwrap().value);
            assert!(total <= self.total(), "{total} is more than {}", self.total());
            total == self.total()
        });
    }

    fn file(&self) -> File {
        File::options().create(true).append(true).open(&self.0).unwrap()
    }

    fn last(&self) -> u64 {
        self.0.metadata().unwrap().len()
    }
}

/// Returns what every key holds.
#[track_caller]
pub fn assert_whole(rows: &[(u64, u64)]) -> u64 {
    let Some(&(_, total)) = rows.first() else { return 0 };
    assert!(rows.len() as u64 == KEYS && rows.iter().all(|row| row.1 == total), "a torn batch: {rows:?}");
    total
}

fn advance((partition, read): &mut (String, u64), end: u64, batch: &mut Batch<u64>) -> anyhow::Result<()> {
    if end > *read {
        batch.add_tuples(partition, *read + 1..=end);
        batch.set_position(partition, &end)?;
        *read = end;
    }
    Ok(())
}

impl Spout for Numbers {
    type Item = u64;

    fn guarantee(&self) -> Guarantee {
        Guarantee::Transactional
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        self.positions.clear();
        for partition in (0..PARTITIONS).skip(context.process).step_by(context.processes) {
            let name = partition.to_string();
            self.positions.push((name.clone(), context.positions.get(&name)?.unwrap_or(0)));
        }
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<u64>) -> anyhow::Result<Next> {
        for position in &mut self.positions {
            advance(position, self.input.last().min(position.1 + batch.room() as u64), batch)?;
        }
        Ok(Next::After(Duration::from_millis(5)))
    }

    fn repeat_batch(&mut self, end: &Positions, batch: &mut Batch<u64>) -> anyhow::Result<()> {
        self.positions.iter_mut().try_for_each(|position| {
            let end = end.get(&position.0)?.unwrap_or(0);
            advance(position, end, batch)
        })
    }
}
